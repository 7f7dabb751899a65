"""Call a function in the process that started this peer, through a pair of named pipes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


@contextmanager
def parents_function() -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    with Path("questions").open("w") as questions, Path("answers").open() as answers:

        def call(numbers: np.ndarray) -> np.ndarray:
            print(*np.ravel(numbers).tolist(), file=questions, flush=True)
            return np.array(answers.readline().split(), float)

        yield call
