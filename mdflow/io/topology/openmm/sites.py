"""Convert OpenMM's virtual sites. Its weights apply to positions, and mdflow's to the vectors from the first parent."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import checked_indices
from mdflow.io.topology.openmm.records import UnsupportedFeature, strip_unit
from mdflow.model.arrays import Ints
from mdflow.model.system import SiteKind, Sites

_MAX_PARENTS = 4


def site_anchors(system: Any) -> Ints:
    """Return each virtual site with its first parent, with shape (site, 2), even if its kind is unsupported."""
    sites = filter(system.isVirtualSite, range(system.getNumParticles()))
    pairs = [(atom, system.getVirtualSite(atom).getParticle(0)) for atom in sites]
    return checked_indices(np.reshape(pairs, (-1, 2)), system.getNumParticles(), "a site's parent")


def virtual_sites(system: Any) -> tuple[Sites, ...]:
    """Return the system's virtual sites, grouped by kind."""
    atom_count = system.getNumParticles()
    rows_by_kind: defaultdict[SiteKind, list[Any]] = defaultdict(list)
    for atom in filter(system.isVirtualSite, range(atom_count)):
        for kind, parents, parameters in _rows(system.getVirtualSite(atom)):
            rows_by_kind[kind].append(([atom, *parents], parameters))
    return tuple(
        Sites(
            kind,
            checked_indices([row[0] for row in rows], atom_count, "a site's parent"),
            np.array([row[1] for row in rows]),
        )
        for kind, rows in rows_by_kind.items()
    )


def _rows(site: Any) -> Iterator[tuple[SiteKind, list[int], list[float]]]:
    """Yield the kind, parents and parameters of each row of `Sites` that an OpenMM site becomes."""
    kind = type(site).__name__
    parents = [site.getParticle(number) for number in range(site.getNumParticles())]
    if kind.endswith("ParticleAverageSite"):
        weights = [site.getWeight(number) for number in range(len(parents))]
        if not abs(sum(weights) - 1) < 1e-5:
            raise UnsupportedFeature(f"a {kind} whose weights do not add up to 1")
        for parent, weight in zip(parents[1:], weights[1:], strict=True):
            yield "linear", [parents[0], parent], [weight]
    elif kind == "OutOfPlaneSite":
        yield "3out", parents, [site.getWeight12(), site.getWeight13(), strip_unit(site.getWeightCross())]
    elif kind == "LocalCoordinatesSite" and len(parents) <= _MAX_PARENTS:
        padding = _MAX_PARENTS - len(parents)
        axes = (site.getOriginWeights(), site.getXWeights(), site.getYWeights())
        weights = [weight for axis in axes for weight in (*axis[1:], *[0.0] * padding)]
        yield "local", parents + parents[:1] * padding, [*strip_unit(site.getLocalPosition()), *weights]
    else:
        raise UnsupportedFeature(f"a {kind} with {len(parents)} parents")
