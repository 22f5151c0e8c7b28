"""Seeds, subkernels and protected names, as Wolfram's reference describes them."""

import pytest
from wolfram_runs import last_bound, traced, value_of

from symnet import InputError, check_file

DATA = "xs = RandomReal[1, {5, 3}]; ts = RandomReal[1, 5]; w = RandomReal[1, 3];\n"
TRAIN = "Do[w -= 0.1 (xs.w - ts).xs, {50}];\n"


@pytest.fixture
def check(tmp_path, no_diagnosis):
    def run(text):
        (tmp_path / "net.wl").write_text(text)
        return check_file(tmp_path / "net.wl")

    return run


@pytest.mark.parametrize(
    ("text", "is_same"),
    [
        ("SeedRandom[1]; a = DRAW; SeedRandom[1]; b = DRAW", True),
        ('SeedRandom["s"]; DRAW; a = DRAW; SeedRandom["s"]; DRAW; b = DRAW', True),
        ("s = RandomInteger[99]; SeedRandom[s + 1]; a = DRAW; SeedRandom[1 + s]; b = DRAW", True),
        ("a = BlockRandom[DRAW]; b = DRAW", True),
        ("a = BlockRandom[DRAW, RandomSeeding -> 7]; b = BlockRandom[SeedRandom[7]; DRAW]", True),
        ("SeedRandom[1]; a = DRAW; SeedRandom[1]; BlockRandom[SeedRandom[2]; RandomReal[]]; b = DRAW", True),
        ("SeedRandom[1]; a = DRAW; b = DRAW", False),
        ("SeedRandom[1]; a = DRAW; SeedRandom[2]; b = DRAW", False),
        ("SeedRandom[]; a = DRAW; SeedRandom[]; b = DRAW", False),
        ("SeedRandom[1]; a = DRAW; SeedRandom[1]; RandomReal[]; b = DRAW", False),
        (
            "u = RandomReal[]; SeedRandom[1]; If[u > 2, DRAW; 1, 0]; a = DRAW; SeedRandom[1]; DRAW; b = DRAW",
            False,
        ),
    ],
)
@pytest.mark.parametrize("draw", ["RandomReal[1, 9]", "Table[RandomReal[], {9}]", "RandomSample[Range[9]]"])
def test_draws_repeat_just_when_the_generator_does(text, is_same, draw):
    assert (value_of(text.replace("DRAW", draw) + "; Max[Abs[a - b]]") == 0) == is_same


def test_passes_take_turns_at_the_generator():
    trace = traced("""SeedRandom[1]; a = Table[RandomReal[], {3}];
        SeedRandom[1]; b = Table[0, {3}]; Do[b[[i]] = RandomReal[]; RandomReal[], {i, 3}]""")
    assert last_bound(trace, "a").number().tolist() != last_bound(trace, "b").number().tolist()


@pytest.mark.parametrize(
    ("again", "verdict"),
    [
        ("SeedRandom[k]; m2 = RandomInteger[1, 3]", "proved"),
        ("m2 = RandomInteger[1, 3]", "refuted"),
        ("SeedRandom[k]; m2 = Table[RandomInteger[], {3}]", "unknown"),
        ("SeedRandom[k]; m2 = First[RandomInteger[1, {2, 3}]]", "unknown"),
    ],
)
def test_a_mask_may_be_drawn_again_from_its_seed(again, verdict, check):
    step = f"SeedRandom[k]; m1 = RandomInteger[1, 3]; y = xs.(m1 w); {again}; w -= 0.1 m2 (y - ts).xs"
    assert check(DATA + f"Do[{step}, {{k, 50}}]").verdict == verdict


