"""Signs that a step, though no multiple of its loss's gradient, is some other right rule. Each gives `unknown`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from symnet.errors import Undecided
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.operations import Concatenate, Einsum, Reshape, Slice
from symnet.kernel.graph.tensor import Where, walk
from symnet.kernel.trace.record import Value
from symnet.steps.doubts.reshaped_gradients import reshapes_its_gradient
from symnet.steps.finding.history import Step, WeightHistory
from symnet.steps.finding.outputs import ACTIVATIONS
from symnet.steps.flow import (
    downstream,
    extent,
    in_order,
    is_carried_from,
    is_root,
    is_square_matrix,
    labels_in,
    rearranged,
    signature,
)
from symnet.steps.lifting.later_steps import has_zero_rate
from symnet.steps.lifting.reading import LiftedStep
from symnet.steps.loss.as_run import descends_as_run
from symnet.steps.loss.candidates import Candidate
from symnet.steps.loss.cases import Case
from symnet.steps.loss.objectives import Objective
from symnet.steps.loss.other_losses import ASK, descends_another_loss, is_delta_rule
from symnet.steps.updates import CLIPS, SUMS, is_view, viewed

_FEW_STEPS = 4
_FEW_ENTRIES = 10


def excuse_for(run: WeightHistory, case: Case) -> Undecided | None:
    return next((doubt for sign in _SIGNS for doubt in sign(run, case.candidate.reading.step, case)), None)


def _is_paused(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    is_zero = any(each.factor == 0 for each in case.judgement.outcomes)
    if is_zero and has_zero_rate(step) and (not all(map(has_zero_rate, run.steps)) or _has_moved(step.news[0])):
        yield Undecided("at a rate of 0, this step differs from all others and hides its gradient", step.news[0].site)


def _has_moved(update: Value) -> bool:
    """Whether its line has changed a weight before. A return to the best weights so far begins another history."""
    earlier = (
        each for each in update.trace.values[: update.serial] if (each.site, each.op) == (update.site, update.op)
    )
    return any(not np.array_equal(each.number(), each.args[0].number()) for each in earlier)


def _decays_for_its_penalty(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """AdamW's decay is not the gradient of an L2 term, but a program may print that term for it."""
    objective = case.candidate.objective
    if objective and objective.has_penalty and case.fit.instead and case.candidate.reading.optimiser.decays_apart:
        reason = f"the optimiser is fed the gradient of {case.fit.instead}, and decays the weights for this penalty"
        yield Undecided(f"{reason}; if that is meant, say so: `--loss {case.fit.instead}`", objective.value.site)


