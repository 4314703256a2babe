"""The choice of a pass's bundles, and the tables that describe them to the kernels.

A *bundle* is up to three atoms that stay close together and exclude each other, such as a water or a CH2 group. Only
the bundles' centres are sorted and searched, and two bundles within reach of each other give nine pairs of atoms.
"""

from typing import NamedTuple

import numpy as np

from mdflow.backends.cuda.passes import Pass
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.exclusions import csr_rows
from mdflow.model.terms import BUNDLE, Groups

_MIN_MEAN_ATOMS = 2.6
"""The mean number of atoms in a bundle below which the pairs are better taken atom by atom.

On an H200, a melt with 2.8 and Lennard-Jones on every atom gains only 6%.
"""


class Bundles(NamedTuple):
    """The bundles of a pass. One with fewer than three atoms repeats its first, without a charge and with type 0."""

    atoms: Ints
    """The atoms' indices in the system. This and the next two have the shape (bundle, 3)."""
    charges: Reals
    types: Ints
    labels: Ints
    """The label that all the atoms of each bundle have, which is 0 without groups."""
    partners: Ints
    """A sorted row for each two bundles with excluded pairs between them: their numbers, and the mask of those."""
    is_plain: Bools
    """Whether each bundle is like most waters: only its first atom has a type other than 0, it has no partners, and it
    has the most common label.
    """

    def table(self, real: type[np.floating]) -> Array:
        """Return the bytes of each bundle's `Bundle` of bundles.cuh."""
        traits = [("types", "u2", BUNDLE), ("is_plain", "u2")]
        fields = [*traits, ("labels", "i4"), ("atoms", "i4", BUNDLE), ("charges", real, BUNDLE)]
        table = np.zeros(len(self.atoms), np.dtype(fields, align=True))
        for name in table.dtype.names or ():
            table[name] = getattr(self, name)
        return table.view(np.uint8)

    def exclusion_tables(self) -> tuple[Ints, Ints]:
        """Return the arrays of `BundleExclusions` in bundles.cuh."""
        own, others, _ = self.partners.T
        offsets = np.searchsorted(own, np.arange(len(self.atoms) + 1))
        first, last = offsets[:-1], offsets[1:] - 1
        # A bundle without partners gets a range in which no number lies.
        lowest, highest = np.where(first <= last, np.append(others, 0)[[first, last]], -1)
        return np.column_stack([first, last, lowest, highest]), self.partners[:, 1:]


def bundles_of(pair_pass: Pass, groups: Groups | None = None) -> Bundles | None:
    """Return the bundles of a pass, or None if they would be so empty that it gains nothing from them."""
    pairs, potential = pair_pass.pairs, pair_pass.potential
    if pairs.carriers is None or pairs.split or potential.charges is None:
        return None
    labels = groups.labels[pairs.atoms] if groups else np.zeros_like(pairs.atoms)
    carriers = pairs.carriers[pairs.atoms]
    keys = carriers.astype(np.int64) * (labels.max() + 1) + labels
    order = np.lexsort((carriers != pairs.atoms, keys))  # The carrier comes first.
    members = _cut_into_bundles(order, keys[order])
    excluded = csr_rows(np, pairs.exclusions.offsets), pairs.exclusions.indices
    members = _without_unsound(members, excluded)
    if len(pairs.atoms) < _MIN_MEAN_ATOMS * len(members):
        return None
    is_atom, labels, partners = _is_atom(members), labels[members[:, 0]], _partners(members, excluded)
    charges = is_atom * potential.charges[members]
    types = is_atom * (0 if potential.types is None else potential.types[members])
    is_plain = ~types[:, 1:].any(axis=1) & (labels == np.bincount(labels).argmax())
    is_plain[partners[:, 0]] = False
    return Bundles(pairs.atoms[members], charges, types, labels, partners, is_plain)


def _cut_into_bundles(members: Ints, keys: Ints) -> Ints:
    """Cut each run of members with the same key into bundles. The keys must be sorted."""
    places = (np.arange(len(members)) - np.searchsorted(keys, keys)) % BUNDLE
    bundles = np.repeat(members[places == 0, None], BUNDLE, axis=1)
    bundles[np.cumsum(places == 0) - 1, places] = members
    return bundles


def _is_atom(members: Ints) -> Array:
    """Return for each member of each bundle whether it is more than a repetition of the first."""
    return (members != members[:, :1]) | (np.arange(BUNDLE) == 0)


def _numbers(members: Ints) -> Ints:
    """Return the number of each member's bundle."""
    numbers = np.empty(members.max() + 1, np.int64)
    numbers[members] = np.arange(len(members))[:, None]
    return numbers


def _without_unsound(members: Ints, excluded: tuple[Ints, Ints]) -> Ints:
    """Return the bundles, after taking apart those whose atoms do not all exclude each other."""
    numbers, sizes = _numbers(members), _is_atom(members).sum(axis=1)
    own, others = (numbers[side] for side in excluded)
    is_sound = np.bincount(own[own == others], minlength=len(members)) == sizes * (sizes - 1)
    loose = np.unique(members[~is_sound])
    return np.concatenate([members[is_sound], np.repeat(loose[:, None], BUNDLE, axis=1)])


def _partners(members: Ints, excluded: tuple[Ints, Ints]) -> Ints:
    """Return `Bundles.partners`."""
    numbers, count = _numbers(members), len(members)
    in_two_bundles = numbers[excluded[0]] != numbers[excluded[1]]
    own, others = (side[in_two_bundles] for side in excluded)
    # A member's places in its bundle, as the bits of a row and of a column of the mask. The first may have several.
    in_row, in_column = (
        np.bincount(members.ravel(), np.tile(1 << step * np.arange(BUNDLE), count)).astype(int) for step in (BUNDLE, 1)
    )
    keys, rows = np.unique(numbers[own] * count + numbers[others], return_inverse=True)
    masks = np.bincount(rows, in_row[own] * in_column[others], len(keys))
    return np.column_stack([*np.divmod(keys, count), masks.astype(int)])
