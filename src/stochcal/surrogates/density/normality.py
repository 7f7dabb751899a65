"""Whether the runs near the posterior scatter as a Gaussian would, once their error is added."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.likelihood.nuisance import DATA
from stochcal.surrogates.algebra import ratio
from stochcal.surrogates.density.examples import Runs
from stochcal.surrogates.emulator.default import Emulator

_MOST_RUNS, _MOST_VALUES, _DIRECTIONS = 300, 200_000, 6
# Nats that a Gaussian may lose along a direction, and the standard errors that show a loss.
_SLIGHT, _SIGNIFICANT = 0.03, 5
# In sds of the value. A smaller step may be only the emulator's error.
_LEAST_STEP = 0.1


def is_gaussian(runs: Runs, emulator: Emulator, focus: Floats, rng: np.random.Generator) -> bool:
    """From the skewness and kurtosis of residuals along their leading directions, and of steps."""
    residuals = _residuals(runs, emulator, focus, rng)
    if len(residuals) < 2 * _DIRECTIONS:
        return True
    vectors, sizes, _ = np.linalg.svd(residuals - residuals.mean(axis=0), full_matrices=False)
    scores = vectors[:, sizes > 0.1 * sizes[0]][:, :_DIRECTIONS] * np.sqrt(len(vectors))
    along = float(_loss(scores).max(initial=0)) - _SIGNIFICANT**2 / (2 * len(scores))
    return bool(max(along, _pooled_loss(_innovations(residuals))) < _SLIGHT)


def _innovations(residuals: Floats) -> Floats:
    """What each value adds to the one before. Sums of skewed steps look Gaussian; steps do not."""
    centred = residuals - residuals.mean(axis=0)
    before, after = centred[:, :-1], centred[:, 1:]
    steps = after - before * ratio((before * after).sum(axis=0), (before**2).sum(axis=0))
    sd = steps.std(axis=0)
    return steps[:, sd > _LEAST_STEP] / sd[sd > _LEAST_STEP]


def marginal_loss(runs: Runs, emulator: Emulator, focus: Floats, rng: np.random.Generator) -> float:
    """Nats that a Gaussian loses on a value. With all outputs pooled, few runs can show it."""
    return _pooled_loss(_residuals(runs, emulator, focus, rng))


def _pooled_loss(residuals: Floats) -> float:
    residuals = residuals.reshape(-1, 1)
    if len(residuals) < 2 * _DIRECTIONS or not residuals.std():
        return 0
    scores = (residuals - residuals.mean()) / residuals.std()
    return float(_loss(scores)[0] - _SIGNIFICANT**2 / (2 * len(scores)))


def _loss(scores: Floats) -> Floats:
    """Jarque and Bera's statistic, over twice the number of rows, approximates the negentropy."""
    return np.mean(scores**3, axis=0) ** 2 / 12 + (np.mean(scores**4, axis=0) - 3) ** 2 / 48


def _residuals(runs: Runs, emulator: Emulator, focus: Floats, rng: np.random.Generator) -> Floats:
    """Runs near the posterior × observations."""
    model, count = runs.model, runs.z.shape[1]
    distance = runs.distances(focus)[runs.ensemble.setting_of_run]
    size = min(_MOST_RUNS, max(len(distance) // 2, 100), _MOST_VALUES // len(model.values) + 50)
    near = np.lexsort((rng.random(len(distance)), distance))[:size]
    # The smallest errors that are plausible hide the least.
    phi = np.tile(np.quantile(focus[:, count:], 0.1, axis=0), (len(near), 1))
    points, drawn = runs.observed(near, phi, rng)
    theta, values = model.split(points)
    found = emulator.likelihood(runs.study, model).residuals(theta, {**values, DATA: drawn})
    served = found.variance.all(axis=0)
    return (found.residual[:, served] / np.sqrt(found.variance[:, served])).T
