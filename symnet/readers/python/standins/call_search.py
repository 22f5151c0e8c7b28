"""Finding, by trial, a call with which a file's training runs."""

import inspect
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from symnet.errors import NoTrainingStep
from symnet.kernel.graph.functions import SUBTRACT
from symnet.readers.numpy import value_of
from symnet.readers.python.scripts import described
from symnet.readers.python.scripts.excerpts import Excerpt
from symnet.readers.python.scripts.running import Execution
from symnet.readers.python.scripts.unreached import ProgramFlow
from symnet.readers.python.standins.calls import BATCH, FEW_INPUTS, FEW_ROWS, LAYOUTS, ROWS, UNKNOWN, T, TrainingCall, X
from symnet.readers.python.standins.facade import absent_library
from symnet.readers.python.standins.probing import Guess, Probe, Prober, StandInChoice
from symnet.readers.python.standins.stacks import Inventory
from symnet.readers.python.standins.supply import DRIVER, StandIns
from symnet.readers.python.standins.table_search import reshaped_sizes
from symnet.readers.python.standins.trainers import Trainer, classes_in, trainers_in
from symnet.readers.python.standins.updates import missing_updates
from symnet.readers.python.standins.uses import Uses
from symnet.steps.flow import downstream

_CURE = "call it yourself, in a file that you name with `--driver`"
_UPDATE_CURE = "write the update yourself, at the end of the file"
_NO_UPDATE = "nothing applies the gradients"
_MOST_SIZES, _MOST_OPTIONS, _MOST_LAYERS = 5, 16, 3
_MANY_VALUES = 5000
_SIGNS = "2 * ({}) - 1"
_WITH_ONES = ("np.c_[np.ones({n}), np.random.rand({n}, {d} - 1)]", "np.c_[np.random.rand({n}, {d} - 1), np.ones({n})]")


class NoCallRuns(NoTrainingStep):
    """The file defines a training, and symnet cannot start it."""


class _Options:
    """What the file offers for the parameters that are neither sizes nor data. Values are code."""

    def __init__(self, run: Execution, code: ProgramFlow) -> None:
        self.uses = Uses(code.trees.values())
        self.classes = [name for name, each in vars(run.main).items() if inspect.isclass(each)]

    def _offered(self, name: str) -> list[str]:
        """`cost_function` may be given `QuadraticCost`."""
        if not (own := self.uses.words_for(name)) and (words := self.uses.words_for(name.removesuffix("s"))):
            return [f"[{word!r}] * {_MOST_LAYERS}" for word in words]  # One for each layer.
        word = name.partition("_")[0].capitalize()
        return [*map(repr, own), *(each for each in self.classes if each.endswith(word))]

    def filled_in(self, call: TrainingCall) -> TrainingCall:
        for callee in call.callees:
            for each in callee.parameters:
                is_open = each.default is each.empty and callee.roles[each.name] is None
                if is_open and (offered := self._offered(each.name)):
                    call = call.with_option(each.name, offered[0])
        return call

    def others(self, call: TrainingCall) -> Iterator[tuple[str, str]]:
        for parameter in (each for callee in call.callees for each in callee.parameters):
            name, default = parameter.name, parameter.default
            if isinstance(default, bool):
                yield name, repr(not default)
            elif isinstance(default, str) or default is None and self.uses.words_for(name):
                groups = [self.uses.words_for(name), *(each for each in self.uses.strings.values() if default in each)]
                yield from dict.fromkeys((name, repr(each)) for group in groups for each in group if each != default)
            elif inspect.isclass(default):
                yield from ((name, each) for each in self._offered(name) if each != default.__name__)
            elif name in dict(call.options):
                yield from ((name, each) for each in self._offered(name)[1:])


def _has_its_sizes(call: TrainingCall, probe: Probe) -> bool:
    """A class that reads only `sizes[0]` to `sizes[2]` takes a hidden layer of a longer list for its output."""
    return "layers" not in call.roles or not probe.sizes or call.outputs in probe.sizes


def _keeps_weights(call: TrainingCall, probe: Probe) -> bool:
    """A function that makes its own network is not meant for one example at a time."""
    if call.constructor or not call.layout.is_single:
        return True
    assert probe.run.hooks
    return any(loop.trains and DRIVER in str(loop.key) for loop in probe.run.hooks.budget.watcher.trainings)


