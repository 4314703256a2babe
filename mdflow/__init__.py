"""Energies, pressures and forces from molecular dynamics trajectories. Only the names here are public."""

from importlib import import_module
from types import ModuleType

from mdflow.api import lazy, open, open_trajectory, run
from mdflow.model.errors import InputError

__all__ = ["InputError", "kernels", "lazy", "open", "open_trajectory", "run"]


def __getattr__(name: str) -> ModuleType:
    """`kernels` is imported on first use, since it brings NumPy."""
    if name != "kernels":
        raise AttributeError(f"module 'mdflow' has no attribute {name!r}")
    return import_module("mdflow.kernels")
