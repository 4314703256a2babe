"""`coordination`."""

from dataclasses import dataclass
from typing import Any

from mdflow.kernels import arguments
from mdflow.kernels.frames import View
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.validators import SWITCH
from mdflow.physics.observables.coordination import CoordinationCounter, plan_count, unsearchable_box
from mdflow.physics.observables.switching import KEYS, Switching
from mdflow.physics.partition.summation import make_evaluator

_BATCH_POINTS = 1 << 23
"""Of all the frames that are counted at once, which bounds the memory that a call takes besides its results."""


@dataclass(frozen=True, eq=False)
class Coordination:
    """What was not asked for is None."""

    value: Array
    """One float64 for each frame: the sum over all pairs."""
    gradient1: Array
    """Of `value`, with respect to `group1`."""
    gradient2: Array
    per_atom: Array
    """For each point of `group1`, the sum over its partners."""


def coordination(
    group1: Array,
    group2: Array = None,
    *,
    r0: Any,
    n: int = 6,
    m: int | None = None,
    function: str = "rational",
    tolerance: float = 0.0,
    d0: float = 0.0,
    d_max: float | None = None,
    box: Array = None,
    gradient: bool = False,
    per_atom: bool = False,
) -> Coordination:
    """The sum over pairs of f = (1 - s^n) / (1 - s^m), where s = (r - d0) / r0, and f = 1 within d0.

    Each pair counts once, at its nearest image.

    Args:
        group1: Positions. A centre is a group of one point.
        group2: Positions in as many frames. Left out, the pairs lie within `group1`.
        r0: One radius, or one for each axis.
        n: A positive whole number.
        m: Another, or else 2 n.
        function: `rational`, or `step`, which is 1 where r < r0 and takes no other parameter and no `gradient`.
        tolerance: A pair counts max(0, (f - tolerance) / (1 - tolerance)), as in Colvars.
        d0: PLUMED's D_0.
        d_max: PLUMED's D_MAX, which acts as a tolerance of f(d_max).
        box: None, or zeros, for no box.
        gradient: Whether to give `gradient1` and `gradient2`.
        per_atom: Whether to give `per_atom`.
    """
    keys = {"r0": r0, "function": function, "tolerance": tolerance, "d0": d0, "gradient": gradient}
    optional = {"n": n, "m": m, "d_max": d_max}
    keys |= {key: value for key, value in optional.items() if value is not None}
    keys = {key: arguments.of_kind(key, value, KEYS[key]) for key, value in keys.items()}
    if keys["function"] == "step" and keys.get("n") == Switching.n:
        del keys["n"]
    switching, per_atom = Switching.of(keys), arguments.of_kind("per_atom", per_atom, SWITCH)
    with arguments.namespace(group1, group2, box) as xp:
        named = {"group1": group1} | ({} if group2 is None else {"group2": group2})
        groups = [arguments.vectors(xp, name, group) for name, group in named.items()]
        for name, group in zip(named, groups, strict=True):
            arguments.refuse_any(name, group, ~xp.isfinite(group), "is not finite")
        if groups[0].shape[:-2] != groups[-1].shape[:-2]:
            raise InputError(
                f"group1 and group2 must have the same frames, not the shapes {groups[0].shape} and {groups[1].shape}"
            )
        value, slopes, counts = _evaluate(xp, switching, groups, box, per_atom)
        size = groups[0].shape[-2]
        return Coordination(
            value=value,
            gradient1=slopes[..., :size, :].astype(groups[0].dtype) if gradient else None,
            gradient2=slopes[..., size:, :].astype(groups[1].dtype) if gradient and len(groups) > 1 else None,
            per_atom=counts[..., :size].astype(groups[0].dtype) if per_atom else None,
        )


def _evaluate(xp: Any, switching: Switching, groups: list[Array], box: Array, per_atom: bool) -> list[Array]:
    """The fields of `Counts`, in the caller's axes."""
    points, wanted = xp.concat(groups, axis=-2), (True, switching.gradient, per_atom)
    view = View(xp, box, points)
    if not all(group.size for group in groups):
        shapes = points.shape[:-2], points.shape, points.shape[:-1]
        return [xp.zeros(shape)[()] if want else None for shape, want in zip(shapes, wanted, strict=True)]
    axes = None if view.rotation is None or switching.round else view.backend.fetch(view.rotation).mT
    if axes is not None and axes.ndim == 3:
        # Each frame's box is turned in a way of its own, and the radii with it.
        frames = (_evaluate(xp, switching, [g[k] for g in groups], box[k], per_atom) for k in range(len(points)))
        return [None if column[0] is None else xp.stack(column) for column in zip(*frames, strict=True)]

    first = groups[0].shape[-2]
    count = plan_count(switching, first, points.shape[-2] - first, per_point=per_atom, axes=axes)
    counter, add = CoordinationCounter(view.backend, count), make_evaluator(view.backend, count.summation("kernel"))

    def on_batch(box: Array, points: Array) -> list[Array]:
        host_box = view.backend.fetch(box)
        if fault := unsearchable_box(count, host_box):
            raise InputError(f"a frame {fault[1]}")
        return [array for array in counter.counts(add(counter.view(points, box, host_box))) if array is not None]

    value, *more = view.map(on_batch, points, frames=max(_BATCH_POINTS // points.shape[-2], 1))
    slopes = view.vectors(more[0], more[0]) if switching.gradient else None
    return [value.copy(), slopes, more[-1] if per_atom else None]
