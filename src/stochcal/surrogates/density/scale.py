"""Power transforms of the observations, each value standing for an interval around itself."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored

POWERS = {"none": 1.0, "sqrt": 0.5, "log": 0.0}
# A continuous value is an interval too, so that an exact zero cannot have infinite density.
_CONTINUOUS = 1e-5
_MOST_LEVELS, _MOST_DIGITS = 1e6, 1e12
# Data are taken to be rounded if their last digit is finer than this share of the runs' spread.
_ROUNDING = 0.01


def modulus(values: Floats, power: float) -> Floats:
    """John & Draper's (1980) transform: Box-Cox of 1 + |x|, with the sign of x."""
    size = np.abs(values)
    return np.copysign(np.log1p(size) if power == 0 else ((1 + size) ** power - 1) / power, values)


def lattice_step(values: Floats) -> float:
    """The step of which all values are whole multiples, as for counts or their shares; or 0."""
    levels = np.unique(np.abs(np.append(values, 0)))
    gaps = np.diff(levels)
    for step in (1.0, *np.sort(gaps[gaps > levels[-1] / _MOST_LEVELS])[:1]):
        if step <= levels[-1] < _MOST_DIGITS * step and _are_multiples(levels, step):
            return float(step)
    return 0.0


def last_digit(data: Floats, spread: float) -> float:
    """The power of ten to which the data were rounded, or 0."""
    steps = 10.0 ** np.arange(
        np.floor(np.log10(_ROUNDING * spread)), np.log10(_CONTINUOUS * spread), -1
    )
    return next((float(step) for step in steps if _are_multiples(data, step)), 0.0)


def _are_multiples(values: Floats, step: float) -> bool:
    return bool(np.abs(values / step - np.round(values / step)).max() < 1e-4)


@stored("resolution", "step width unit is_counted")
class Resolution:
    """Per observation."""

    step: Floats
    """Of the lattice that the runs and the data share, or 0."""
    width: Floats
    """Of the interval that a value stands for."""
    unit: Floats
    """Below about this size, every power is linear."""
    is_counted: bool
    """Whether some state's runs lie on a lattice themselves."""

    @classmethod
    def of(cls, values: Floats, states: list[slice]) -> Resolution:
        """The rows of `values` are the runs, and last the data."""
        step, width, unit = np.zeros((3, values.shape[1]))
        is_counted = False
        for rows in states:
            own = values[:, rows]
            sizes = np.abs(own[own != 0]) if own.any() else np.ones(1)
            spread = np.subtract(*np.quantile(own, [0.75, 0.25])) or np.median(sizes)
            is_counted |= bool(counted := lattice_step(own))
            step[rows] = counted or last_digit(own[-1], spread)
            width[rows] = step[rows.start] or _CONTINUOUS * spread
            unit[rows] = counted / 2 or max(np.quantile(sizes, 0.05) / 10, width[rows.start])
        return cls(step, width, unit, is_counted)

    def rounded(self, values: Floats) -> Floats:
        return np.where(self.step > 0, np.round(values / self.width) * self.width, values)

    def ends(self, values: Floats, power: float) -> tuple[Floats, Floats]:
        """The transformed ends of each value's interval."""
        half = self.width / 2
        return tuple(modulus((values + side) / self.unit, power) for side in (-half, half))  # type: ignore[return-value]

    def take(self, rows: np.ndarray) -> Resolution:
        return Resolution(self.step[rows], self.width[rows], self.unit[rows], self.is_counted)
