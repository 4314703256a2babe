"""The report's section on `[interactions]`: a map of the mean energies, and a table of the strongest pairs."""

import numpy as np

from mdflow.analyses.base import SectionBuilder
from mdflow.analyses.base.section import DataArray, Dataset
from mdflow.analyses.interactions.groups import REST
from mdflow.model.arrays import Ints

_LISTED_PAIRS, _DRAWN_PAIRS = 10, 3


def report_interactions(ds: Dataset, section: SectionBuilder) -> None:
    """Fill the report's section on the interactions from a store's dataset."""
    total = ds.interaction.sum("kind", skipna=False, keep_attrs=True)
    mean = section.frame_mean(total)
    section.add_plot("interaction_map", mean)
    section.add_note(
        "All kinds are summed, between bonded neighbours too. Blue attracts and red repels. "
        "A group's energy with itself is left out, and grey. "
        "The table has the strongest pairs, with those of 'rest' only if there are few others."
    )
    section.add_comment(ds.interaction)
    rows, columns = _strongest_pairs(mean)
    if len(rows):
        names = [f"{a} with {b}" for a, b in zip(mean.group_a.values[rows], mean.group_b.values[columns], strict=True)]
        pairs = section.reduce_each_frame(total, lambda values: values[:, rows, columns]).assign_coords(part=names)
        pairs.attrs = {"long_name": "energy", "units": total.units}
        section.add_series(*pairs.T[:_DRAWN_PAIRS])
        section.add_means(pairs)


def _strongest_pairs(mean: DataArray) -> tuple[Ints, ...]:
    """Return the rows and the columns of the strongest entries.

    Pairs with `rest`, which is mostly solvent, would crowd out all others, so they count only in a small matrix.
    """
    candidates = (mean.group_a != mean.group_b).values & (abs(mean.values) > 0)
    if np.array_equal(mean.group_a, mean.group_b):
        candidates = np.triu(candidates)
    named = candidates & ((mean.group_a != REST) & (mean.group_b != REST)).values
    if named.sum() >= _LISTED_PAIRS:
        candidates = named
    order = np.argsort(-abs(mean.values[candidates]), kind="stable")[:_LISTED_PAIRS]
    return np.unravel_index(np.flatnonzero(candidates)[order], mean.shape)
