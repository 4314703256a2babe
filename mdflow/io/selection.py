"""Atom selections: index groups, default groups and MDAnalysis selection strings, resolved to atom indices.

MDAnalysis takes a second to import, so it is imported only when it is needed.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdflow.io.default_groups import DefaultGroups
from mdflow.io.ndx import IndexFile
from mdflow.io.units import ANGSTROM
from mdflow.io.universe import add_slow_attributes, build_universe
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.system import System
from mdflow.physics.geometry.molecules import spanning_forest
from mdflow.physics.geometry.proximity import within_reach

_GEOMETRIC_KEYWORDS = {"around", "sphzone", "sphlayer", "isolayer", "cyzone", "cylayer", "point"}
_AXES = {"x", "y", "z"}
_WHOLE_SELECTIONS = {"all", "protein", "backbone", "water", "nucleic", "aromatic"}
"""MDAnalysis's selections of one word that are short enough to be a residue's name, and so a default group's."""
_GROUP = re.compile(r"""(?<![^\s()])group\s+(?:"([^"]*)"|'([^']*)'|([^\s()]+))""")


class Snapshot(NamedTuple):
    """The frame on which geometric selections are taken."""

    atoms: Ints
    """The indices in the topology of the atoms that the frame holds."""
    positions: Reals
    """The positions of those atoms, with shape (atom, xyz), in nm."""
    box: Reals
    """The cell vectors as rows, in nm, or zeros for no box."""


class Selector:
    """A callable that resolves selections in one topology.

    A selection is the name of a group in the index file, or of one of GROMACS's default groups, or else an MDAnalysis
    selection string.
    """

    def __init__(self, system: System, topology: Path, index: Path | None):
        self._system = system
        self._topology = topology
        self._index = None if index is None else IndexFile(index)
        self._length_unit = 1.0 if system.reduced_units else ANGSTROM

    def __call__(self, text: str, *, as_listed: bool = False, snapshot: Callable[[], Snapshot] | None = None) -> Ints:
        """Return the 0-based atom indices, sorted and unique. With `as_listed`, a group stays in its own order.

        `snapshot` is called only if the selection depends on coordinates. Without it, such a selection is refused.
        """
        if not (name := text.strip()):
            raise self._error(text, "is empty")
        is_listed = self._index is not None and name in self._index.names
        if is_listed or (name not in _WHOLE_SELECTIONS and name in self._defaults.names):
            atoms = self._group(name, as_listed=as_listed)
            if len(atoms) == 0:
                raise self._error(text, "matches no atom: GROMACS's default group of that name is empty here")
            return atoms
        with warnings.catch_warnings(action="ignore"):
            tree = self._parse(text)
            atoms = self._evaluate(text, tree, snapshot)
        if len(atoms) == 0:
            hint = self._nearest_group_hint(text, similarity=0.8)
            if not (self._system.atoms.names != "").any():
                hint += "; it has no names without a `structure`"
            if any(map(_is_geometric, _nodes(tree))) and not self._system.reduced_units:
                hint += "; distances in a selection are in angstroms"
            raise self._error(text, f"matches no atom{hint}")
        return atoms

    def _group(self, name: str, *, as_listed: bool = False) -> Ints:
        if self._index and name in self._index.names:
            return self._index.atoms(name, len(self._system.atoms), as_listed=as_listed)
        atoms = self._defaults.atoms(name)
        return atoms if as_listed else np.sort(atoms)

    def _parse(self, text: str) -> Any:
        from MDAnalysis.core.selection import Parser

        groups: dict[str, Any] = {}

        def register(match: re.Match[str]) -> str:
            """Return `group KEY`, with a key that MDAnalysis takes as one word whatever the group's name holds."""
            name, key = match[match.lastindex or 0], f"group{len(groups)}"
            if name not in self._group_names:
                hint = self._unknown_group_hint(name)
                raise self._error(text, f"names the group {name!r}, which does not exist{hint}")
            groups[key] = self._universe.atoms[self._group(name)]
            return f"group {key} "

        keyed = _GROUP.sub(register, text)
        try:
            return Parser.parse(keyed, groups, periodic=True)
        except Exception as error:  # Bad text raises anything from IndexError to RecursionError.
            # The parser marks the end of the text with None.
            cause = "it ends too early" if not Parser.tokens or "'None'" in str(error) else _one_line(error)
        if inner := next((name for name in self._group_names if f"token: '{name}'" in cause), None):
            hint = f"; inside a selection, a group is written as 'group {inner}'"
        else:
            hint = self._unknown_group_hint(text)
        example = "such as 'protein' or 'resname SOL'"
        raise self._error(text, f"is neither a group nor an MDAnalysis selection {example} ({cause}){hint}")

    def _evaluate(self, text: str, tree: Any, snapshot: Callable[[], Snapshot] | None) -> Ints:
        if geometric := [node for node in _nodes(tree) if _is_geometric(node)]:
            if snapshot is None:
                keyword = f"{geometric[0].token} {getattr(geometric[0], 'prop', '')}".strip()
                raise self._error(text, f"depends on coordinates, through {keyword!r}, which is not possible here")
            self._place_atoms(geometric, snapshot())
        for node in _nodes(tree):
            # MDAnalysis follows bonds in Python and joins fragments in quadratic time, so both are replaced.
            if node.token == "bonded":
                node.apply = partial(_bonded, self._system, node.sel)
            elif node.token == "same" and node.prop == "fragment":
                node.apply = partial(_same_fragment, self._system, node.sel)
        add_slow_attributes(self._universe, self._system, text)
        try:
            return tree.apply(self._universe.atoms).indices.astype(np.int32)
        except Exception as error:
            raise self._error(text, f"cannot be evaluated: {_one_line(error)}") from None

    def _place_atoms(self, geometric: list[Any], snapshot: Snapshot) -> None:
        """Give the universe a frame, and make the geometric nodes of a selection use the atoms that it holds."""
        from MDAnalysis.lib.mdamath import triclinic_box

        positions, box = np.zeros((len(self._system.atoms), 3)), snapshot.box / self._length_unit
        positions[snapshot.atoms] = np.asarray(snapshot.positions, float) / self._length_unit
        self._universe.load_new(positions[None], dimensions=triclinic_box(*box) if box.any() else None)
        for node in geometric:
            # MDAnalysis lists every pair within reach, which may not fit in memory.
            if node.token == "around":
                node.apply = partial(_around, positions, box, node.cutoff, node.sel)
            if len(snapshot.atoms) < len(positions):
                node.apply = partial(_among, snapshot.atoms, node.apply, getattr(node, "sel", None))

    @cached_property
    def _universe(self) -> Any:
        return build_universe(self._system)

    @cached_property
    def _defaults(self) -> DefaultGroups:
        return DefaultGroups(self._system.atoms)

    @cached_property
    def _group_names(self) -> list[str]:
        return [*(self._index.names if self._index else ()), *self._defaults.names]

    def _unknown_group_hint(self, text: str) -> str:
        hint = self._nearest_group_hint(text, similarity=0 if self._index else 0.7)
        return hint or f"; there is no `index` file, and the default groups are {', '.join(self._defaults.names[:30])}"

    def _nearest_group_hint(self, text: str, similarity: float) -> str:
        """Return a hint that names the most similar group, or "" if none is similar enough (from 0 to 1)."""
        names = {name.casefold(): name for name in reversed(self._group_names)}
        if not (nearest := get_close_matches(text.casefold(), names, n=1, cutoff=similarity)):
            return ""
        name = names[nearest[0]]
        if self._index and name in self._index.names:
            return f"; the nearest group in {self._index.path} is {name!r}"
        return f"; the nearest default group is {name!r}"

    def _error(self, text: str, cause: str) -> InputError:
        return InputError(f"the selection {text!r} of {self._topology} {cause}")


