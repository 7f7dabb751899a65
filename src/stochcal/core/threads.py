"""Sums over threads are rounded differently, and a sampler turns that into other draws."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (a library that is not yet loaded cannot be limited)
from threadpoolctl import threadpool_limits

# Once glibc has freed a block, it keeps smaller ones for reuse. Fresh pages for every temporary
# array would take as long as the arithmetic.
np.empty(30_000_000, np.byte)


def one_thread() -> Any:
    """A context in which BLAS runs on one thread."""
    return threadpool_limits(1)


def in_threads[T](function: Callable[[Any], T], items: Iterable[Any], threads: int) -> list[T]:
    """Each item is computed alone, so the number of threads changes no result."""
    with ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(function, items))
