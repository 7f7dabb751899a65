"""The families' weights: those that held-out runs call for, lowered until the intervals cover."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.surrogates.density.held_out import Tests

# In standard errors: to join a pool; and to replace a favourite, or to widen.
_WORTH_JOINING, _SIGNIFICANT = 1, 2.5
# The emulator's noise was fitted to the tested runs too, which is worth about this many nats.
_FLATTERY = 0.03
_WIDER, _MOST_WIDENINGS = 0.8, 20


def shares(tests: Tests, has_emulator: bool = False, favours_emulator: bool = False) -> Floats:
    """They sum to 1. The emulator, if it is tested, is the first family."""
    alone = np.eye(len(tests.log_likelihoods))
    weights = _selected(tests, alone)
    if favours_emulator:
        if not tests.beats(weights, tests.best_weights(alone[0]), _SIGNIFICANT):
            return alone[0]
    elif has_emulator and weights[0] and len(alone) > 1:
        without = _selected(tests, alone[1:])
        weights = weights if tests.gain(weights, without)[0] > _FLATTERY else without
    return weights / weights.sum()


def _selected(tests: Tests, candidates: Floats) -> Floats:
    """Families join one at a time while they gain. Each row of `candidates` flags one."""
    members, weights = np.zeros(candidates.shape[1]), None
    while tried := [tests.best_weights(members + one) for one in candidates if not one @ members]:
        best = max(tried, key=lambda each: tests.scores(each).mean())
        if weights is not None and not tests.beats(best, weights, _WORTH_JOINING):
            break
        if (np.maximum(members, best > 0) == members).all():
            break
        members, weights = np.maximum(members, best > 0), best
    assert weights is not None
    return weights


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
