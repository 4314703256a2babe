"""Energies, virials and forces from molecular dynamics trajectories. Only the names here are public."""

from mdflow.api import open, run
from mdflow.model.errors import InputError

__all__ = ["InputError", "open", "run"]