def _spreads_targets(call: TrainingCall, probe: Probe) -> bool:
    """Whether the targets fit the outputs only by broadcasting, as labels do in `Y - labels`."""
    if call.frames:  # No value can be followed through pandas, but such a difference is square.
        differences = (each for each in probe.trace.values if each.function is SUBTRACT)
        squares = (each for each in differences if tuple(each.dimensions) in ((call.rows,) * 2, (BATCH, BATCH)))
        return any(len(arg.shape) == 1 for each in squares for arg in each.args)
    x, t = (value_of(vars(probe.run.main).get(name)) for name in (X, T))
    if x is None or t is None:
        return False
    outputs = downstream([x], probe.trace.values)
    targets = {t, *downstream([t], probe.trace.values)} - outputs
    errors = (value for value in outputs if value.function is SUBTRACT and not targets.isdisjoint(value.args))
    return any(math.prod(arg.dimensions) < math.prod(error.dimensions) for error in errors for arg in error.args)


class CallSearch:
    def __init__(self, prober: Prober, standins: StandIns) -> None:
        self.prober, self.standins = prober, standins
        self.sizes: set[int] = set()  # Of the weights that were drawn in the runs so far.
        self._trains: dict[tuple[str, Excerpt], bool] = {}
        self._values: dict[tuple[str, Excerpt], int] = {}  # How many each run has recorded.
        self._furthest: dict[str, tuple[TrainingCall, Probe]] = {}  # Of the failures of each class or function.

    def reading(self, calls: list[TrainingCall], condition: str = "", is_usual: bool = False) -> StandInChoice:
        standins = replace(self.standins, call="".join(call.text for call in calls))
        for call in (each for each in calls if each.excerpt):
            standins = replace(standins, data=call.text, excerpt=call.excerpt, call=call.entry)
        return StandInChoice(standins, condition, is_usual, any(call.is_for_two_classes for call in calls))

    def trains(self, call: TrainingCall) -> bool:
        if (key := (call.text, call.excerpt)) not in self._trains and UNKNOWN not in call.text and self.prober.has_time:
            probe = self._probe(call)
            fits = _has_its_sizes(call, probe) and _keeps_weights(call, probe)
            self._trains[key] = probe.trains and fits and not _spreads_targets(call, probe)
        return self._trains.get(key, False)

    def is_heavy(self, call: TrainingCall) -> bool:
        """Of one that was tried."""
        return self._values[call.text, call.excerpt] > _MANY_VALUES

    def probe_as_installed(self, call: TrainingCall) -> Probe:
        """From then on, the libraries that it imports need not be installed."""
        probe = self._probe(call)
        while (library := absent_library(probe.error)) and library not in self.standins.absent:
            self.standins = replace(self.standins, absent=(*self.standins.absent, library))
            probe = self._probe(call)
        return probe

    def _probe(self, call: TrainingCall) -> Probe:
        probe = self.prober.probe(self.reading([call]).standins)
        self.sizes.update(probe.sizes or reshaped_sizes(probe.run.sources))
        self._values[call.text, call.excerpt] = len(probe.trace.values)
        best = self._furthest.get(call.subject)
        if best is None or probe.progress > best[1].progress:
            self._furthest[call.subject] = call, probe
        return probe

    def _completed(self, call: TrainingCall) -> TrainingCall:
        """With the updates that it lacks, if it runs."""
        if call.updates != () or UNKNOWN in call.text or not self.prober.has_time:
            return call
        probe = self._probe(call)
        updates = () if probe.error else tuple(missing_updates(vars(probe.run.main)))
        if not updates:
            self._trains[call.text, call.excerpt] = False
        return replace(call, updates=updates)

    def furthest(self, call: TrainingCall) -> TrainingCall:
        """Of those with the same subject that were tried."""
        return self._furthest[call.subject][0]

    def failure(self, call: TrainingCall) -> NoCallRuns:
        """Why nothing runs, with the call that came nearest."""
        call, probe = self._furthest.get(call.subject, (call, None))
        sites = [site for site in probe.stack if site.file != DRIVER] if probe else []
        if probe and probe.error and sites:
            reason = f"with the call that gets furthest, this line raises {described(probe.error)}"
            cure = "mend the line, or correct the call"
        else:
            reason = "it does not know what to give for each `...`" if UNKNOWN in call.text else "none updates a weight"
            cure = "complete the call"
        message = f"nothing calls `{call.subject}`, and symnet found no call that trains: {reason}"
        failure = NoCallRuns(f"{message}; {cure} below and name it with `--driver FILE`", sites[-1] if sites else None)
        failure.add_note(f"a driver to start from:\n{call.text}")
        return failure

    def _sized(self, call: TrainingCall) -> Iterator[TrainingCall]:
        """A size that the signature does not take is the file's own, and is among those of its weights."""
        yield call
        if call.stack:
            yield replace(call, outputs=1)
            return
        if not call.roles.isdisjoint(("layers", "hidden size", "hidden layers")):
            yield replace(call, lists_hidden=True)
        for _ in range(2):  # The weights may be drawn only once the inputs have the right width.
            own = sorted({1, *self.sizes} - {call.rows}, reverse=True)[-_MOST_SIZES - 2 :]
            widths = [*own, *(size - 1 for size in own[:-1])]
            inputs = [call.inputs] if call.roles & {"layers", "input size"} else widths
            outputs = [call.outputs, 1] if call.roles & {"layers", "output size"} else own
            yield from (replace(call, inputs=d, outputs=k) for d, k in itertools.product(inputs, outputs))

    def layouts(self, calls: list[TrainingCall]) -> list[TrainingCall]:
        """The first call that trains, in each layout in which it does."""
        for call in (sized for each in calls for sized in self._sized(each)):
            if found := self._laid_out(call):
                return found
        return []

    def _laid_out(self, call: TrainingCall) -> list[TrainingCall]:
        """With smaller layers, if the first call that trains is slow and takes their sizes."""
        found: list[TrainingCall] = []
        takes_each = any("inputs" in method.roles.values() for method in call.methods)
        for layout in (each for each in LAYOUTS if takes_each or not each.is_single):
            if not self.trains(each := self._completed(replace(call, layout=layout))):
                continue
            takes_inputs = not call.roles.isdisjoint(("layers", "input size"))
            small = replace(call, is_small=True, rows=FEW_ROWS, inputs=FEW_INPUTS if takes_inputs else call.inputs)
            if self.is_heavy(each) and not found and not call.is_small and (smaller := self._laid_out(small)):
                return smaller
            found.append(each)
        return found


