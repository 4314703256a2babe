"""From a selection's text to its atoms. MDAnalysis takes a second to import, so it is imported on first need."""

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

_GEOMETRIC = {"around", "sphzone", "sphlayer", "isolayer", "cyzone", "cylayer", "point"}
_AXES = {"x", "y", "z"}


class Selector:
    """A text names a group of the index file or, failing that, is an MDAnalysis selection."""

    def __init__(self, system: System, topology: Path, index: Path | None):
        self._system = system
        self._topology = topology
        self._index = None if index is None else IndexFile(index)

    def __call__(self, text: str, *, as_listed: bool = False) -> Ints:
        """Return the atoms from 0, ascending and each once. With `as_listed`, an index group keeps its own order."""
        if not text.strip():
            raise self._refusal(text, "is empty")
        if self._index and text.strip() in self._index.names:
            return self._index.atoms(text.strip(), len(self._system.atoms), as_listed=as_listed)
        with warnings.catch_warnings(action="ignore"):
            atoms = self._evaluate(text, self._parse(text))
        if len(atoms) == 0:
            nameless = "" if (self._system.atoms.names != "").any() else "; it has no names without a `structure`"
            raise self._refusal(text, f"matches no atom{self._nearest_group(text, likeness=0.8)}{nameless}")
        return atoms

    def _parse(self, text: str) -> Any:
        from MDAnalysis.core.selection import Parser

        try:
            return Parser.parse(text, {})
        except Exception as error:  # Bad text raises anything from IndexError to RecursionError.
            # The parser marks the end of the text with None.
            cause = "it ends too early" if not Parser.tokens or "'None'" in str(error) else _one_line(error)
        hint = self._nearest_group(text, likeness=0) or "; there is no `index` file to name groups"
        example = "such as 'protein' or 'resname SOL'"
        raise self._refusal(text, f"is neither an index group nor an MDAnalysis selection {example} ({cause}){hint}")

    def _evaluate(self, text: str, tree: Any) -> Ints:
        for node in _nodes(tree):
            prop = getattr(node, "prop", "")
            if node.token in _GEOMETRIC or prop in _AXES:
                keyword = f"{node.token} {prop}".strip()
                raise self._refusal(text, f"depends on coordinates, through {keyword!r}, but must hold for every frame")
            # MDAnalysis follows bonds in Python, and joins fragments in quadratic time.
            if node.token == "bonded":
                node.apply = partial(_bonded, self._system, node.sel)
            elif node.token == "same" and prop == "fragment":
                node.apply = partial(_same_fragment, self._system, node.sel)
        _add_attributes(self._universe, self._system, text)
        try:
            return tree.apply(self._universe.atoms).indices.astype(np.int32)
        except Exception as error:
            raise self._refusal(text, f"cannot be evaluated: {_one_line(error)}") from None

    @cached_property
    def _universe(self) -> Any:
        return _universe(self._system)

    def _nearest_group(self, text: str, likeness: float) -> str:
        if self._index is None:
            return ""
        names = {name.casefold(): name for name in self._index.names}
        nearest = get_close_matches(text.casefold(), names, n=1, cutoff=likeness)
        return f"; the nearest group in {self._index.path} is {names[nearest[0]]!r}" if nearest else ""

    def _refusal(self, text: str, cause: str) -> InputError:
        return InputError(f"the selection {text!r} of {self._topology} {cause}")


def _universe(system: System) -> Any:
    from MDAnalysis import Universe

    atoms, segments = system.atoms, system.segments
    _, first, residues = np.unique(atoms.residues, return_index=True, return_inverse=True)
    universe = Universe.empty(
        len(atoms), len(first), len(segments.names), atom_resindex=residues, residue_segindex=atoms.segments[first]
    )
    attributes = {
        "ids": np.arange(len(atoms)),
        "names": atoms.names.astype(object),
        # Rounded as MDAnalysis rounds them, which decides a comparison with the very value.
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


def _add_attributes(universe: Any, system: System, text: str) -> None:
    """Each of these takes a Python loop over the system, so it waits for a text that has its keyword."""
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
    links = system.links
    partners = links[:, ::-1][np.isin(links, inner.apply(atoms).indices)]
    return atoms[np.isin(atoms.indices, partners)]


def _same_fragment(system: System, inner: Any, atoms: Any) -> Any:
    fragments = spanning_forest(system.links, len(atoms)).trees
    return atoms[np.isin(fragments, fragments[inner.apply(atoms).indices])]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
