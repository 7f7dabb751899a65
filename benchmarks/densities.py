"""Awkward log densities that integrate to 1. They need only NumPy, so that peers can call them too.

Each comes with its dimension, a region, and that region's exact probability.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Density(NamedTuple):
    log: Callable[[np.ndarray], np.ndarray]
    dimension: int
    region: Callable[[np.ndarray], np.ndarray]
    probability: float


def normal(z: np.ndarray, centre: object = 0, sd: object = 1) -> np.ndarray:
    return -(((z - centre) / sd) ** 2 / 2 + np.log(sd * np.sqrt(2 * np.pi))).sum(axis=-1)


def _two(share: float, first: tuple, second: tuple) -> Callable[[np.ndarray], np.ndarray]:
    return lambda z: np.logaddexp(
        np.log(share) + normal(z, *first), np.log1p(-share) + normal(z, *second)
    )


def _beyond(sds: float) -> float:
    return math.erfc(sds / math.sqrt(2)) / 2


def _ridge(z: np.ndarray) -> np.ndarray:
    return normal(z[:, :1]) + normal(z[:, 1:], z[:, :1] ** 2 / 2, 0.02)


def _funnel(z: np.ndarray) -> np.ndarray:
    return normal(z[:, :1]) + normal(z[:, 1:], 0, np.exp(0.7 * z[:, :1] - 2))


def _skewed(z: np.ndarray) -> np.ndarray:
    """Each coordinate is a half normal on either side, with sds 0.1 and 0.5."""
    return -((z / np.where(z < 0, 0.1, 0.5)) ** 2 / 2 + np.log(0.3 * np.sqrt(2 * np.pi))).sum(
        axis=1
    )


DENSITIES = {
    "ridge": Density(_ridge, 3, lambda z: z[:, 0] > 1.5, _beyond(1.5)),
    "funnel": Density(_funnel, 6, lambda z: z[:, 0] < -1.5, _beyond(1.5)),
    "arm": Density(
        _two(0.04, (0, np.r_[0.8, np.full(7, 0.08)]), (0, 0.1)),
        8,
        lambda z: np.abs(z[:, 0]) > 0.5,
        0.08 * _beyond(0.5 / 0.8),
    ),
    "two modes": Density(_two(0.25, (1, 0.05), (-1, 0.1)), 4, lambda z: z[:, 0] > 0, 0.25),
    "skewed": Density(_skewed, 16, lambda z: z[:, 0] < 0, 1 / 6),
    "needle": Density(_two(0.5, (1, 0.03), (-1, 0.3)), 6, lambda z: z[:, 0] > 0.5, 0.5),
}
