"""What a `period` adds to δ: a part that repeats, and a size that changes through the cycle."""

from dataclasses import dataclass

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.likelihood.layout import Geometry
from stochcal.likelihood.terms import Features

HARMONICS = 5
_PHASES = 120
# The window over which departures are pooled, as a share of the period: 20 days in a year.
_WINDOW = 0.055
# The share of the variance that is the same at every phase, so that none is ever certain.
_EVEN_SHARE = 0.03
# A phase with few observations nearby is given the overall variance, with the weight of this many.
_PRIOR_COUNT = 2


@stored("cycle", "period sizes")
class Cycle:
    period: float
    sizes: Floats | None
    """δ's relative sd at evenly spaced phases, with a mean square near 1; None if constant."""

    @classmethod
    def of(cls, period: float, seasonal: bool, geometry: Geometry, values: Floats) -> Cycle:
        """The cycle of δ, whose size follows the observations' scatter about their mean cycle.

        That is fixed before sampling. Estimated along with θ, it lets the fit give up on the mean
        in one season, and inflate δ there to cover the miss.
        """
        if not seasonal:
            return cls(period, None)
        columns, angle = cls(period, None)._functions(geometry), _angle(geometry, period)
        squares = (values - columns @ np.linalg.lstsq(columns, values)[0]) ** 2
        if len(values) < 2 * columns.shape[1] or squares.mean() <= 1e-20 * np.mean(values**2):
            return cls(period, None)
        apart = 2 * np.pi * np.arange(_PHASES)[:, None] / _PHASES - angle
        near = np.exp((np.cos(apart) - 1) / (2 * np.pi * _WINDOW) ** 2)
        local = (near @ squares / squares.mean() + _PRIOR_COUNT) / (near.sum(1) + _PRIOR_COUNT)
        return cls(period, np.sqrt(_EVEN_SHARE + (1 - _EVEN_SHARE) * local))

    def size(self, positions: Floats) -> Floats:
        """δ's relative sd at these positions, points × 1."""
        if self.sizes is None:
            return np.ones((len(positions), 1))
        phases = self.period * np.arange(_PHASES) / _PHASES
        return np.interp(positions, phases, self.sizes, period=self.period)[:, None]

    def at(self, geometry: Geometry) -> CycleAt:
        size = self.size(geometry.positions[:, 0])
        return CycleAt(size, self._functions(geometry))

    def _functions(self, geometry: Geometry) -> Floats:
        """Harmonics whose sd falls as 1 / order from the second on, with a set for each label."""
        orders = np.arange(HARMONICS + 1)
        weights = 1 / np.maximum(orders, 2)
        weights /= np.linalg.norm(weights)
        angles = _angle(geometry, self.period)[:, None] * orders
        waves = np.hstack([weights * np.cos(angles), (weights * np.sin(angles))[:, 1:]])
        return np.hstack(
            [waves * (geometry.group == g)[:, None] for g in np.unique(geometry.group)]
        )


@dataclass(frozen=True)
class CycleAt:
    """δ's relative sd, and the harmonics of its periodic term, at some points."""

    size: Floats
    functions: Floats

    def repeating(self, sd: Floats, batch: int) -> Features:
        count = self.functions.shape[1]
        return Features(sd, self.functions, np.broadcast_to(np.eye(count), (batch, count, count)))


def _angle(geometry: Geometry, period: float) -> Floats:
    return 2 * np.pi * geometry.positions[:, 0] / period
