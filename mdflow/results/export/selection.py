"""`--select DIM=LABEL`, as a mask along each dimension."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Bools
from mdflow.model.errors import InputError
from mdflow.results.reader import StoreReader

_SLICE_LENGTH = 1 << 16
_MAX_LISTED = 20
_RELATIVE_ERROR = {"time": 2.0**-23, "bin": 1e-5}
"""A trajectory's time is a float32, and a slab's middle is shown to six digits."""


def _dims_of(store: StoreReader, name: str) -> tuple[str, ...]:
    return store.group[name].metadata.dimension_names


def pick(store: StoreReader, variable: str, selections: Sequence[str]) -> dict[str, Bools]:
    """Labels of one coordinate add up, and different coordinates narrow each other."""
    dims = _dims_of(store, variable)
    masks = {dim: np.ones(size, bool) for dim, size in zip(dims, store.group[variable].shape, strict=True)}
    along = {dim: dim for dim in dims} | {
        name: dim for name in store.group.attrs["coordinates"].split() if (dim := _dims_of(store, name)[0]) in dims
    }
    chosen: dict[str, Bools] = {}
    for selection in selections:
        name, equals, label = selection.partition("=")
        if not equals or name not in along:
            raise InputError(
                f"{store.path}: --select '{selection}' is not DIM=LABEL for {variable}, whose DIM is one of "
                f"{listing(name, list(along))}"
            )
        found = np.concatenate([_matches(name, slab, label) for slab in _slabs(store, name)])
        if not found.any():
            raise InputError(f"{store.path}: has no {name} '{label}'; {_offer(store, name, label)}")
        chosen[name] = chosen.get(name, False) | found
    for name, found in chosen.items():
        masks[along[name]] &= found
    if "frame" in masks:
        masks["frame"] &= store.done
    for dim, mask in masks.items():
        if not mask.any():
            done = " that is done" if dim == "frame" and not store.done.all() else ""
            raise InputError(f"{store.path}: no {dim}{done} meets all of {', '.join(selections)}")
    return masks


def listing(wanted: str, known: list[str]) -> str:
    """What there is, for a refusal."""
    more = f" and {len(known) - _MAX_LISTED:,} more" if len(known) > _MAX_LISTED else ""
    hints = [f"; did you mean '{near}'?" for near in difflib.get_close_matches(wanted, known, 1) if near != wanted]
    return ", ".join(f"'{label}'" for label in known[:_MAX_LISTED]) + more + "".join(hints)


def _slabs(store: StoreReader, name: str) -> Iterator[NDArray[Any]]:
    count = len(store.done) if name == "frame" else store.group[name].shape[0]
    for start in range(0, count, _SLICE_LENGTH):
        stop = min(start + _SLICE_LENGTH, count)
        yield np.arange(start, stop) if name == "frame" else store.read(name, slice(start, stop))


def _matches(name: str, values: NDArray[Any], label: str) -> Bools:
    """The coordinate's type decides, so that a group may be called 1 or 1.0."""
    if values.dtype.kind not in "if":
        return values.astype(object) == label
    try:
        return np.isclose(values, float(label), rtol=_RELATIVE_ERROR.get(name, 0), atol=1e-12)
    except ValueError:
        return np.zeros(len(values), bool)


def _offer(store: StoreReader, name: str, label: str) -> str:
    first = next(_slabs(store, name))
    if first.dtype.kind not in "if":
        known = dict.fromkeys(text for slab in _slabs(store, name) for text in slab.tolist() if text)
        return f"it has {listing(label, list(known)) or 'none'}"
    last = max(slab.max() for slab in _slabs(store, name))
    return f"it has {', '.join(f'{value:.7g}' for value in first[:3])} and so on, up to {last:.10g}"
