"""Whether the runs near the posterior scatter as a Gaussian would, once their error is added."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.likelihood.nuisance import DATA
from stochcal.surrogates.density.examples import Runs
from stochcal.surrogates.emulator.default import Emulator

_MOST_RUNS, _MOST_VALUES, _DIRECTIONS = 300, 200_000, 6
# Nats that a Gaussian may lose along a direction, and the standard errors that show a loss.
_SLIGHT, _SIGNIFICANT = 0.03, 5


def is_gaussian(runs: Runs, emulator: Emulator, focus: Floats, rng: np.random.Generator) -> bool:
    """From the skewness and kurtosis of standardised residuals along their leading directions."""
    residuals = _residuals(runs, emulator, focus, rng)
    if len(residuals) < 2 * _DIRECTIONS:
        return True
    vectors, sizes, _ = np.linalg.svd(residuals - residuals.mean(axis=0), full_matrices=False)
    scores = vectors[:, sizes > 0.1 * sizes[0]][:, :_DIRECTIONS] * np.sqrt(len(vectors))
    return bool(_loss(scores).max(initial=0) < _SLIGHT + _SIGNIFICANT**2 / (2 * len(scores)))


def marginal_loss(runs: Runs, emulator: Emulator, focus: Floats, rng: np.random.Generator) -> float:
    """Nats that a Gaussian loses on a value. With all outputs pooled, few runs can show it."""
    residuals = _residuals(runs, emulator, focus, rng).reshape(-1, 1)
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
