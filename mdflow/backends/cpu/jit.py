"""The decorators that compile all of the package's Numba code.

They use private parts of Numba, which tests/backends/test_numba_internals.py checks.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba

# Reordering lets LLVM vectorise sums. Infinities and NaN keep their meaning, and division stays exact.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_OPTIONS |= {"no_cfunc_wrapper": True}  # Nothing calls through a C pointer, and wrappers take time to compile.
_FILES = sorted(path for folder in Path(__file__).parents[:2] for path in folder.glob("*.py"))
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. The machine code is cached on disk, where that is possible."""
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written, as in some containers.
        return numba.njit(**_OPTIONS)(function)
    files = dispatcher._cache._cache_file
    # Numba notices a change only in a kernel's own file, not in those of the functions that it calls.
    files._source_stamp = _SOURCES.digest()
    # Numba numbers a kernel's variants as they come, so processes that compile at once can mix up their files for good.
    files._data_name = lambda number: f"{function.__name__}.{uuid.uuid4().hex}.nbc"
    dispatcher._cache._guard_against_spurious_io_errors = lambda: _ignoring_cache_failures(files)
    return dispatcher


@contextmanager
def _ignoring_cache_failures(files: Any) -> Iterator[None]:
    """Carry on if a kernel's cache cannot be read or written, as in a full home folder. Numba then compiles anew."""
    try:
        yield
    except OSError:
        pass
    except Exception:  # Unpickling a damaged file raises many kinds. An empty index lets Numba save the kernel again.
        with suppress(OSError):
            files.flush()


def allocator(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that may allocate arrays."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, inlined. It cannot allocate, which spares it reference counting."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
