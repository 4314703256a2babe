"""The decorators of all Numba code."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Reordering lets LLVM vectorise sums. Infinities and NaN keep their meaning, and division stays exact.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is compiled once and kept on disk."""
    # Numba notices a change only in a kernel's own file, not in those of the functions that it calls.
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:8]}"
    return numba.njit(cache=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It cannot allocate, which spares its arrays the reference counting."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
