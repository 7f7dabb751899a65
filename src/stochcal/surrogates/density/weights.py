"""The families' weights: those that held-out runs call for, lowered until the intervals cover."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.surrogates.density.held_out import Tests

# In standard errors: to join a pool; and to replace a favourite, or to widen.
_WORTH_JOINING, _SIGNIFICANT = 1, 2.5
_WIDER, _MOST_WIDENINGS = 0.8, 20


def shares(tests: Tests, favours_first: bool) -> Floats:
    """They sum to 1. Families join one at a time while they gain."""
    alone = np.eye(len(tests.log_likelihoods))
    members, weights = np.zeros(len(alone)), None
    while not members.all():
        tried = [tests.best_weights(members + one) for one in alone[members == 0]]
        best = max(tried, key=lambda each: tests.scores(each).mean())
        if weights is not None and not tests.beats(best, weights, _WORTH_JOINING):
            break
        members, weights = np.maximum(members, best > 0), best
    assert weights is not None
    if favours_first and not tests.beats(weights, tests.best_weights(alone[0]), _SIGNIFICANT):
        return alone[0]
    return weights / weights.sum()


def power(tests: Tests, weights: Floats, parameters: int) -> float:
    """On the pooled likelihood: below 1 if that scores better, or if a parameter is not covered."""
    pooled = tests.pooled(weights, parameters)
    best = pooled.best_weights(np.ones(1))
    found = best if pooled.beats(best, np.ones(1), _SIGNIFICANT) else np.ones(1)
    for _ in range(_MOST_WIDENINGS):
        if pooled.coverage(found)[1].max() < _SIGNIFICANT:
            break
        found = found * _WIDER
    return float(found[0])