def kinder_calls(call: TrainingCall, *others: TrainingCall) -> Iterator[tuple[TrainingCall, str, bool]]:
    """Other layouts, and what real data could be like. One example at a time would hide the faults of a batch."""
    if not call.takes_data:
        return
    layout = call.layout
    for other in others:
        is_alike = other.layout.is_single == layout.is_single and other.layout.has_labels <= layout.has_labels
        yield other, other.layout.description, is_alike
    if call.outputs > 1 and call.roles.isdisjoint(("layers", "output size")):
        yield replace(call, outputs=1), "the targets are 0 or 1", layout.has_labels
    yield replace(call, rows=min(call.rows, ROWS) // BATCH * BATCH + BATCH), "no batch comes short", False
    yield (
        replace(call, layout=layout._replace(targets=_SIGNS.format(layout.targets), has_signs=True)),
        "the targets are 1 or -1",
        False,
    )
    for inputs in () if call.picture else _WITH_ONES:
        with_ones = layout._replace(inputs=layout.inputs.replace(LAYOUTS[0].inputs, inputs))
        yield replace(call, layout=with_ones), "the inputs have a column of ones", False


def _other_trainings(search: CallSearch, trainer: Trainer, ways: list[TrainingCall]) -> Iterator[list[TrainingCall]]:
    """`fit_adam` beside `fit_sgd` takes its data in the same way."""
    for method in (each for each in trainer.others if ways and each not in ways[0].methods):
        alike = (replace(call, methods=(method,)) for call in ways)
        if found := [call for call in alike if call.takes_data and search.trains(call)]:
            yield found


def guess_stacks(prober: Prober, standins: StandIns) -> Iterator[Guess]:
    """For each trainer that is given its layers, and each loss. A proof covers only the layers that it has used."""
    run = prober.probe(standins).run
    namespace, code, search = vars(run.main), ProgramFlow(run.sources), CallSearch(prober, standins)
    inventory = Inventory(namespace, code)
    for trainer in trainers_in(namespace, code):
        for call in inventory.with_each_loss(trainer.calls[0]):
            stacks = list(inventory.stacks())
            if ways := search.layouts([replace(call, stack=stack) for stack, _ in stacks]):
                others = [(replace(ways[0], stack=stack), words, True) for stack, words in stacks]
                kinder = [
                    search.reading([each], condition, is_usual)
                    for each, condition, is_usual in (*others, *kinder_calls(*ways))
                    if each != ways[0]
                ]
                yield Guess(search.reading(ways[:1]), kinder, [], _CURE)


def _with_other_signs(search: CallSearch, call: TrainingCall) -> StandInChoice:
    updates = tuple(each._replace(is_added=not each.is_added) for each in call.updates or ())
    return search.reading([replace(call, updates=updates)], f"the update is `{updates[0].text}`")


def guess_updates(prober: Prober, standins: StandIns, in_functions: bool = True) -> Guess | None:
    """For a program that computes gradients and applies none. Without `in_functions`, it must do so outside any."""
    search, probe = CallSearch(prober, standins), prober.probe(standins)
    updates = () if probe.error or probe.trains else tuple(missing_updates(vars(probe.run.main)))
    code = ProgramFlow(probe.run.sources)
    if not in_functions and all(each.site and code.is_in_function(each.site) for each in updates):
        return None
    if not updates or not search.trains(call := TrainingCall(None, (), updates=updates)):
        return None
    return Guess(search.reading([call]), [_with_other_signs(search, call)], [], _UPDATE_CURE, _NO_UPDATE)


def guess_passes(prober: Prober, standins: StandIns) -> Iterator[Guess]:
    """For each network whose backward pass leaves the update to others."""
    run = prober.probe(standins).run
    code, search = ProgramFlow(run.sources), CallSearch(prober, standins)
    options = _Options(run, code)
    for network in classes_in(vars(run.main), code):
        if ways := search.layouts(list(map(options.filled_in, network.without_update()))):
            guess = _guess(search, options, [ways])
            yield replace(guess, kinder=[_with_other_signs(search, ways[0]), *guess.kinder], reason=_NO_UPDATE)


def _why_not_started(probe: Probe) -> str | None:
    if isinstance(probe.error, SystemExit) and probe.run.mentions("(argparse|argv)"):
        return "the program needs a command line"
    if isinstance(probe.error, FileNotFoundError):
        return "the program needs a file that is missing"
    if isinstance(probe.error, ModuleNotFoundError):
        return f"the program needs `{probe.error.name}`, which is not installed"
    return None


def guess_start(prober: Prober, standins: StandIns) -> Guess | None:
    """A call in place of the lines that cannot run here, if all that they could train is in what the call runs.

    Those lines may choose any option, so a fault must show with each.
    """
    probe = prober.probe(standins)
    while (library := absent_library(probe.error)) and library not in standins.absent:
        probe = prober.probe(standins := replace(standins, absent=(*standins.absent, library)))
    if not (reason := _why_not_started(probe)) or not probe.stack:
        return None
    code, stop = ProgramFlow(probe.run.sources), probe.stack[0]
    try:
        guess = guess_call(prober, replace(standins, stops_at=stop))
    except NoCallRuns:
        return None
    if guess is None:
        return None
    if code.could_train(code.left_out(stop), (), prober.probe(guess.first.standins).lines):
        return None
    where = str(stop).removeprefix(f"{stop.file}, ")
    reason = f"{reason}, and from {where} on only its definitions were run"
    return replace(guess, kinder=guess.kinder + guess.harder, reason=reason)


def _is_run_by(found: list[list[TrainingCall]], call: TrainingCall, search: CallSearch, code: ProgramFlow) -> bool:
    """Whether the calls that were found run each update that this one could reach."""
    probe = search.prober.probe(search.reading([ways[0] for ways in found if ways]).standins)
    methods = [part for each in call.methods for part in code.functions(each.text.rpartition(".")[2])]
    return code.could_train(methods, (), ()) and not code.could_train(methods, (), probe.lines)


def guess_call(prober: Prober, standins: StandIns) -> Guess | None:
    """None if nothing in the file looks as if it trains. Raises `NoCallRuns` if what does cannot be called."""
    run = prober.probe(standins).run
    code, search = ProgramFlow(run.sources), CallSearch(prober, standins)
    options, trainers = _Options(run, code), trainers_in(vars(run.main), code)
    found = [search.layouts(list(map(options.filled_in, each.calls))) for each in trainers]
    # A function is often a part of another training. A class that cannot be called is a training left out.
    for call in (each.calls[0] for each, ways in zip(trainers, found) if each.is_named_so and not ways):
        if not any(found) or call.constructor and not _is_run_by(found, call, search, code):
            raise search.failure(options.filled_in(call))
    found += [more for each, ways in zip(trainers, found) for more in _other_trainings(search, each, ways)]
    return _guess(search, options, list(filter(None, found))) if any(found) else None


def _guess(search: CallSearch, options: _Options, trainings: list[list[TrainingCall]]) -> Guess:
    """Each training comes with the ways in which it runs."""
    first = [ways[0] for ways in trainings]
    kinder, harder = [], []
    for i, ways in enumerate(trainings):
        for call, condition, is_usual in kinder_calls(*ways):
            kinder.append(search.reading([*first[:i], call, *first[i + 1 :]], condition, is_usual))
        for name, code in itertools.islice(options.others(ways[0]), _MOST_OPTIONS):
            harder.append(search.reading([ways[0].with_option(name, code)], f"it is called with `{name}={code}`"))
    return Guess(search.reading(first), kinder, harder, _CURE)
