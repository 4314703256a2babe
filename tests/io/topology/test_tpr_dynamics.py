"""How the TPR reader describes a run's dynamics.

An unmodelled step is one at which GROMACS's pressure differs from the one that mdflow computes.
"""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest

from mdflow.io.topology import tpr
from mdflow.io.topology.tpr.convert import to_system
from mdflow.io.topology.tpr.inputrec import ConstraintSolver, PeriodicOption
from mdflow.model.system import UnmodelledStep
from tests.helpers.support import DATA
from tests.io.topology.test_tpr import RELEASES, load

# Runs without coupling, by their constraints.
FREE, PAIRS, BOTH = "unconstrained", "all-bonds", "h-bonds"
SETTLE = "settle"


@cache
def parsed(case):
    """Return the topology and the run parameters of a short run."""
    if case == SETTLE:
        topology, inputrec = parsed(BOTH)
        alcohol, water = topology.types
        return replace(topology, types=(replace(alcohol, interactions={}), water)), inputrec
    with mock.patch.object(tpr, "to_system", lambda *parts: parts):
        return tpr.read_tpr(DATA / "gromacs" / "dynamics" / case / "topol.tpr")


def dynamics(topology, inputrec):
    return to_system(topology, inputrec).dynamics


def changed(case, **options):
    topology, inputrec = parsed(case)
    return dynamics(topology, replace(inputrec, **options))


def unmodelled_steps_of(found):
    """Return the unmodelled steps among the first ten."""
    return [
        step for step in range(10) if any(step % entry.interval in entry.phases for entry in found.unmodelled_steps)
    ]


def features(found):
    return [entry.feature for entry in found.unmodelled_steps]


@pytest.mark.parametrize("case", [FREE, PAIRS, BOTH, "triangles", "sites", "velocity-verlet", "frozen"])
def test_a_plain_run(case):
    found = changed(case)
    assert found.scheme == ("velocity-verlet" if case == "velocity-verlet" else "leap-frog")
    assert (found.unmodelled_steps, found.temperatures) == ((), ())


@pytest.mark.parametrize(
    ("case", "thermostat", "barostat", "phases"),
    [("rescaling", "v-rescale", "c-rescale", (1,)), ("extended", "nose-hoover", "parrinello-rahman", (1, 2))],
)
def test_a_coupled_run(case, thermostat, barostat, phases):
    found = changed(case)
    assert found.temperatures == (300,)
    assert found.unmodelled_steps == (
        UnmodelledStep(f"tcoupl = {thermostat} (nsttcouple = 10)", 10, (1,)),
        UnmodelledStep(f"pcoupl = {barostat} (nstpcouple = 5)", 5, phases),
    )


@pytest.mark.parametrize("release", RELEASES)
def test_every_release(release):
    interval = 10 if release < "2023" else 50
    plain, crowded = (load(f"{name}-{release}").dynamics for name in ("plain", "crowded"))
    assert plain.temperatures == ()  # one of its groups is annealed
    assert plain.unmodelled_steps == (
        UnmodelledStep("freezegrps with constraints"),
        UnmodelledStep(f"tcoupl = v-rescale (nsttcouple = {interval})", interval, (1,)),
        UnmodelledStep("comm-mode = linear (nstcomm = 100)", 100, (1,)),
    )
    assert crowded.unmodelled_steps[:2] == (UnmodelledStep("acc-grps"), UnmodelledStep("swapcoords"))
    assert load(f"expanded-{release}").dynamics.scheme == "velocity-verlet"


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("mts-2026", "mts"),
        ("deform-2026", "deform"),
        ("cutoff-2026", "integrator = sd"),
        ("mimic-2022", "integrator = mimic"),
    ],
)
def test_what_shows_on_every_step(name, feature):
    assert load(name).dynamics.unmodelled_steps == (UnmodelledStep(feature),)


def test_cosine_acceleration():
    assert changed(FREE, cos_acceleration=True).unmodelled_steps == (UnmodelledStep("cos-acceleration"),)


@pytest.mark.parametrize(
    ("integrator", "scheme"),
    [("bd", "leap-frog"), ("md-vv-avek", "velocity-verlet"), ("steep", None), ("nm", None), ("tpi", None)],
)
def test_other_integrators(integrator, scheme):
    found = changed(FREE, integrator=integrator)
    assert (found.scheme, found.unmodelled_steps) == (scheme, (UnmodelledStep(f"integrator = {integrator}"),))


def test_temperatures_need_a_thermostat_or_friction():
    assert load("cutoff-2026").dynamics.temperatures == (290,)
    assert changed("rescaling", tcoupl=PeriodicOption("no", -1)).temperatures == ()
    assert changed("rescaling", tcoupl=PeriodicOption("no", -1), integrator="bd").temperatures == (300,)


