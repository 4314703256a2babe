"""Atom selections: index groups and MDAnalysis selection strings, resolved to atom indices.

MDAnalysis takes a second to import, so it is imported only when it is needed.
"""

import warnings
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.io.ndx import IndexFile
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError
from mdflow.model.system import System
from mdflow.physics.geometry.molecules import spanning_forest

_GEOMETRIC_KEYWORDS = {"around", "sphzone", "sphlayer", "isolayer", "cyzone", "cylayer", "point"}
_AXES = {"x", "y", "z"}


class Selector:
    """A callable that resolves selections in one topology.

    A selection is the name of a group in the index file or, failing that, an MDAnalysis selection string.
    """

    def __init__(self, system: System, topology: Path, index: Path | None):
        self._system = system
        self._topology = topology
        self._index = None if index is None else IndexFile(index)

    def __call__(self, text: str, *, as_listed: bool = False) -> Ints:
        """Return the 0-based atom indices, sorted and unique. With `as_listed`, an index group stays as written."""
        if not text.strip():
            raise self._error(text, "is empty")
        if self._index and text.strip() in self._index.names:
            return self._index.atoms(text.strip(), len(self._system.atoms), as_listed=as_listed)
        with warnings.catch_warnings(action="ignore"):
            atoms = self._evaluate(text, self._parse(text))
        if len(atoms) == 0:
            names_hint = "" if (self._system.atoms.names != "").any() else "; it has no names without a `structure`"
            raise self._error(text, f"matches no atom{self._nearest_group_hint(text, similarity=0.8)}{names_hint}")
        return atoms

    def _parse(self, text: str) -> Any:
        from MDAnalysis.core.selection import Parser

        try:
            return Parser.parse(text, {})
        except Exception as error:  # Bad text raises anything from IndexError to RecursionError.
            # The parser marks the end of the text with None.
            cause = "it ends too early" if not Parser.tokens or "'None'" in str(error) else _one_line(error)
        hint = self._nearest_group_hint(text, similarity=0) or "; there is no `index` file to name groups"
        example = "such as 'protein' or 'resname SOL'"
        raise self._error(text, f"is neither an index group nor an MDAnalysis selection {example} ({cause}){hint}")

    def _evaluate(self, text: str, tree: Any) -> Ints:
        for node in _nodes(tree):
            prop = getattr(node, "prop", "")
            if node.token in _GEOMETRIC_KEYWORDS or prop in _AXES:
                keyword = f"{node.token} {prop}".strip()
                raise self._error(text, f"depends on coordinates, through {keyword!r}, but must hold for every frame")
            # MDAnalysis follows bonds in Python and joins fragments in quadratic time, so both are replaced.
            if node.token == "bonded":
                node.apply = partial(_bonded, self._system, node.sel)
            elif node.token == "same" and prop == "fragment":
                node.apply = partial(_same_fragment, self._system, node.sel)
        _add_slow_attributes(self._universe, self._system, text)
        try:
            return tree.apply(self._universe.atoms).indices.astype(np.int32)
        except Exception as error:
            raise self._error(text, f"cannot be evaluated: {_one_line(error)}") from None

    @cached_property
    def _universe(self) -> Any:
        return _build_universe(self._system)

    def _nearest_group_hint(self, text: str, similarity: float) -> str:
        """Return a hint that names the most similar index group, or "" if none is similar enough (from 0 to 1)."""
        if self._index is None:
            return ""
        names = {name.casefold(): name for name in self._index.names}
        nearest = get_close_matches(text.casefold(), names, n=1, cutoff=similarity)
        return f"; the nearest group in {self._index.path} is {names[nearest[0]]!r}" if nearest else ""

    def _error(self, text: str, cause: str) -> InputError:
        return InputError(f"the selection {text!r} of {self._topology} {cause}")


def _build_universe(system: System) -> Any:
    """Build an MDAnalysis Universe, without coordinates, that has the attributes that are cheap to add."""
    from MDAnalysis import Universe

    atoms, segments = system.atoms, system.segments
    _, first, residues = np.unique(atoms.residues, return_index=True, return_inverse=True)
    universe = Universe.empty(
        len(atoms), len(first), len(segments.names), atom_resindex=residues, residue_segindex=atoms.segments[first]
    )
    attributes = {
        "ids": np.arange(len(atoms)),
        "names": atoms.names.astype(object),
        # Rounded as MDAnalysis rounds them, so that a comparison with an atom's exact mass has the same result.
        "masses": atoms.masses.astype(np.float32),
        "resnames": atoms.residue_names[first].astype(object),
        "resids": atoms.residue_numbers[first],
        "resnums": atoms.residues[first] + 1,
        "molnums": atoms.molecules[first],
        "segids": segments.names.astype(object),
    }
    if atoms.charges is not None:
        attributes["charges"] = atoms.charges.astype(np.float32)
    # Given insertion codes, MDAnalysis lists every number of a `resid` range, however wide.
    if (atoms.insertion_codes != "").any():
        attributes["icodes"] = atoms.insertion_codes[first].astype(object)
    for name, values in attributes.items():
        universe.add_TopologyAttr(name, values)
    return universe


def _add_slow_attributes(universe: Any, system: System, text: str) -> None:
    """Add the attributes that `text` mentions and that are slow to add, as each takes a Python loop over the system."""
    from MDAnalysis.guesser.tables import Z2SYMB

    atoms, segments = system.atoms, system.segments
    attributes = {
        "type": lambda: atoms.types.astype(object),
        "element": lambda: [Z2SYMB.get(number, "") for number in atoms.atomic_numbers.tolist()],
        "chainID": lambda: segments.chains.astype(object)[atoms.segments],
        "moltype": lambda: segments.molecule_types.astype(object)[universe.residues.segindices],
    }
    for keyword, values in attributes.items():
        if keyword.lower() in text.lower() and not hasattr(universe.atoms[0], keyword):
            universe.add_TopologyAttr(keyword, values())


def _nodes(tree: Any) -> Iterator[Any]:
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        pending += [getattr(node, child) for child in ("sel", "lsel", "rsel") if hasattr(node, child)]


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
