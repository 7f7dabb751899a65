"""Independent pieces of work in processes of their own, where threads would wait for each other."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from stochcal.core.installed import can_fork
from stochcal.core.lifeline import end_with

_inherited: list[Callable[[int], Any]] = []


def in_parallel[T](function: Callable[[Any], T], items: Sequence[Any], cores: int) -> list[T]:
    """Workers are forked, so neither the function nor the items need be picklable."""
    if (cores := min(cores, len(items))) <= 1 or not can_fork():
        return [function(item) for item in items]
    work = (lambda index: function(items[index]),)
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _begin, work) as pool:
        return list(pool.map(_call, range(len(items))))


def _begin(work: Callable[[int], Any]) -> None:
    _inherited.append(work)
    end_with(os.getppid())


def _call(index: int) -> Any:
    return _inherited[-1](index)
