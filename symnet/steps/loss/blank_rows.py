"""The examples on which values are most likely to tie. They may be among those that no traced step reads."""

from collections.abc import Mapping

import numpy as np

from symnet.kernel.graph.operations import Slice
from symnet.kernel.graph.tensor import walk
from symnet.kernel.graph.values import Array
from symnet.kernel.trace.record import Value
from symnet.steps.finding.history import Step
from symnet.steps.flow import as_floats, downstream, in_order, replay


def on_blankest_rows(data: Mapping[str, Value], step: Step) -> dict[str, Array]:
    """The step's data, had it taken from its largest table the rows with most entries that equal the next."""
    sources = in_order(walk(data.values(), step.earlier))
    picks = [each for each in sources if isinstance(each.op, Slice) and each.op.axis == 0 and each not in step.earlier]
    if not picks:
        return {}
    pick = max(picks, key=lambda each: (each.args[0].number().size, each.serial))
    table = as_floats(pick.args[0])
    repeats = (np.diff(table.reshape(len(table), -1)) == 0).sum(axis=1)
    rows = table[np.argsort(-repeats)[: pick.dimensions[0]]]
    return dict(zip(data, replay(list(data.values()), {pick: rows}, downstream([pick], sources))))
