"""Array types shared by the library, and their batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def in_batches(rows: np.ndarray, values_each: int, most: int) -> list[np.ndarray]:
    """Even batches, none empty, of about `most` values where a row calls for so many."""
    return np.array_split(rows, min(-(-len(rows) * values_each // most), len(rows)))
