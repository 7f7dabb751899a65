"""How far apart two posteriors are, from one sample and each one's weights on it."""

import numpy as np
from scipy import special
from scipy.optimize import brentq

from stochcal.core.arrays import Floats
from stochcal.parameters.distance import LEVELS

_KEPT_SHARE = 0.15
_NEGLIGIBLE = -1e12


def reweighted(theta: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Under two sets of log weights: each parameter's distance, and its second sd over its first.

    If the second are too uneven, they are taken part of the way from the first, and the change is
    carried on as for a normal.
    """
    first, second = _relative(first), _relative(second)

    def at(power: float) -> Floats:
        return special.softmax((1 - power) * first + power * second)

    before = at(0)

    def spare(log_power: float) -> float:
        weights = at(np.exp(log_power))
        return float((before @ before) / (weights @ weights)) - _KEPT_SHARE

    power = 1 if spare(0) >= 0 else np.exp(brentq(spare, -40, 0, xtol=0.01))
    weights, centred = at(power), theta - before @ theta
    standard = centred / np.sqrt(before @ centred**2 + 1e-300)
    mean = weights @ standard
    variance = weights @ (standard - mean) ** 2 + 1e-12
    # A normal's precision, and its product with the mean, are linear in the power.
    precision = np.maximum(1 + (1 / variance - 1) / power, np.minimum(1 / variance, 1))
    ours, theirs = (
        np.quantile(standard, LEVELS, axis=0, weights=each, method="inverted_cdf")
        for each in (before, weights)
    )
    theirs = (theirs - mean) / np.sqrt(variance * precision) + mean / variance / power / precision
    return np.abs(ours - theirs).mean(axis=0) * np.sqrt(precision), precision**-0.5


def _relative(log_weights: Floats) -> Floats:
    return np.maximum(log_weights - log_weights.max(initial=-1e300), _NEGLIGIBLE)
