"""Every kind of edit that is tried. A cost says how far-fetched it is, and the cheapest that works is offered."""

from collections.abc import Callable
from typing import NamedTuple

from symnet.diagnosis import derived, insertions, replacements, rewrites, slips
from symnet.diagnosis.edit_sites import Changes, EditSite


class EditKind(NamedTuple):
    """One that `rescales` can mend a gradient that already has the right direction."""

    cost: float
    changes: Callable[[EditSite], Changes]
    rescales: bool = False
    multiplies: bool = False
    on_statements: bool = False
    on_targets: bool = False

    def suits(self, edit_site: EditSite) -> bool:
        return (self.on_statements or not edit_site.is_statement) and (self.on_targets or not edit_site.is_target)


EDIT_KINDS = [
    EditKind(0.1, slips.other_places, rescales=True),
    EditKind(0.5, rewrites.stale_weights),
    EditKind(0.5, rewrites.uncleared_sums, on_targets=True),
    EditKind(0.7, slips.dropped_carries),
    EditKind(0.8, rewrites.shared_inputs),
    EditKind(0.9, replacements.reversals, rescales=True),
    EditKind(0.9, replacements.other_comparisons),
    EditKind(1.0, replacements.inverse_operators, rescales=True, on_statements=True),
    EditKind(1.0, replacements.other_operators, rescales=True),
    EditKind(1.0, replacements.round_numbers, rescales=True),
    EditKind(1.0, replacements.other_scalars, rescales=True),
    EditKind(1.0, replacements.other_reductions, rescales=True),
    EditKind(1.0, replacements.other_arrays),
    EditKind(1.0, replacements.other_items),
    EditKind(1.0, insertions.accumulations),
    EditKind(1.1, replacements.other_arrays_throughout),
    EditKind(1.1, rewrites.exchanged_counters, on_targets=True),
    EditKind(1.1, replacements.brackets),
    EditKind(1.2, replacements.other_orders, rescales=True),
    EditKind(1.2, replacements.other_shapes),
    EditKind(1.2, replacements.other_functions),
    EditKind(1.2, replacements.other_products),
    EditKind(1.2, replacements.whole_products),
    EditKind(1.3, insertions.transposes),
    EditKind(1.3, replacements.exchanged_factors),
    EditKind(1.3, replacements.inlined_slopes),
    EditKind(1.4, replacements.removals, rescales=True, on_statements=True),
    EditKind(1.5, replacements.removed_slopes),
    EditKind(1.5, replacements.fitted_numbers, rescales=True),
    EditKind(1.6, insertions.negations, rescales=True, multiplies=True),
    EditKind(1.6, insertions.added_reductions),
    EditKind(1.8, rewrites.lost_additions, on_statements=True),
    EditKind(1.8, rewrites.own_entries, on_statements=True),
    EditKind(1.8, rewrites.aliases, on_statements=True),
    EditKind(1.8, rewrites.other_calls, on_statements=True),
    EditKind(1.8, rewrites.other_ends),
    EditKind(1.8, slips.longer_loops, on_statements=True),
    EditKind(1.8, slips.spared_biases, on_statements=True),
    EditKind(1.9, insertions.rescaled_masks, rescales=True),
    EditKind(1.9, replacements.other_slope_factors),
    EditKind(2.0, insertions.named_factors, rescales=True, multiplies=True),
    EditKind(2.0, insertions.constant_factors, rescales=True, multiplies=True),
    EditKind(2.0, insertions.array_factors, multiplies=True),
    EditKind(2.1, insertions.further_sizes, rescales=True),
    EditKind(2.1, insertions.matrix_factors, multiplies=True),
    EditKind(2.2, insertions.added_terms),
    EditKind(2.2, insertions.added_functions),
    EditKind(2.2, insertions.triangles),
    EditKind(2.4, insertions.unused_terms),
    EditKind(2.6, insertions.slope_factors, multiplies=True),
    EditKind(2.8, replacements.other_slopes),
    EditKind(3.0, insertions.scaled_terms),
    EditKind(3.0, derived.true_slopes, multiplies=True),
    EditKind(3.1, rewrites.overwritten_names),
    EditKind(3.1, rewrites.other_counts),
    EditKind(3.2, derived.true_values, on_statements=True),
    EditKind(3.5, rewrites.other_indices),
]
