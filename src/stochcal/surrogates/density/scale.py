"""Power transforms of the observations, each value standing for an interval around itself."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored

POWERS = {"none": 1.0, "sqrt": 0.5, "log": 0.0}
# A continuous value is an interval too, so that an exact zero cannot have infinite density.
_CONTINUOUS = 1e-5
_MOST_LEVELS = 1e6


def modulus(values: Floats, power: float) -> Floats:
    """John & Draper's (1980) transform: Box-Cox of 1 + |x|, with the sign of x."""
    size = np.abs(values)
    return np.copysign(np.log1p(size) if power == 0 else ((1 + size) ** power - 1) / power, values)


def within(low: Floats, high: Floats) -> Floats:
    """A point of each interval. Along the last axis, the points are spread as if at random."""
    return low + (high - low) * np.random.default_rng(0).random(low.shape[-1])


def lattice_step(values: Floats) -> float:
    """The step of which all values are whole multiples, as for counts or their shares; or 0."""
    levels = np.unique(np.abs(np.append(values, 0)))
    gaps = np.diff(levels)
    for step in (1.0, *np.sort(gaps[gaps > levels[-1] / _MOST_LEVELS])[:1]):
        if np.abs(levels / step - np.round(levels / step)).max() < 1e-4 and levels[-1] >= step:
            return float(step)
    return 0.0


@stored("resolution", "step width unit")
class Resolution:
    """Per observation."""

    step: Floats
    """Of the lattice that the runs and the data share, or 0."""
    width: Floats
    """Of the interval that a value stands for."""
    unit: Floats
    """Below about this size, every power is linear."""

    @classmethod
    def of(cls, values: Floats, states: list[slice]) -> "Resolution":
        """`values` are the runs and the data, by rows."""
        step, width, unit = np.zeros((3, values.shape[1]))
        for rows in states:
            own = values[:, rows]
            sizes = np.abs(own[own != 0]) if own.any() else np.ones(1)
            step[rows] = found = lattice_step(own)
            spread = np.subtract(*np.quantile(own, [0.75, 0.25])) or np.median(sizes)
            width[rows] = found or _CONTINUOUS * spread
            unit[rows] = found / 2 or max(np.quantile(sizes, 0.05) / 10, _CONTINUOUS * spread)
        return cls(step, width, unit)

    def rounded(self, values: Floats) -> Floats:
        return np.where(self.step > 0, np.round(values / self.width) * self.width, values)

    def ends(self, values: Floats, power: float) -> tuple[Floats, Floats]:
        """The transformed ends of each value's interval."""
        half = self.width / 2
        return tuple(modulus((values + side) / self.unit, power) for side in (-half, half))  # type: ignore[return-value]

    def take(self, rows: np.ndarray) -> "Resolution":
        return Resolution(self.step[rows], self.width[rows], self.unit[rows])
