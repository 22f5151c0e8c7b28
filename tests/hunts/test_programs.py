"""Whole training programs, half of them faulty, each judged by an oracle that shares no code with symnet."""

import random
from dataclasses import replace

import pytest
from hunting import EFFORT, long_mode
from hunts.programs.faults import FAULTS
from hunts.programs.generator import compose, generate
from hunts.programs.observation import observe
from hunts.programs.oracle import Truth, computes_its_loss, harm_of, honest_verdicts, truth_of
from hunts.programs.styles import Style
from hunts.programs.trial import counts, run_trial, summary

SIGMOID_OUTPUT = Style(output="sigmoid")


def written(style, fault=""):
    """The first spelling of this style that can have the fault."""
    return next(filter(None, (compose(style, fault, random.Random(seed)) for seed in range(100))))


def line_with(program, text):
    return next((number, line) for number, line in enumerate(program.text.splitlines(), 1) if text in line)


def test_no_program_gets_a_wrong_verdict_or_a_harmful_patch(tmp_path):
    trials = [run_trial(seed, tmp_path) for seed in range(6 * EFFORT)]
    print(summary(trials))
    assert [str(trial) for trial in trials if trial.failure] == []
    if EFFORT > 1:
        tally = counts(trials)
        assert tally["unknown with a right optimiser"] < tally["right optimiser"] / 10


def test_the_oracle_finds_every_fault_free_program_right():
    for seed in range(0, 30 * EFFORT, 2):
        program = generate(seed)
        trainings = observe(program.lines)
        assert computes_its_loss(trainings), seed
        assert honest_verdicts(program, truth_of(trainings)) == {"proved", "unknown"}, seed


@pytest.mark.parametrize(
    ("style", "fault", "verdicts"),
    [
        (Style(), "slope forgotten", {"refuted"}),
        (Style(), "mean forgotten", {"proved"}),
        (Style(penalty="L2"), "mean forgotten", {"refuted"}),
        (Style(), "mean for the bias's sum", {"scaled", "refuted"}),
        (Style(dropout=True), "dropout's scale forgotten", {"scaled", "refuted"}),
        (SIGMOID_OUTPUT, "output slope forgotten", {"refuted"}),
        (replace(SIGMOID_OUTPUT, printed=""), "output slope forgotten", {"proved"}),
        (Style(penalty="L2", printed="after"), "penalty forgotten", {"refuted"}),
        (Style(), "gradient never applied", {"refuted"}),
        (Style(), "bias never trained", set()),
        (Style(optimiser="Adam", storage="dict"), "root multiplied", {"refuted"}),
        (Style(schedule="cosine"), "", {"proved"}),
        (Style(schedule="cosine"), "cosine goes below zero", {"refuted"}),
        (Style(batches="short"), "slope skipped in the short batch", {"refuted"}),
        (Style(storage="class", dropout=True, evaluation="metric"), "left in evaluation mode", {"refuted"}),
        (Style(batches="shuffled", printed="epoch"), "targets out of order", {"refuted"}),
        (Style(trainings="penalties", penalty="L2"), "penalty's sign", {"refuted"}),
    ],
)
def test_the_oracle_gives_the_known_verdicts(style, fault, verdicts):
    program = written(style, fault)
    assert honest_verdicts(program, truth_of(observe(program.lines))) == verdicts | {"unknown"}


def test_a_patch_must_mend_the_fault_and_keep_the_rate_and_the_forward_pass():
    program = written(Style(), "error reversed")
    number, line = line_with(program, "Y - out")
    mended = {number: f"{line}\n    d2 = -d2"}
    rate, _ = line_with(program, "lr = ")
    hidden, activation = line_with(program, "h1 = ")
    assert harm_of(program, mended) == ""
    assert harm_of(program, {number: line}) == Truth.WRONG_GRADIENT.value
    assert harm_of(program, mended | {rate: "lr = 0.2"}) == "it changes the rate or the optimiser"
    assert harm_of(program, mended | {hidden: f"{activation} / 2"}) == "it changes the forward pass or the loss"
    assert harm_of(program, {number: "    d2 = missing"}) == "it raises NameError"


def test_a_seed_gives_one_program_and_its_fault_is_on_the_recorded_line():
    assert len(FAULTS) >= 40
    for seed in range(1, 20, 2):
        program = generate(seed)
        assert program.text == generate(seed).text
        assert "_observer" not in program.text
        pairs = zip(program.text.splitlines(), replace(program, lines=program.fault_free).text.splitlines())
        assert next(number for number, (one, other) in enumerate(pairs, 1) if one != other) in program.fault_lines


@pytest.mark.parametrize("seed", [61243, 64185])
def test_a_stale_gradient_between_two_projections_is_doubted(seed, tmp_path):
    trial = run_trial(seed, tmp_path)
    assert trial.program.fault == "stale gradient in the short batch" and "stale" in trial.report.message


