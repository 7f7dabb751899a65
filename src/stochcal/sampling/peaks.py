"""Climb to the peaks of a log density, and measure their shapes, by finite differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from stochcal.core.arrays import Floats
from stochcal.sampling.population import LogDensity

# For slopes, in local sds.
_DIFFERENCE_STEP = 0.01
_FLOOR = -1e10


@dataclass(frozen=True)
class Peak:
    point: Floats
    height: float
    factor: Floats
    """The lower Cholesky factor of the covariance in Laplace's approximation."""

    @property
    def log_mass(self) -> float:
        return self.height + float(np.log(self.factor.diagonal()).sum())


def climb(posterior: LogDensity, start: Floats, is_known: Callable[[Floats], bool]) -> Peak | None:
    """None if the ascent comes to a point that `is_known`, or never leaves zero."""

    def floored(points: Floats) -> Floats:
        return np.maximum(posterior(points), _FLOOR)

    point, factor = start, _axes(floored, start)
    # The second ascent is along the first one's principal axes, which a thin ridge needs.
    for is_first in (True, False):
        point, height = _ascend(floored, point, factor, is_known)
        if height <= _FLOOR or is_known(point):
            return None
        factor = _shape(floored, point, _axes(floored, point) if is_first else factor)
    return Peak(point, height, factor)


def _axes(posterior: LogDensity, point: Floats) -> Floats:
    """Steps along each coordinate, of about the sd given the others. The prior's sd is 1."""
    sizes = np.full(len(point), 0.03)
    for _ in range(3):
        heights = posterior(point + np.vstack([np.diag(sizes), -np.diag(sizes), 0 * point]))
        bends = np.abs(heights[:-1].reshape(2, -1).sum(axis=0) - 2 * heights[-1])
        sizes = np.minimum(sizes / np.sqrt(bends.clip(0.01, 100)), 1)
    return np.diag(sizes)


def _ascend(
    posterior: LogDensity, start: Floats, factor: Floats, enough: Callable[[Floats], bool]
) -> tuple[Floats, float]:
    steps = _DIFFERENCE_STEP * np.eye(len(start) + 1, len(start), -1)

    def depth(offset: Floats) -> tuple[float, Floats]:
        heights = posterior(start + (offset + steps) @ factor.T)
        return -heights[0], (heights[0] - heights[1:]) / _DIFFERENCE_STEP

    def check(intermediate_result: OptimizeResult) -> None:
        if enough(start + factor @ intermediate_result.x):
            raise StopIteration

    options = {"maxfun": 40 + len(start) // 2, "maxls": 8, "ftol": 0, "gtol": 0.05}
    best = minimize(depth, 0 * start, jac=True, method="L-BFGS-B", callback=check, options=options)
    return start + factor @ best.x, -best.fun


def _shape(posterior: LogDensity, point: Floats, factor: Floats) -> Floats:
    """From second differences over the columns of `factor`. It is nowhere wider than the prior."""
    count, steps = len(point), factor.T / 2
    first, second = np.triu_indices(count, 1)
    heights = posterior(point + np.vstack([0 * point, steps, -steps, steps[first] + steps[second]]))
    up, down, both = np.split(heights[1:] - heights[0], [count, 2 * count])
    bends = np.diag(-up - down)
    bends[first, second] = bends[second, first] = up[first] + up[second] - both
    # A cliff, such as a constraint's, says nothing of the shape on this side of it.
    bends = np.where(np.abs(bends) < -_FLOOR / 10, 4 * bends, np.eye(count))
    sizes, directions = np.linalg.eigh(bends)
    axes, sds, _ = np.linalg.svd(factor @ directions / np.sqrt(np.abs(sizes) + 1e-12))
    return np.linalg.cholesky(axes * sds.clip(1e-7 * min(sds[0], 1), 1) ** 2 @ axes.T)
