"""Run the HOOMD-blue cases, and keep HOOMD's energies, forces and virial for each frame that it wrote."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import gsd.hoomd
import hoomd
import numpy as np
from hoomd import md

CUTOFF = 2.5
SITES = 6  # per edge of the starting lattice; each chain fills two neighbouring rows
CHAIN_LENGTH = 2 * SITES
PPPM_GRID = (48, 48, 48)
PPPM_ORDER = 7

LJ = {
    ("A", "A"): {"epsilon": 1.0, "sigma": 1.0},
    ("A", "B"): {"epsilon": 0.7, "sigma": 0.9},
    ("B", "B"): {"epsilon": 0.4, "sigma": 1.1},
}
BONDS = {"short": {"k": 250.0, "r0": 1.0}, "long": {"k": 180.0, "r0": 1.1}}
ANGLES = {"bend": {"k": 40.0, "t0": 1.9}}
DIHEDRALS = {"single": {"k": 2.0, "d": -1, "n": 1, "phi0": 0.7}, "triple": {"k": 1.5, "d": 1, "n": 3, "phi0": 0.0}}
BONDED_FORMS = {"bond": md.bond.Harmonic, "angle": md.angle.Harmonic, "dihedral": md.dihedral.Periodic}


@dataclass(frozen=True)
class Case:
    """A box of 216 beads. `bonded` holds each bonded term's parameters by type; without it the beads are free."""

    box: tuple[float, ...]
    bonded: dict = field(default_factory=dict)
    exclusions: tuple[str, ...] = ()
    mode: str = "none"
    charged: bool = False
    tail_correction: bool = False


CASES = {
    "charged": Case(
        box=(7.5, 7.75, 8.0, 0.0, 0.0, 0.0),
        bonded={"bond": BONDS, "angle": ANGLES, "dihedral": DIHEDRALS},
        exclusions=("bond", "angle"),
        charged=True,
    ),
    "tail": Case(box=(6.75, 7.0, 7.25, 0.0, 0.0, 0.0), tail_correction=True),
    "excluded": Case(
        box=(7.0, 7.25, 7.5, 0.25, -0.125, 0.375),
        bonded={
            "bond": BONDS,
            "angle": ANGLES,
            "dihedral": DIHEDRALS | {"flat": {"k": 0.8, "d": 1, "n": 0, "phi0": 1.2}},
        },
        exclusions=("bond", "dihedral"),
        mode="shift",
    ),
}


def lattice(case: Case) -> gsd.hoomd.Frame:
    """Beads on a jittered lattice, ordered so that each chain zigzags between two rows."""
    random = np.random.default_rng(11)
    sites = np.array(
        [
            (x, y + (x + side) % 2, z)
            for z, y, x, side in itertools.product(range(SITES), range(0, SITES, 2), range(SITES), range(2))
        ]
    )
    count = len(sites)
    fractions = (sites + 0.5 + random.uniform(-0.05, 0.05, sites.shape)) / SITES - 0.5

    frame = gsd.hoomd.Frame()
    frame.configuration.box = case.box
    frame.particles.N = count
    frame.particles.position = fractions @ hoomd.Box(*case.box).to_matrix().T
    frame.particles.types = ["A", "B"]
    frame.particles.typeid = (np.arange(count) % 3 == 2).astype(int)
    frame.particles.mass = 1.0 + 0.5 * frame.particles.typeid
    if case.charged:
        frame.particles.charge = np.where(frame.particles.typeid, -1.5, 0.75)
    for size, (term, parameters) in enumerate(case.bonded.items(), start=2):
        groups = getattr(frame, f"{term}s")
        groups.group = [
            range(first, first + size) for first in range(count) if first % CHAIN_LENGTH + size <= CHAIN_LENGTH
        ]
        groups.N = len(groups.group)
        groups.types = list(parameters)
        groups.typeid = np.arange(groups.N) % len(parameters)
    frame.validate()
    return frame


