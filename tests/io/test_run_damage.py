"""A damaged run input or log is read or refused, and never ends in another exception."""

import random
from contextlib import suppress

import pytest

from mdflow import InputError
from mdflow.io.run_input import read_run_input
from mdflow.results.compare.mdout import read_mdout
from mdflow.results.compare.namd_log import read_namd_log
from tests.helpers.runs import NAMD_TITLES
from tests.helpers.support import DATA

LOG = f"Info: TIMESTEP 2\nInfo: DCD FREQUENCY 5\nETITLE: TS {NAMD_TITLES}\n" + 3 * f"ENERGY: 5{' 1.5' * 14}\n"
PIECES = *"{}[]\"'$\\;#!/&=*-\n\0", "${}", "1e999", "nan", "9" * 30, "if ", "eval ", "source ", "set ", ""
QUESTIONS = "topology_format method periodic cutoff lj_switch dispersion_correction epsilon_r pme_order constraints"


def ask_everything(path):
    run = read_run_input(path)
    questions = [getattr(run, name) for name in (*QUESTIONS.split(), "temperature", "parameter_files")]
    for ask in (*questions, lambda: list(run.unsupported()), lambda: run.ewald_rtol(1), lambda: run.pme_points(0, 3)):
        with suppress(InputError):
            ask()


@pytest.mark.parametrize(
    ("read", "sample"),
    [
        (ask_everything, "mdout/ewald.in"),
        (ask_everything, "charmm/production.inp"),
        (read_mdout, "mdout/steps.out"),
        (read_namd_log, None),
    ],
)
def test_damage_is_read_or_refused(read, sample, tmp_path, trials=150):
    original, path, rng = (DATA / sample).read_text() if sample else LOG, tmp_path / "damaged", random.Random(1)
    refusals = 0
    for _ in range(trials):
        text = original
        for _ in range(rng.randint(1, 1 + len(text) // 100)):
            start = rng.randrange(len(text))
            text = text[:start] + rng.choice(PIECES) + text[start + rng.randrange(4) :]
        path.write_text(text)
        try:
            read(path)
        except InputError:
            refusals += 1
    assert 0 < refusals < trials
