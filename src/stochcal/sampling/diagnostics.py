"""Convergence diagnostics (Vehtari et al. 2021), through ArviZ."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from stochcal.core.arrays import Floats
from stochcal.core.limits import R_HAT_LIMIT


@dataclass(frozen=True)
class Convergence:
    """The bulk and tail effective sample sizes (ESS) and R-hat of each parameter."""

    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats

    def shortfall(self, ess: float) -> Floats:
        """About how many times longer the chains must be; under 1 once converged."""
        by_ess = ess / np.minimum(self.ess_bulk, self.ess_tail)
        return np.nan_to_num(np.maximum(by_ess, (self.r_hat - 1) / (R_HAT_LIMIT - 1)), nan=1e6)


def diagnose(draws: Floats) -> Convergence:
    """Rank-normalised ESS and R-hat, for draws of shape (chain, draw, parameter)."""
    if (is_whole := (draws == draws.round()).all(axis=(0, 1))).any():
        # Ties are broken at random, or a choice that the data settle would have no diagnostics.
        draws = draws + is_whole * np.random.default_rng(0).random(draws.shape)
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(invalid="ignore", divide="ignore"):
        return Convergence(
            array_stats.ess(draws, method="bulk", **axes),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
            array_stats.rhat(draws, **axes),
        )