def test_first_weights_may_share_the_seed_of_the_data(check):
    text = "SeedRandom[1];" + DATA.replace("w =", "SeedRandom[1]; w =") + TRAIN
    assert check(text).verdict == "proved"
    assert check(text.replace("-=", "+=")).verdict == "refuted"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = 1; {ParallelTable[a = i; a^2, {i, 2}], {a, a}}", [[1, 4], [1, 1]]),
        ("c = 0; {ParallelMap[(c += 1; 2 #) &, {1, 2}], {c, c}}", [[2, 4], [0, 0]]),
        ("c = 0; SetSharedVariable[c]; ParallelDo[c += i, {i, 3}]; c", 6),
        ("c = 0; SetSharedVariable[c]; UnsetShared[c]; Parallelize[Do[c += i, {i, 3}]]; c", 0),
        ("a = {7}; ParallelDo[AppendTo[a, i], {i, 3}]; a", [7]),
        ("f[1] = g[1] = 0; SetSharedFunction[f]; ParallelDo[f[i] = g[i] = 5, {i, 2}]; {f[1], g[1]}", [5, 0]),
        ('ParallelSum[Module[{s = 0}, s += i; s], {i, 3}, Method -> "FinestGrained"]', 6),
    ],
)
def test_subkernels_keep_what_they_assign_unless_it_is_shared(text, expected):
    assert value_of(text, DATA + TRAIN) == expected


@pytest.mark.parametrize(
    "training",
    [
        "Do[ParallelDo[w -= 0.1 (xs[[i]].w - ts[[i]]) xs[[i]], {i, 5}], {50}]",
        "Do[g = ConstantArray[0., 3]; ParallelDo[g += (xs[[i]].w - ts[[i]]) xs[[i]], {i, 5}]; w -= 0.1 g, {50}]",
    ],
)
def test_training_in_subkernels_needs_shared_variables(training, check):
    with pytest.raises(InputError, match="line 2: `ParallelDo` changes only each subkernel's own copy"):
        check(DATA + training)
    assert check("SetSharedVariable[w, g];" + DATA + training).verdict == "proved"


def test_gradients_may_be_computed_in_parallel(check):
    report = check(DATA + "Do[w -= 0.1 ParallelSum[d = xs[[i]].w - ts[[i]]; d xs[[i]], {i, Length[xs]}], {50}]")
    assert (report.verdict, report.scope) == ("proved", "all-sizes")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            (name, f"{name} = 0.1; " + TRAIN.replace("0.1", name))
            for name in ("N", "D", "E", "I", "C", "Gamma", "Beta")
        ),
        ("Input", "{Input, Output} = {xs, ts}; " + TRAIN.replace("xs", "Input")),
        ("Weights", "Weights = w; " + TRAIN.replace("w", "Weights")),
        ("Gradient", "Gradient[u_] := (xs.u - ts).xs; Do[w -= 0.1 Gradient[w], {50}]"),
        ("Update", "Update[] := w -= 0.1 (xs.w - ts).xs; Do[Update[], {50}]"),
        ("N", "For[N = 1, N < 50, N++, w -= 0.1 (xs.w - ts).xs]"),
        ("I", "Unprotect[I]; I = 0.1; " + TRAIN.replace("0.1", "I")),
    ],
)
def test_a_training_that_needs_a_protected_name_is_refused(name, text, check):
    with pytest.raises(InputError, match=f"line 2: Wolfram protects `{name}`"):
        check(DATA + text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("K = 2; Error = 3; K Error", 6),
        ("N = 5; N[1/2]", 0.5),
        ("Ramp[x_] := 7; Ramp[-1]", 0),
        ("Unprotect[N]; ClearAll[N]; N = 5; N", 5),
        ("{Module[{D}, D = 2; D], Block[{Gamma}, Gamma = 3; Gamma], With[{E = 4}, E]}", [2, 3, 4]),
    ],
)
def test_a_protected_name_keeps_its_meaning_unless_it_is_freed(text, expected):
    assert value_of(text, DATA + TRAIN) == expected


def test_a_protected_name_that_the_training_does_not_need_is_harmless(check):
    assert check(DATA + TRAIN + "Accuracy = Max[xs.w - ts]; Print[Accuracy]").verdict == "proved"


def test_two_weights_that_start_equal_are_still_two(check):
    text = """xs = RandomReal[1, {5, 3}]; ts = RandomReal[1, {5, 3}]; first := BlockRandom[RandomReal[1, {3, 3}]];
        v = first; w = first; Do[h = Tanh[xs.v]; d = h.w - ts;
        v -= 0.1 Transpose[xs].((d.Transpose[%s]) (1 - h^2)); w -= 0.1 Transpose[h].d, {50}]"""
    assert (check(text % "w").verdict, check(text % "v").verdict) == ("proved", "refuted")
