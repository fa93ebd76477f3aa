"""Just-in-time compilation of kernels, and thread-based parallelism."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

# These shorten compilation: no kernel is called from C, or has array expressions for numba to fuse.
FAST_COMPILE_OPTIONS = {"no_cfunc_wrapper": True, "no_rewrites": True}


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that compiles with numba on first call, releases the GIL, and caches to disk if it can."""
    import numba

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        njit_options = {"nogil": True, "error_model": "numpy", **FAST_COMPILE_OPTIONS, **options}
        try:
            return numba.njit(cache=True, **njit_options)(function)
        except RuntimeError as error:
            if "no locator available" not in str(error):  # numba's message when no cache directory is writable
                raise
            return numba.njit(**njit_options)(function)

    return decorate


@cache
def get_cpu_count() -> int:
    """Return the number of CPUs available to this process, given its affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items` in a thread pool. Unlike numba's pool, it is safe in Dask workers and with OpenMP."""
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        return list(pool.map(function, items))