@pytest.mark.parametrize(
    ("case", "integrator", "method", "interval", "expected"),
    [
        (FREE, "md", "berendsen", 5, [1, 6]),
        (FREE, "md", "nose-hoover", 1, [*range(10)]),
        (FREE, "md-vv", "v-rescale", 5, []),
        (FREE, "md-vv", "andersen", 1, []),
        (SETTLE, "md-vv", "v-rescale", 5, [0, 5]),
        (PAIRS, "md-vv", "nose-hoover", 5, [0, 5]),
        (BOTH, "md-vv", "andersen-massive", 5, [*range(10)]),
    ],
)
def test_thermostats(case, integrator, method, interval, expected):
    assert (
        unmodelled_steps_of(changed(case, integrator=integrator, tcoupl=PeriodicOption(method, interval))) == expected
    )


@pytest.mark.parametrize(
    ("case", "integrator", "method", "expected"),
    [
        (SETTLE, "md", "berendsen", []),
        (PAIRS, "md", "berendsen", [1, 8]),
        (FREE, "md", "c-rescale", [1, 8]),
        (SETTLE, "md", "parrinello-rahman", [1, 8]),
        (FREE, "md-vv", "mttk", []),
        (PAIRS, "md-vv", "mttk", [*range(10)]),
        (SETTLE, "md-vv", "c-rescale", []),
        (PAIRS, "md-vv", "c-rescale", [1, 8]),
        (PAIRS, "md-vv", "parrinello-rahman", [2, 9]),
    ],
)
def test_barostats(case, integrator, method, expected):
    assert unmodelled_steps_of(changed(case, integrator=integrator, pcoupl=PeriodicOption(method, 7))) == expected


@pytest.mark.parametrize(
    ("case", "integrator", "method", "expected"),
    [
        (FREE, "md", "linear", []),
        (FREE, "md", "linear-acceleration-correction", []),
        (FREE, "md", "angular", [1, 7]),
        ("frozen", "md", "linear", [1, 7]),
        ("frozen", "md-vv", "linear", [0, 6]),
        ("frozen", "md", "linear-acceleration-correction", [*range(10)]),
    ],
)
def test_motion_removal(case, integrator, method, expected):
    assert unmodelled_steps_of(changed(case, integrator=integrator, comm_mode=PeriodicOption(method, 6))) == expected


def test_what_else_leaves_motion_to_remove():
    assert features(load("restraints-no-2026").dynamics) == ["comm-mode = linear (nstcomm = 100)"]
    removal = PeriodicOption("linear", 6)
    assert unmodelled_steps_of(
        changed(FREE, integrator="md-vv", tcoupl=PeriodicOption("andersen-massive", 1), comm_mode=removal)
    ) == [0, 6]
    topology, inputrec = parsed(FREE)
    two_groups = replace(topology, motion_removal_groups=np.arange(topology.atoms) // 30)
    assert unmodelled_steps_of(dynamics(two_groups, replace(inputrec, comm_mode=removal))) == [1, 7]


def test_frozen_atoms_in_constraints():
    assert features(changed("frozen-bonds")) == ["freezegrps with constraints"]
    groups = parsed("frozen-bonds")[1].groups
    wholly = replace(groups, freezedim=groups.freezedim.any(axis=1, keepdims=True).repeat(3, axis=1))
    assert features(changed("frozen-bonds", groups=wholly)) == ["freezegrps with constraints"]


@pytest.mark.parametrize(
    ("case", "solver", "words"),
    [
        (PAIRS, ConstraintSolver(False, 1e-4, 4, 1), "lincs-order = 4 and lincs-iter = 1"),
        ("triangles", ConstraintSolver(False, 1e-4, 12, 2), "lincs-iter = 2"),
        (BOTH, ConstraintSolver(False, 1e-4, 4, 1), None),
        (BOTH, ConstraintSolver(True, 1e-4, 4, 1), "shake-tol = 0.0001"),
        (PAIRS, ConstraintSolver(True, 1e-6, 4, 1), None),
        (SETTLE, ConstraintSolver(True, 1e-4, 4, 1), None),
    ],
)
def test_a_solver_that_has_not_converged(case, solver, words):
    assert parsed(case)[1].solver == ConstraintSolver(False, pytest.approx(1e-4), 64, 8)
    assert [words in feature for feature in features(changed(case, solver=solver))] == ([True] if words else [])


def test_simulated_tempering_is_unmodelled_where_it_may_scale_the_velocities():
    system = load("tempering-2026")
    assert (system.unsupported, system.dynamics.temperatures) == ((), ())
    assert system.dynamics.unmodelled_steps[0] == UnmodelledStep("simulated-tempering (nstexpanded = 300)", 300, (0,))


@pytest.mark.parametrize("release", RELEASES)
def test_simulated_tempering_is_read_in_every_release(release):
    assert features(load(f"expanded-{release}").dynamics)[0] == "simulated-tempering (nstexpanded = 100)"


@pytest.mark.parametrize("integrator", ["steep", "cg", "l-bfgs", "nm"])
def test_a_minimiser_has_no_temperature_despite_its_ref_t(integrator):
    found = changed("rescaling", integrator=integrator)
    assert (found.temperatures, found.no_fixed_temperature) == ((), f"integrator = {integrator}")
