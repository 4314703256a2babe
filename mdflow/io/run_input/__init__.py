"""Readers of a run's own settings, which a prmtop or a PSF does not record.

`amber` reads an mdin or an mdout with the help of `namelists`, and `namd` a configuration with the help of `tcl`.
"""

import re
from pathlib import Path

from mdflow.io.run_input.amber import MDOUT_START, AmberInput
from mdflow.io.run_input.namd import LOG_START, NamdInput
from mdflow.io.run_input.settings import RunInput
from mdflow.io.signatures import expect_format
from mdflow.io.topology.text import open_text
from mdflow.model.errors import InputError, error_context

_KIND = "an Amber mdin or mdout, or a NAMD configuration"
_MAX_CHARACTERS = 1 << 20
"""The length of the longest run input. Of an mdout, only so much is read, since its settings come first."""


def read_run_input(path: Path) -> RunInput:
    """Read an Amber mdin or mdout, or a NAMD configuration. They are told apart by their content."""
    with expect_format(path, _KIND), open_text(path, _KIND) as file:
        text = file.read(_MAX_CHARACTERS)
        if file.read(1) and not re.search(MDOUT_START, text) and not re.search(LOG_START, text):
            raise InputError(f"is too long for {_KIND}: it has more than {_MAX_CHARACTERS:,} characters")
    if re.search(LOG_START, text):
        raise InputError(f"{path}: is NAMD's log, and 'run_input' needs the configuration file that NAMD was given")
    if re.search(r"(?im)^[ \t]*[&$]cntrl\b", text):
        return AmberInput(path, text)
    if re.search(r"(?im)^[ \t]*(structure|parmfile|exclude|source)[ \t=]", text):
        with error_context(path):
            return NamdInput(path)
    with expect_format(path, _KIND):
        raise InputError(f"{path}: is not {_KIND}: it has neither a &cntrl namelist nor NAMD's keywords")
