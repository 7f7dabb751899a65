"""The log evidence, log p(y): a density in the user's units, under priors that sum to 1."""

import math

from stochcal.data.transforms import log_slopes
from stochcal.inference.draws import Draws
from stochcal.problem import Problem
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.protocol import Surrogate

_PRIOR_DRAWS = 20_000


def log_evidence(
    problem: Problem, surrogate: Surrogate, draws: Draws, change: float = 0, refits_sd: float = 0
) -> tuple[float, float]:
    """And its sd. The normaliser moves by `change` without emulator variance or widening."""
    space, units = problem.space, float(log_slopes(problem.study, problem.observations).sum())
    found, error = draws.log_normaliser, change
    if isinstance(surrogate, Pool) and not surrogate.is_emulator:
        # A widened likelihood is no density, and the families' are probabilities of intervals.
        share = surrogate.weights[0] / surrogate.weights.sum()
        found, error = found + change, 0
        units = share * units - (1 - share) * surrogate.log_volume
    z = problem.random("evidence").standard_normal((_PRIOR_DRAWS, len(space.names)))
    allowed = max(int(space.allows(space.from_normal(z)).sum()), 1)
    of_prior = math.sqrt(1 / allowed - 1 / _PRIOR_DRAWS)
    found += units - math.log(allowed / _PRIOR_DRAWS)
    return float(found), math.hypot(draws.log_normaliser_sd, error, refits_sd, of_prior)