def simulation(case: Case, frame: gsd.hoomd.Frame) -> tuple[hoomd.Simulation, dict]:
    """A simulation that starts at `frame`, and its forces by name."""
    neighbours = md.nlist.Cell(buffer=0.3, exclusions=case.exclusions)
    lj = md.pair.LJ(neighbours, default_r_cut=CUTOFF, mode=case.mode, tail_correction=case.tail_correction)
    lj.params.update(LJ)
    forces = {"lj": lj}
    for term, parameters in case.bonded.items():
        forces[term] = BONDED_FORMS[term]()
        forces[term].params.update(parameters)
    if case.charged:
        forces["real"], forces["mesh"] = md.long_range.pppm.make_pppm_coulomb_forces(
            neighbours, resolution=PPPM_GRID, order=PPPM_ORDER, r_cut=CUTOFF
        )

    run = hoomd.Simulation(hoomd.device.CPU(), seed=3)
    run.create_state_from_snapshot(frame)
    thermostat = md.methods.Langevin(hoomd.filter.All(), kT=1.2, default_gamma=2.0)
    run.operations.integrator = md.Integrator(dt=0.004, methods=[thermostat], forces=list(forces.values()))
    run.always_compute_pressure = True
    return run, forces


def simulate(case: Case, path: Path) -> None:
    """Melt the lattice, then write three frames."""
    run, _ = simulation(case, lattice(case))
    run.run(600)
    writer = hoomd.write.GSD(hoomd.trigger.Periodic(100), str(path), mode="wb")
    run.operations.writers.append(writer)
    run.run(300)
    writer.flush()


def tensor(components: np.ndarray) -> np.ndarray:
    """The symmetric matrix of HOOMD's xx, xy, xz, yy, yz, zz."""
    return np.asarray(components)[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]


def evaluate(case: Case, frame: gsd.hoomd.Frame) -> dict:
    """HOOMD's results for a stored frame, whose positions are rounded to single precision."""
    run, forces = simulation(case, frame)
    run.run(0)
    lj = forces["lj"]
    result = {term: forces[term].energy if term in forces else 0.0 for term in BONDED_FORMS}
    result["lj_sr"] = lj.energies.sum()
    result["electrostatics"] = 0.0
    result["forces"] = sum(force.forces for force in forces.values())
    result["virial"] = sum(tensor(force.virials.sum(axis=0) + force.additional_virial) for force in forces.values())
    if case.charged:
        result["electrostatics"] = forces["real"].energy + forces["mesh"].energy
        result["kappa"] = forces["real"].params["A", "A"]["kappa"]
    if case.tail_correction:
        result["dispersion_correction"] = lj.additional_energy
        result["dispersion_virial"] = tensor(lj.additional_virial)
    return result


def workflow(case: Case, kappa: float | None) -> str:
    """The mdflow workflow with HOOMD's settings."""
    lines = [
        'topology = "traj.gsd"',
        'trajectory = "traj.gsd"',
        "",
        "[nonbonded]",
        f'method = "{"pme" if case.charged else "cutoff"}"',
        f"cutoff = {CUTOFF}",
        f'lj_modifier = "{"potential-shift" if case.mode == "shift" else "none"}"',
        f"dispersion_correction = {str(case.tail_correction).lower()}",
        f"exclusions = {list(case.exclusions)}".replace("'", '"'),
    ]
    if case.charged:
        lines += [
            'coulomb_modifier = "none"',
            f"ewald_alpha = {kappa}",
            f"pme_grid = {list(PPPM_GRID)}",
            f"pme_order = {PPPM_ORDER}",
        ]
    lines += ["", "[parameters]"]
    for term, types in (case.bonded | {"lj": {" ".join(pair): values for pair, values in LJ.items()}}).items():
        for name, values in types.items():
            assignments = ", ".join(f"{key} = {value}" for key, value in values.items())
            lines.append(f'{term}."{name}" = {{ {assignments} }}')
    return "\n".join([*lines, "", "[energy]", "[virial]", "[forces]", ""])


def make(case: Case, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    simulate(case, folder / "traj.gsd")
    with gsd.hoomd.open(folder / "traj.gsd") as frames:
        results = [evaluate(case, frame) for frame in frames]
    (folder / "workflow.toml").write_text(workflow(case, results[0].get("kappa")))
    np.savez_compressed(folder / "expected.npz", **{key: [result[key] for result in results] for key in results[0]})


if __name__ == "__main__":
    for name, case in CASES.items():
        make(case, Path(__file__).parent / name)