def _has_memory(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """An array like a weight that comes from earlier errors may be an optimiser's state that was not recognised."""
    reading, shapes = case.candidate.reading, {old.dimensions for old in step.olds}
    if reading.optimiser.uncleared or not step.previous:
        return
    for value in reading.data.values():
        if value.dimensions in shapes and value in step.fed_back and value not in step.forward:
            name = f"`{value.name}`" if value.name else "this"
            yield Undecided(f"the step reads {name} from earlier steps in a way symnet cannot follow", value.site)


def _keeps_a_covariance(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """A Kalman filter's `P` changes in each step, but no forward pass reads it, and no error moves it."""
    if not step.errors:
        return
    behind = set(walk(step.errors, step.earlier))
    for old, new in zip(step.olds, step.news):
        if is_square_matrix(old) and old not in behind and new not in step.backward:
            yield Undecided("this matrix is the state of an update that is no known optimiser's", new.site)


def _shares_its_storage(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """A weight is a part of an array that is another weight, or an input. The graph would keep the two apart."""
    firsts = [versions[0] for versions in run.versions]
    wholes = {viewed(first) for first in firsts if is_view(first) and not _is_copy(first)}
    others = walk([*step.region.inputs, *wholes.intersection(firsts)], step.earlier) if wholes else []
    if shared := next((value for value in others if value in wholes), None):
        yield Undecided("a weight is a view of an array that the step also reads in another way", shared.site)


def _is_copy(value: Value) -> bool:
    return isinstance(value.op, Reshape) and value.dimensions == value.args[0].dimensions and not value.args[0].args


def is_cut_by_guess(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """Where steps update different weights, their updates alone do not show which forward pass each belongs to."""
    ours = run.weight_of.keys()
    reading = case.candidate.reading
    sums = [each for each in reading.data.values() if each.function in SUMS and each.name and not each.shape]
    reads_updates = not reading.optimiser.uncleared and any(each.name == each.args[0].name for each in sums)
    # As in a dict with a number for each word, of which an example has some.
    if not any(old.shape for old in step.olds) and (run.other_steps or reads_updates):
        reason = "each step updates other weights, and symnet cannot tell where one ends and the next begins"
        yield Undecided(reason, step.news[0].site)
    following = (each for each in (*run.steps, *run.other_steps) if each.number == step.number + 1)
    read = walk((value for each in following for value in each.region.inputs), {*step.errors, *ours, *step.others})
    is_error_shared = not set(step.errors).isdisjoint(read) and not reading.optimiser.resting
    if is_error_shared and (partly := next((new for new in step.news if isinstance(new.op, Concatenate)), None)):
        yield Undecided("this update is made row by row, and each row reads the weight as it is by then", partly.site)
    errors = [error for each in run.other_steps if each.number < step.number for error in each.errors]
    values = (each for each in run.trace.values[: step.news[-1].serial] if each not in step.others and each not in ours)
    summed = downstream(errors, values) - step.forward if errors else set()
    if value := next(filter(summed.__contains__, reading.data.values()), None):
        yield Undecided("this step applies what was summed in steps that updated other weights", value.site)


def _holds_a_training(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`prediction += X @ w`, after each `w` has been fitted to the residual, as in boosting."""
    inner = Counter(each.site for each in step.region.moving if each in step.others and each.site)
    if site := next((site for site, count in inner.items() if count > 1), None):
        yield Undecided("what looks like one step holds all the steps of this training", site)


def _keeps_its_history(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`W[k + 1] = W[k] - rate * g`, where each step reads the row that the last one wrote."""

    def written(each: Step, i: int) -> list[Value]:
        parts = each.news[i].args if isinstance(each.news[i].op, Concatenate) else ()
        return [part for part in map(rearranged, parts) if part.function in SUMS and part in each.region.reads]

    pairs = [(each.previous, each) for each in run.steps[:_FEW_STEPS] if each.previous]
    for i, new in enumerate(step.news):
        rows = [(written(before, i), written(after, i)) for before, after in pairs]
        is_handed_on = all(len(a) == len(b) == 1 and _are_close(a[0], b[0].args[0]) for a, b in rows)
        if rows and is_handed_on and len({each.news[i].args[0].dimensions for pair in pairs for each in pair}) > 1:
            yield Undecided("each step writes this weight to another row, which symnet cannot follow", new.site)


def _loss_has_other_weights(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`r -= X @ move` keeps a residual up to date. That looks like the weight, and `w` like something else."""
    if (objective := case.candidate.objective) and not step.meetings:
        sums = (each for each in objective.part.moving if each.function in SUMS and each.shape and each.name)
        if moved := next((v for v in sums if v.name == v.args[0].name and v.args[0] not in step.earlier), None):
            yield Undecided("the loss reads this, which training changes in a way symnet cannot follow", moved.site)


def _has_stray_state(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """A step from rest hides its optimiser. The next may divide by a sum of squares that is not the weight's own."""
    if step.previous or not (following := run.after(step)):
        return
    part, tails = following.region, set().union(*following.tails)
    states = [value for value in part.inputs if extent(value) and value in following.fed_back]
    sums = (value for value in part.moving if value.function is f.ADD and not set(states).isdisjoint(value.args))
    strays = downstream((value for value in sums if value not in tails and value not in following.forward), part.moving)
    if root := next((each for each in in_order(strays) if is_root(each) and extent(each)), None):
        yield Undecided("this is the root of an optimiser's state, which several updates read", root.site)


def _passes_twice(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """A GAN takes its error afresh between its updates, and adversarial training after a move of its inputs."""
    moving, targets = step.region.moving, {each.target for each in step.meetings}
    errors = [each for each in moving if each.function in SUMS and not targets.isdisjoint(each.args)]
    moved, fed = downstream(step.news, moving), downstream(errors[:1], moving)
    if again := next(
        (each for each in moving if each in moved and (each.function in ACTIVATIONS or each in errors)), None
    ):
        reason = "the step runs a forward pass between its updates, as when networks or layers are trained in turns"
        yield Undecided(reason, again.site)
    if second := next((error for error in errors[1:] if error in fed and error.op == errors[0].op), None):
        yield Undecided("the step takes a second error, at a point that its first gradient has chosen", second.site)


def _takes_entries_in_turns(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`w[j] -= rate * g[j]`, for another j in each step."""

    def kept(each: Step, i: int) -> list[object]:
        old, new = each.olds[i], each.news[i]
        parts = new.args if isinstance(new.op, Concatenate) else ()
        return [signature(part) for part in parts if isinstance(part.op, Slice) and viewed(part, [old]) is old]

    for i, new in enumerate(step.news):
        if not _reads_every_entry(run, step, step.olds[i]):
            continue
        if (ours := kept(step, i)) and any(kept(other, i) not in (ours, []) for other in run.steps):
            yield Undecided("each step moves other entries of this weight, as coordinate descent does", new.site)


def _reads_every_entry(run: WeightHistory, step: Step, old: Value) -> bool:
    """An embedding moves only some rows too, but those are all that the step has looked up."""
    readers = (each for each in step.region.moving if not is_view(each) and not isinstance(each.op, Concatenate))
    read = {run.original(arg) for each in readers for arg in each.args if viewed(arg, [old]) is old}
    return sum(each.number().size for each in read) >= old.number().size


def _does_more_than_add(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`w = np.sign(w) * np.maximum(np.abs(w) - rate * lam, 0)`, `w = w.round(2)` or `w *= np.exp(-rate * g)`."""

    def is_end(old: Value, value: Value) -> bool:
        is_update = value.function in SUMS and is_carried_from(value, old)
        return is_update or value is old or value not in step.region.reads or isinstance(value.op, Einsum)

    for old, new in zip(step.olds, case.candidate.reading.optimiser.news):
        ends = Where(partial(is_end, old))
        reached = walk([new], ends)
        after = [value for value in reached if value not in ends]
        bends = (f.EXP,) if old in reached else (*CLIPS, f.WHERE, f.FLOOR)  # A choice may only leave an update out.
        if step.forward.isdisjoint(after) and any(each.function in bends for each in after):
            yield Undecided("this weight is rounded, shrunk or multiplied in a way that is no projection", new.site)


def _picks_examples(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`error = X @ w - y` for all rows, and then `error[i]` for another i in each step."""

    def picked(each: Step) -> list[object]:
        users = [user for meeting in each.meetings for user in each.users.get(meeting.error, ())]
        if all(isinstance(user.op, Slice) for user in users):
            return list(map(signature, users))
        gathers = [user for user in users if isinstance(user.op, Einsum)]
        labels = [found[0] for user in gathers for arg in user.args if (found := labels_in(arg))]
        return [each.number().tobytes() for each in labels] if len(labels) == len(users) else []

    ours, objective = picked(step), case.candidate.objective
    if ours and any(picked(other) not in (ours, []) for other in run.steps):
        reason = "each step picks other entries of this error, as stochastic descent may"
        yield Undecided(reason, step.meetings[0].error.site)
    if ours and objective and objective.is_partial and not any(signature(each) in ours for each in objective.fit):
        reason = "the step and the loss take different entries of this error, as if for training and validation"
        yield Undecided(reason, step.meetings[0].error.site)


def _undoes_a_step(run: WeightHistory, step: Step, case: Case) -> Iterator[Undecided]:
    """`if loss > last: w += rate * g`, after `w -= rate * g`."""
    if all(map(_are_close, step.olds, step.news)):  # The two were read as one step, which is zero.
        is_back = all(each.factor == 0 for each in case.judgement.outcomes)
    else:
        is_back = step.previous is not None and all(map(_are_close, step.previous.olds, step.news))
    if is_back and not all(all(map(_are_close, each.olds, each.news)) for each in run.steps):
        yield Undecided("this takes the step before back, as a search for the rate does", step.news[0].site)


def _are_close(a: Value, b: Value) -> bool:
    return a.dimensions == b.dimensions and np.allclose(a.number(), b.number(), rtol=1e-9, atol=1e-12)


def second_look(candidate: Candidate, objectives: Sequence[Objective]) -> Undecided | None:
    reading, binding = candidate.reading, [each for each in objectives if each.is_binding]
    if candidate.fits or any(move.dimensions != old.dimensions for _, old, move in reading.admitted.proposal.weights):
        return None
    if _has_equal_draws(reading):
        return None
    for objective in binding:
        if descends_as_run(reading, objective):
            agree = "the numbers agree that the step descends this loss on the program's own data, but not on all data"
            return Undecided(f"{agree}, and symnet cannot tell which fact the rule needs", objective.value.site)
    may_be_other_loss = not binding and candidate.misfits[1] and not is_delta_rule(reading)
    if may_be_other_loss and not reading.optimiser.uncleared and descends_another_loss(candidate):
        reason = "the step fits no standard loss, but the numbers agree that it is the gradient of some loss"
        return Undecided(f"{reason}: {ASK}", reading.step.news[0].site)
    return None


def _has_equal_draws(reading: LiftedStep) -> bool:
    """Two small masks may be equal by chance, and then this step's numbers cannot tell one from the other."""
    origins = reading.step.news[0].trace.origins
    draws = [value.number() for value in reading.data.values() if origins.get(value) == "random"]
    small = [(each.shape, each.tobytes()) for each in draws if each.size <= _FEW_ENTRIES]
    return len(set(small)) < len(small)


_SIGNS = [
    _is_paused,
    _decays_for_its_penalty,
    _undoes_a_step,
    _has_memory,
    _keeps_a_covariance,
    _shares_its_storage,
    is_cut_by_guess,
    _holds_a_training,
    _keeps_its_history,
    _loss_has_other_weights,
    _has_stray_state,
    _passes_twice,
    _takes_entries_in_turns,
    _does_more_than_add,
    _picks_examples,
    reshapes_its_gradient,
]
