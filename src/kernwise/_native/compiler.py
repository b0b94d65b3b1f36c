"""How every loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache

from kernwise._runtime.progress import announce

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# numba watches only a loop's own file, though the helpers in others are compiled into it.
_VERSION = crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _Cache(FunctionCache):
    """numba's disk cache, which also clears itself if damaged and announces each compilation."""

    def _index_key(self, *key: Any) -> Any:
        return (*super()._index_key(*key), _VERSION)

    def load_overload(self, *key: Any) -> Any:
        try:
            found = super().load_overload(*key)
        except Exception:  # a damaged file can raise almost anything as it is unpickled
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            announce("kernwise is compiling a loop for this machine. That is done only once.")
        return found

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):  # such as a full disk, or a damaged file that cannot be replaced
            super().save_overload(*entry)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile on first call. The cache holds for one version of these loops."""
    loop: Any = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable folder for the cache
        loop._cache = _Cache(function)
    return loop


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper that is inlined into compiled loops, and that Python never calls."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, _nrt=False, **wrappers, **_OPTIONS)(function)
