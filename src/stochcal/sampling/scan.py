"""Where a narrow mode may hide, for a density that comes with no runs to start from.

Near such a mode the density is still low, but far above the plane through its neighbours.
"""

import time

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from stochcal.core.arrays import Floats
from stochcal.sampling.population import LogDensity

_MOST_POINTS, _BATCH = 2**18, 2**10
# Beyond this, no affordable scan comes near a narrow mode.
_MOST_DIMENSIONS = 12
_FOUND = 8


def outliers(
    posterior: LogDensity, dimension: int, seconds: float, rng: np.random.Generator
) -> Floats:
    """The points that stand highest above their neighbours, in a Sobol' scan of the prior."""
    from scipy.stats import qmc

    if dimension > _MOST_DIMENSIONS:
        return np.empty((0, dimension))
    sequence, end = qmc.Sobol(dimension, rng=rng), time.monotonic() + seconds
    batches: list[Floats] = []
    while not batches or (len(batches) * _BATCH < _MOST_POINTS and time.monotonic() < end):
        points = special.ndtri(sequence.random(_BATCH).clip(1e-9, 1 - 1e-9))
        batches.append(np.column_stack([points, posterior(points)]))
    scan = np.vstack(batches)
    scan, count = scan[np.isfinite(scan[:, -1])], 2 * dimension + 6
    if len(scan) <= count:
        return np.empty((0, dimension))
    tree = KDTree(scan[:, :-1])
    parts = np.array_split(scan, len(batches) // 16 + 1)
    nearest = (tree.query(part[:, :-1], count + 1, eps=1)[1][:, 1:] for part in parts)
    heights = [
        _above(scan[rows] - part[:, None]) for part, rows in zip(parts, nearest, strict=True)
    ]
    return scan[np.argsort(-np.hstack(heights))[:_FOUND], :-1]


def _above(offsets: Floats) -> Floats:
    """Each point's t statistic. `offsets` are points × neighbours × (coordinates, then height)."""
    design, heights = offsets.copy(), offsets[..., -1:]
    design[..., -1] = 1
    inverse = np.linalg.inv(design.mT @ design + 1e-12 * np.eye(design.shape[2]))
    plane = inverse @ (design.mT @ heights)
    variance = np.mean((heights - design @ plane)[..., 0] ** 2, axis=1) * (1 + inverse[:, -1, -1])
    return -plane[:, -1, 0] / np.sqrt(variance + 1e-300)
