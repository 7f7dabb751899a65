"""Where a narrow mode may hide, for a density that comes with no runs to start from.

Near such a mode the density is still low, but far above the plane through its neighbours.
"""

import time

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from stochcal.core.arrays import Floats
from stochcal.sampling.population import LogDensity

_PER_AXIS, _MOST_POINTS, _BATCH = 8, 2**18, 2**10
_LONGEST_SECONDS = 180
# Beyond this, no affordable scan comes near a narrow mode.
_MOST_DIMENSIONS = 12
_FOUND = 8
# In nats.
_SLIGHT = 0.3


def outliers(
    posterior: LogDensity, dimension: int, known: Floats, rng: np.random.Generator
) -> Floats:
    """The points that stand highest above their neighbours, in a Sobol' scan of the prior.

    Only the leading `dimension` coordinates are scanned. The rest are those of a `known` point.
    """

    def completed(points: Floats) -> Floats:
        return np.hstack([points, np.tile(known[dimension:], (len(points), 1))])

    if dimension > _MOST_DIMENSIONS:
        return known[None][:0]
    return completed(_outliers(lambda points: posterior(completed(points)), dimension, rng))


def _outliers(posterior: LogDensity, dimension: int, rng: np.random.Generator) -> Floats:
    from scipy.stats import qmc

    sequence, end = qmc.Sobol(dimension, rng=rng), time.monotonic() + _LONGEST_SECONDS
    batches: list[Floats] = []
    while (
        len(batches) * _BATCH < min(_PER_AXIS**dimension, _MOST_POINTS) and time.monotonic() < end
    ):
        points = special.ndtri(sequence.random(_BATCH).clip(1e-9, 1 - 1e-9))
        batches.append(np.column_stack([points, posterior(points)]))
    scan = np.vstack(batches)
    scan, count = scan[np.isfinite(scan[:, -1])], 2 * dimension + 6
    if len(scan) <= count:
        return np.empty((0, dimension))
    tree = KDTree(scan[:, :-1])
    parts = np.array_split(scan, len(batches) // 16 + 1)
    nearest = [tree.query(part[:, :-1], count + 1, eps=1)[1][:, 1:] for part in parts]
    rises, errors = np.hstack(
        [_above(scan[rows] - part[:, None]) for part, rows in zip(parts, nearest, strict=True)]
    )
    # A median, since a second point in the same mode must not hide the first.
    usual = np.hstack([np.median(np.abs(rises[rows]), axis=1) for rows in nearest]) + _SLIGHT
    return scan[np.argsort(-rises / errors / usual)[:_FOUND], :-1]


def _above(offsets: Floats) -> Floats:
    """Each point's rise above its neighbours' plane, and that rise's relative error.

    `offsets` are points × neighbours × (coordinates, then height).
    """
    design, heights = offsets.copy(), offsets[..., -1:]
    design[..., -1] = 1
    inverse = np.linalg.inv(design.mT @ design + 1e-12 * np.eye(design.shape[2]))
    plane = inverse @ (design.mT @ heights)
    return np.array([-plane[:, -1, 0], np.sqrt(1 + np.abs(inverse[:, -1, -1]))])
