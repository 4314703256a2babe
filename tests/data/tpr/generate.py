"""Make the TPR files of this folder: `python generate.py 2019=path/to/gmx 2022-double=gmx_d ...`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
BOX = ((4.0, 0.0, 0.0), (0.5, 4.5, 0.0), (1.0, -0.5, 5.0))
GROUPS = {"First": range(6), "Second": range(6, 12), "WaterA": range(12, 15), "WaterB": range(15, 18)}


def position(atom):
    """On a helix, so that no atoms overlap or lie in line."""
    x, y = ((0.0, 0.0), (0.13, 0.02), (0.16, 0.15), (0.01, 0.17))[atom % 4]
    return round(1.0 + x + 0.01 * atom, 3), round(1.5 + y, 3), round(0.5 + 0.07 * atom, 3)


BASE = "dt = 0.004; nsteps = 10; verlet-buffer-tolerance = -1; rlist = 1.3; rcoulomb = 1.1; rvdw = 1.1; ld-seed = 1"
PME = "coulombtype = PME; fourier-nx = 20; fourier-ny = 24; fourier-nz = 28"
THERMOSTAT = "tcoupl = v-rescale; tc-grps = System; tau-t = 1; ref-t = 300"
PLAIN = f"""{PME}; pme-order = 5; ewald-rtol = 2e-5; epsilon-r = 2; rcoulomb = 1.2; DispCorr = EnerPres
    vdw-modifier = force-switch; rvdw-switch = 0.9; refcoord-scaling = com
    tcoupl = v-rescale; tc-grps = First NotFirst; tau-t = 1 2; ref-t = 280 310
    freezegrps = Second WaterB; freezedim = Y N Y N Y N
    annealing = no single; annealing-npoints = 0 3; annealing-time = 0 1 2; annealing-temp = 310 320 330"""


def pull(*kinds):
    text = f"pull = yes; pull-ngroups = 2; pull-ncoords = {len(kinds)}"
    text += "; pull-group1-name = WaterA; pull-group2-name = WaterB; pull-group2-weights = 1 2 3"
    for n, kind in enumerate(kinds, 1):
        text += f"; pull-coord{n}-type = {kind}; pull-coord{n}-groups = 1 2"
        text += f"; pull-coord{n}-potential-provider = awh" if kind != "umbrella" else f"; pull-coord{n}-k = 100"
    return text


def awh_dimension(name, coordinate):
    options = {"coord-index": coordinate, "start": 0.1, "end": 1, "force-constant": 1000, "diffusion": 1e-4}
    return "; ".join(f"{name}-{key} = {value}" for key, value in options.items())


AWH = f"""{THERMOSTAT}; {pull("umbrella", *["external-potential"] * 3)}
    awh = yes; awh-seed = 1; awh-nbias = 2; awh1-ndim = 2; awh2-ndim = 1; awh1-error-init = 5; awh2-error-init = 5
    {awh_dimension("awh1-dim1", 2)}; {awh_dimension("awh1-dim2", 3)}; {awh_dimension("awh2-dim1", 4)}"""
ROTATION = "rotation = yes; rot-group0 = First; rot-type0 = iso; rot-vec0 = 0 0 1; rot-rate0 = 10; rot-k0 = 500"
FIELD = "electric-field-y = 0.5 0 0 0"
SWAP = """swapcoords = Z; split-group0 = First; split-group1 = Second; solvent-group = WaterA
    iontypes = 1; iontype0-name = WaterB; iontype0-in-A = -1; iontype0-in-B = -1"""
HARMLESS = f"""{THERMOSTAT}; {SWAP}; IMD-group = First; energygrps = First Second; electric-field-x = 0 1 2 3"""
ACCELERATION = "acc-grps = First; accelerate = 0.1 0 0"
EXPANDED = f"""{THERMOSTAT}; integrator = md-vv; free-energy = expanded; init-lambda-state = 1; nstexpanded = 100
    fep-lambdas = 0 0.5 1; lmc-stats = wang-landau; lmc-move = metropolis; lmc-seed = 1
    simulated-tempering = yes; sim-temp-low = 300; sim-temp-high = 350; temperature-lambdas = 0 0.5 1"""
TEMPERING = f"""{THERMOSTAT}; integrator = md-vv; init-lambda-state = 1; nstexpanded = 300; lmc-move = metropolis
    lmc-seed = 1; simulated-tempering = yes; sim-temp-low = 300; sim-temp-high = 350; temperature-lambdas = 0 0.5 1"""
ORIENTATION = "orire = yes; orire-fitgrp = First; disre = simple"

# Name: the symbols defined for topol.top, and the options that replace or add to BASE.
EVERY_RELEASE = {
    "plain": ("FORMS RESTRAINTS SITES", PLAIN),
    "crowded": (
        "UNSUPPORTED SITES ONE_CHAIN",
        f"{AWH}; {ROTATION}; {FIELD}; {HARMLESS}; {ACCELERATION}; {ORIENTATION}",
    ),
    "expanded": ("", EXPANDED),
}
ONE_RELEASE = {
    "2019": {
        "group-scheme": (
            "",
            """cutoff-scheme = group; rlist = 1.1; coulombtype = user; vdwtype = user; energygrps = First Second
            energygrp-excl = First First; energygrp-table = First Second""",
        ),
        # older.py finds its way by the odd numbers.
        "landmarks": (
            "FORMS RESTRAINTS SITES",
            f"""{PLAIN}; {pull("umbrella")}; {FIELD}; {SWAP}; pull-coord1-kB = 1234.5; pull-nstfout = 77777
            table-extension = 1.375; wall-ewald-zfac = 3.375""",
        ),
        "buckingham": ("BUCKINGHAM", "cutoff-scheme = group; rlist = 1.1"),
        "qmmm": (
            "ONE_CHAIN",
            """cutoff-scheme = group; rlist = 1.1; QMMM = yes; QMMM-grps = First; QMmethod = RHF; QMbasis = STO-3G
            QMcharge = 0; QMmult = 1""",
        ),
    },
    "2022": {"mimic": ("ONE_CHAIN", "integrator = mimic; QMMM-grps = First")},
    "2026": {
        "cutoff": ("", "integrator = sd; tc-grps = System; tau-t = 1; ref-t = 290; coulomb-modifier = None"),
        "reaction-field": (
            "",
            """coulombtype = reaction-field; epsilon-r = 15; epsilon-rf = 0; DispCorr = AllEner
            vdw-modifier = potential-switch; rvdw-switch = 0.8; ewald-geometry = 3dc""",
        ),
        "restraints-no": ("RESTRAINTS", ""),
        "restraints-all": ("RESTRAINTS", "refcoord-scaling = all"),
        "restraints-centres": ("RESTRAINTS", "refcoord-scaling = com; comm-grps = First NotFirst"),
        "harmless": ("", f"{HARMLESS}; {ACCELERATION}"),
        "deform": ("", "deform = 0.01 0 0 0 0 0; deform-init-flow = yes"),
        "mts": ("", f"{PME}; mts = yes"),
        "pull": ("", pull("umbrella")),
        "awh": ("", AWH),
        "rotation": ("", ROTATION),
        "walls": ("", "pbc = xy; nwall = 2; wall-type = 12-6; wall-atomtype = C C"),
        "electric-field": ("", FIELD),
        "colvars": ("", f"{THERMOSTAT}; colvars-active = yes; colvars-configfile = colvars.dat; colvars-seed = 1"),
        "density": ("", "density-guided-simulation-active = yes; density-guided-simulation-group = First"),
        "cp2k": ("ONE_CHAIN", "qmmm-cp2k-active = yes; qmmm-cp2k-qmgroup = First"),
        "free-energy": ("", "free-energy = yes; init-lambda = 0.5"),
        "tempering": ("", TEMPERING),
        "lj-pme": ("", f"{PME}; vdwtype = PME"),
        "ewald": ("", "coulombtype = Ewald"),
        "fmm": ("", "coulombtype = FMM; fmm-backend = exafmm"),
        "p3m": ("", f"{PME}; coulombtype = P3M-AD"),
        "slab": ("", f"{PME}; ewald-geometry = 3dc"),
        "surface": ("", f"{PME}; epsilon-surface = 80"),
        "power": ("POWER", ""),
        "shell": ("SHELL", "nstcalcenergy = 1"),
    },
}
COLVARS = """colvar {
  name d
  distance {
    group1 { atomNumbers 1 }
    group2 { atomNumbers 7 }
  }
}
harmonic {
  colvars d
  centers 1
  forceConstant 10
}
"""


def gro(atoms, skewed):
    (xx, _, _), (yx, yy, _), (zx, zy, zz) = BOX
    box = f"{xx} {yy} {zz}" + f" 0 0 {yx} 0 {zx} {zy}" * skewed
    rows = [f"{1:5}{'X':5}{'X':>5}{n + 1:5}" + "".join(f"{x:8.3f}" for x in position(n)) for n in range(atoms)]
    return "\n".join(["Test", str(atoms), *rows, box, ""])


def grompp(gmx, release, name, symbols, options):
    year = int(release[:4])
    symbols = symbols.split() + ["SITE_2FD"] * (year >= 2020) + ["SITE_1"] * (year >= 2021)
    atoms = 18 + 9 * ("FORMS" in symbols) + 28 * ("SITES" in symbols) + 2 * ("SHELL" in symbols)
    entries = f"{BASE}; {options}".replace("\n", ";").split(";")
    mdp = dict(map(str.strip, entry.split("=")) for entry in entries if entry.strip())
    mdp["define"] = " ".join(f"-D{symbol}" for symbol in symbols)
    groups = {"System": range(atoms), "NotFirst": range(6, atoms), **GROUPS}

    # Some modules store the names of their files, so grompp runs among them and sees no absolute path.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(HERE / "topol.top", folder)
        (folder / "grompp.mdp").write_text("".join(f"{key} = {value}\n" for key, value in mdp.items()))
        (folder / "conf.gro").write_text(gro(atoms, skewed=name != "cp2k"))
        (folder / "colvars.dat").write_text(COLVARS)
        (folder / "index.ndx").write_text(
            "".join(f"[ {group} ]\n{' '.join(str(n + 1) for n in members)}\n" for group, members in groups.items())
        )
        command = [gmx, "grompp", "-r", "conf.gro", "-n", "index.ndx", "-maxwarn", "100"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            print(f"{name}-{release} failed:\n{result.stderr}", file=sys.stderr)
        else:
            shutil.copy(folder / "topol.tpr", HERE / f"{name}-{release}.tpr")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        release, gmx = argument.split("=")
        for name, (symbols, options) in (EVERY_RELEASE | ONE_RELEASE.get(release, {})).items():
            grompp(gmx, release, name, symbols, options)
