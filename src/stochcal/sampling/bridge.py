"""A density's normalising constant, by bridge sampling (Meng & Wong 1996)."""

from scipy import special
from scipy.optimize import brentq

from stochcal.core.arrays import Floats

# A chain's draws count for about this share of independent ones.
_EFFICIENCY = 1 / 3


def log_normaliser(proposed: Floats, drawn: Floats) -> tuple[float, float]:
    """And its variance, from log(density / proposal) at draws of each."""

    def bridges(found: float) -> tuple[Floats, Floats]:
        return special.expit(proposed - found), special.expit(found - drawn)

    def gap(found: float) -> float:
        there, back = bridges(found)
        return float(there.mean() - back.mean())

    found = brentq(gap, drawn.min() - 50, max(drawn.max(), proposed.max()) + 50)
    pairs = zip(bridges(found), (len(proposed), _EFFICIENCY * len(drawn)), strict=True)
    variances = (float(each.var() / (each.mean() ** 2 + 1e-300) / count) for each, count in pairs)
    return found, sum(variances)
