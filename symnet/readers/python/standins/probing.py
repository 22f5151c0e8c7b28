"""Short runs that tell whether a program trains with some stand-ins, and if not, how far it gets."""

import math
import traceback
from dataclasses import dataclass, replace
from typing import Any

from symnet.errors import LocatedError, Site
from symnet.kernel.deadline import clock
from symnet.kernel.trace.record import Trace, Value
from symnet.readers.python.scripts.loop_budget import Stop
from symnet.readers.python.scripts.reader import ScriptReader
from symnet.readers.python.scripts.running import Execution
from symnet.readers.python.scripts.unreached import Line, ProgramFlow
from symnet.readers.python.standins.supply import DATA, DRIVER, StandIns
from symnet.steps.exploration import Plan


@dataclass(frozen=True)
class StandInChoice:
    """One way to make up what is missing. `condition` says how it differs from the first, to follow an "if".

    One that `is_usual` is as likely as the first, so that a proof with it counts. One that `is_for_two_classes` has
    targets that a softmax cannot take.
    """

    standins: StandIns
    condition: str = ""
    is_usual: bool = False
    is_for_two_classes: bool = False


@dataclass(frozen=True)
class Guess:
    """The `first` reading trains. A fault must also show in the `kinder` ones, and a proof survive the `harder`.

    `reason` is why a call was made up.
    """

    first: StandInChoice
    kinder: list[StandInChoice]
    harder: list[StandInChoice]
    cure: str
    reason: str = "nothing in the file starts the training"


def _drawn(trace: Trace) -> list[Value]:
    """By the program itself."""
    drawn = (value for value, origin in trace.origins.items() if origin == "random")
    return [value for value in drawn if not (value.site and value.site.file in (DATA, DRIVER))]


@dataclass(frozen=True)
class Probe:
    """`error` ended the run before or within its training. `sizes` are the axes of the arrays that it drew.

    `late_error` ended it after the training, and `limit` before it.
    """

    run: Execution
    trace: Trace
    error: BaseException | None
    trains: bool
    progress: int
    sizes: list[int]
    late_error: BaseException | None = None
    limit: LocatedError | None = None

    @property
    def failure(self) -> tuple[object, ...]:
        return type(self.error), *self.stack

    @property
    def weight_shapes(self) -> list[tuple[int, ...]]:
        """Of the matrices that it drew, or else of the vectors, which may be biases or a shuffle."""
        shapes = [tuple(each.dimensions) for each in _drawn(self.trace) if each.shape]
        return [each for each in shapes if sum(size > 1 for size in each) > 1] or shapes

    @property
    def entries(self) -> int:
        """Of all that the run computed."""
        return sum(math.prod(value.dimensions) for value in self.trace.values)

    @property
    def lines(self) -> set[Line]:
        """Those that computed something."""
        return {((site.file, site.cell), site.line) for value in self.trace.values if (site := value.site)}

    @property
    def stack(self) -> list[Site]:
        return self.run.stack_of(self.error) if self.error else []

    def library_variables(self) -> list[dict[str, Any]]:
        """Those of each library function in which the run failed, outermost first."""
        frames = (frame for frame, _ in traceback.walk_tb(self.error.__traceback__ if self.error else None))
        return [frame.f_locals for frame in frames if frame.f_code.co_filename not in self.run.places]


class Prober:
    """All of a search's runs share the time of one."""

    def __init__(self, reader: ScriptReader) -> None:
        self.reader = reader
        self.end = clock() + reader.limits.seconds

    @property
    def has_time(self) -> bool:
        return clock() < self.end

    def probe(self, standins: StandIns | None) -> Probe:
        script = replace(self.reader, guessed=standins).script
        run, error = script.run_traced(Plan())
        assert run.hooks
        if isinstance(error, LookupError) and run.hooks.budget.trace.skips:  # As `losses[epoch]` is, after a jump.
            run, error = script.run_traced(Plan(jumps=False))
        assert run.hooks
        budget, trace = run.hooks.budget, run.hooks.budget.trace
        budget.watcher.updated_since(0)  # It has not seen the updates that follow the last loop.
        training = {loop.key for loop in budget.watcher.trainings if loop.trains}
        is_after = (
            error and budget.has_trained and training.isdisjoint(ProgramFlow(run.sources).loops(run.stack_of(error)))
        )
        if error and is_after and standins and standins.excerpt:  # Its data must do for all its trainings.
            is_after = not script.could_train_after(run, error)
        late_error = error if is_after else None
        limit = script.limit(error, budget, run.site_of(error)) if isinstance(error, Stop) else None
        if is_after or isinstance(error, Stop):
            error = None
        sites = {(site.file, site.cell, site.line) for each in trace.values if (site := each.site)}
        sizes = list(dict.fromkeys(size for value in _drawn(trace) for size in value.dimensions))
        trains = error is None and bool(budget.watcher.chains)
        return Probe(run, trace, error, trains, len(sites), sizes, late_error, None if budget.has_trained else limit)