def _nodes(tree: Any) -> Iterator[Any]:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        pending += [getattr(node, child) for child in ("sel", "lsel", "rsel") if hasattr(node, child)]


def _is_geometric(node: Any) -> bool:
    return node.token in _GEOMETRIC_KEYWORDS or getattr(node, "prop", "") in _AXES


def _around(positions: Reals, box: Reals, reach: float, inner: Any, atoms: Any) -> Any:
    """Evaluate `around` with a search tree: return the other atoms that are within reach of the `inner` selection."""
    if not 0 <= reach < np.inf:
        raise ValueError(f"'around' needs a distance that is finite and not negative, and has {reach:g}")
    references = inner.apply(atoms).indices
    others = atoms[~np.isin(atoms.indices, references)]
    return others[within_reach(positions[others.indices], positions[references], box, reach)]


def _among(present: Ints, apply: Callable[[Any], Any], inner: Any, atoms: Any) -> Any:
    """Evaluate a geometric keyword on the atoms that a stripped trajectory holds, which `inner` must not go beyond."""
    if inner is not None and not np.isin(inner.apply(atoms).indices, present).all():
        raise ValueError("it measures from atoms that 'input.trajectory_atoms' leaves out of the trajectory")
    return apply(atoms[np.isin(atoms.indices, present)])


def _bonded(system: System, inner: Any, atoms: Any) -> Any:
    """Evaluate MDAnalysis's `bonded` keyword with arrays: return the atoms bonded to the `inner` selection."""
    links = system.links
    partners = links[:, ::-1][np.isin(links, inner.apply(atoms).indices)]
    return atoms[np.isin(atoms.indices, partners)]


def _same_fragment(system: System, inner: Any, atoms: Any) -> Any:
    """Evaluate `same fragment as` with arrays: return the atoms connected by bonds to the `inner` selection."""
    fragments = spanning_forest(system.links, len(atoms)).trees
    return atoms[np.isin(fragments, fragments[inner.apply(atoms).indices])]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
