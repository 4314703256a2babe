"""Energies, pressures and forces from molecular dynamics trajectories. Only the names here are public."""

from importlib import import_module
from types import ModuleType

from mdflow.api import block_average, lazy, open, open_trajectory, run
from mdflow.model.errors import InputError

__all__ = ["InputError", "block_average", "kernels", "lazy", "open", "open_trajectory", "plot", "run"]


def __getattr__(name: str) -> ModuleType:
    """`kernels` and `plot` are imported on first use, since they bring NumPy and matplotlib."""
    if name not in ("kernels", "plot"):
        raise AttributeError(f"module 'mdflow' has no attribute {name!r}")
    return import_module(f"mdflow.{name}")
