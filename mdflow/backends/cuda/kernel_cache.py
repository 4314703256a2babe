"""Ways to carry on when CuPy's cache of compiled kernels cannot be used, as in a full or read-only home folder."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any


def prepare_cache_folder() -> None:
    """Create the cache's folder or, failing that, turn the cache off. CuPy cannot be imported without a folder."""
    try:
        Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser().mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # The second means that the user has no home folder.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.sep)


def ignore_cache_failures() -> None:
    """Make CuPy compile a kernel that it cannot read from its cache, and use one that it cannot save there.

    CuPy has no public option for this. If a later release renames its private cache, that is left as it is.
    """
    from cupy.cuda import compiler

    cache = getattr(compiler, "_kernel_cache_backend", None)
    if cache and not isinstance(cache, _TolerantCache):
        compiler._kernel_cache_backend = _TolerantCache(cache)


class _TolerantCache:
    """A wrapper of CuPy's cache that ignores the failures of the disk."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def load(self, *arguments: Any) -> bytes | None:
        with suppress(OSError):
            return self._cache.load(*arguments)
        return None

    def save(self, *arguments: Any) -> None:
        with suppress(OSError):
            self._cache.save(*arguments)