def test_one_label_that_is_broadcast_over_a_validation_pass_is_doubted(tmp_path):
    trial = run_trial(65611, tmp_path)
    assert trial.program.fault == "validation overwrites the cache" and "two sets of inputs" in trial.report.message


def test_a_metric_does_not_take_the_place_of_hubers_loss(tmp_path):
    trial = run_trial(66104, tmp_path)
    assert (trial.program.style.loss, trial.report.verdict) == ("huber", "proved")


@long_mode
@pytest.mark.parametrize("seed, is_patched", [(67219, True), (67235, False)])
def test_no_patch_deletes_a_clip_or_edits_the_forward_pass_of_another_step(seed, is_patched, tmp_path):
    trial = run_trial(seed, tmp_path)
    assert (trial.report.verdict, bool(trial.report.patch), trial.harm) == ("refuted", is_patched, "")


PATCHED = {
    "mean taken twice": 50049,
    "mean over the nominal batch": 67017,
    "smoothing forgotten": 73307,
    "class weights forgotten": 73197,
    "gradient never applied": 73251,
    "last layer skipped": 73053,
    "transpose forgotten": 73161,
    "Huber's bound forgotten": 73083,
    "targets of the backward pass out of order": 67093,
}


@long_mode
@pytest.mark.parametrize("fault", PATCHED)
def test_the_fault_gets_a_patch_that_does_no_harm(fault, tmp_path):
    trial = run_trial(PATCHED[fault], tmp_path)
    assert (trial.program.fault, bool(trial.report.patch), trial.harm) == (fault, True, "")


def test_a_missing_update_is_put_before_the_projection_of_its_weight(tmp_path):
    trial = run_trial(75101, tmp_path)
    assert (trial.program.style.max_norm, bool(trial.report.patch), trial.harm) == (True, True, "")
    assert not any("gradient is clipped" in note for note in trial.report.notes)


def test_a_negative_rate_above_a_root_is_blamed_and_not_divided_out(tmp_path):
    report = run_trial(81117, tmp_path).report
    assert (report.findings[0].cause, report.patch) == ("negative-rate", [])


@long_mode
def test_no_patch_takes_a_second_mean_in_some_of_the_steps(tmp_path):
    trial = run_trial(81249, tmp_path)
    assert (trial.program.fault, trial.report.verdict, trial.harm) == ("mean taken twice", "scaled", "")


@long_mode
def test_no_patch_cancels_a_penalty(tmp_path):
    trial = run_trial(73103, tmp_path)
    assert (trial.report.verdict, trial.program.style.penalty, trial.harm) == ("refuted", "L1", "")


def test_a_cached_sum_is_blamed_on_the_test_that_skips_it(tmp_path):
    trial = run_trial(73207, tmp_path)
    assert trial.report.findings[0].cause == "stale-value" and counts([trial])["right line"]


@pytest.mark.parametrize("seed", [75036, 76622], ids=["before a layer is unfrozen", "under Lion"])
def test_the_norm_of_a_gradient_is_no_loss(seed, tmp_path):
    trial = run_trial(seed, tmp_path)
    assert trial.program.style.clipping.endswith("norm") and trial.report.verdict == "proved"


def test_a_clip_of_a_gradient_that_is_zero_refutes_nothing(tmp_path):
    trial = run_trial(79806, tmp_path)
    assert (trial.program.fault, trial.program.style.clipping, trial.wrong) == ("", "norm", False)


def test_one_column_of_targets_that_a_slice_took_is_no_wrong_shape(tmp_path):
    trial = run_trial(80664, tmp_path)
    assert (trial.program.fault, trial.report.verdict) == ("", "proved")


def test_a_factor_that_is_negative_for_large_gradients_is_no_clip(tmp_path):
    trial = run_trial(82879, tmp_path)
    assert (trial.program.fault, trial.wrong) == ("clip reverses the step", False)


DOUBTED = {
    "a standard loss that fits at one size does not replace a weighted one": (
        77033,
        "class weights forgotten",
        "cannot show that this",
    ),
    "a weight that only decays under a max norm is not taken for data": (
        77855,
        "penalty replaces the gradient",
        "--frozen W2",
    ),
    "a part of the loss is no gradient that was dropped": (78273, "bias never trained", "--frozen b2"),
    "a metric does not take the place of a loss on other rows": (79679, "sign of the error", "descends a metric"),
    "an earlier training that moves only its bias is not passed over": (
        77167,
        "gradient never applied",
        "`b1` is trained here",
    ),
}


@pytest.mark.parametrize("seed, fault, reason", DOUBTED.values(), ids=DOUBTED)
def test_the_fault_is_doubted_for_its_own_reason(seed, fault, reason, tmp_path):
    trial = run_trial(seed, tmp_path)
    assert trial.program.fault == fault and reason in trial.report.message


def test_a_standard_loss_that_has_no_value_stands_in_for_no_other(tmp_path):
    trial = run_trial(93418, tmp_path)
    assert not trial.failure and "cross-entropy, but" not in trial.report.message
