"""OpenMM's virtual sites. Its weights apply to positions, and mdflow's to the vectors from the first parent."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import indices
from mdflow.io.topology.openmm.records import Unrecognised, bare
from mdflow.model.arrays import Ints
from mdflow.model.system import SiteKind, Sites

_MAX_PARENTS = 4


def site_anchors(system: Any) -> Ints:
    """(site, 2): each with its first parent, whatever its kind."""
    sites = filter(system.isVirtualSite, range(system.getNumParticles()))
    pairs = [(atom, system.getVirtualSite(atom).getParticle(0)) for atom in sites]
    return indices(np.reshape(pairs, (-1, 2)), system.getNumParticles(), "a site's parent")


def virtual_sites(system: Any) -> tuple[Sites, ...]:
    count, found = system.getNumParticles(), defaultdict[SiteKind, list[Any]](list)
    for atom in filter(system.isVirtualSite, range(count)):
        for kind, parents, parameters in _rows(system.getVirtualSite(atom)):
            found[kind].append(([atom, *parents], parameters))
    return tuple(
        Sites(kind, indices([row[0] for row in rows], count, "a site's parent"), np.array([row[1] for row in rows]))
        for kind, rows in found.items()
    )


def _rows(site: Any) -> Iterator[tuple[SiteKind, list[int], list[float]]]:
    kind, parents = type(site).__name__, [site.getParticle(number) for number in range(site.getNumParticles())]
    if kind.endswith("ParticleAverageSite"):
        weights = [site.getWeight(number) for number in range(len(parents))]
        if not abs(sum(weights) - 1) < 1e-5:
            raise Unrecognised(f"a {kind} whose weights do not add up to 1")
        for parent, weight in zip(parents[1:], weights[1:], strict=True):
            yield "linear", [parents[0], parent], [weight]
    elif kind == "OutOfPlaneSite":
        yield "3out", parents, [site.getWeight12(), site.getWeight13(), bare(site.getWeightCross())]
    elif kind == "LocalCoordinatesSite" and len(parents) <= _MAX_PARENTS:
        spare, axes = _MAX_PARENTS - len(parents), (site.getOriginWeights(), site.getXWeights(), site.getYWeights())
        weights = [weight for axis in axes for weight in (*axis[1:], *[0.0] * spare)]
        yield "local", parents + parents[:1] * spare, [*bare(site.getLocalPosition()), *weights]
    else:
        raise Unrecognised(f"a {kind} with {len(parents)} parents")
