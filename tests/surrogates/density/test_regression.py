"""The polynomial mean of the runs near the posterior."""

import numpy as np
import pytest

from stochcal.surrogates.density.examples import Examples, folds_of
from stochcal.surrogates.density.regression import Neighbourhood, best_neighbourhood
from stochcal.surrogates.density.scale import Resolution


@pytest.mark.slow
def test_far_runs_sharpen_the_slopes_of_a_long_series():
    """θ acts along two directions of 200, and far from the posterior it does so unevenly."""
    rng, size = np.random.default_rng(0), 200
    directions = rng.normal(size=(2, size)) / np.sqrt(size)
    theta = rng.normal(size=(600, 2)) * np.repeat([40, 2], [150, 450])[:, None]
    effects = theta + 20 * np.sin(theta / 5) * (np.abs(theta) > 10)
    values = effects @ directions + rng.normal(size=(600, size))
    distance, resolution = np.linalg.norm(theta, axis=1), Resolution.of(values, [slice(0, size)])
    arrangement = None, np.arange(size)[None]
    examples = Examples(
        theta, values, np.arange(600), folds_of(distance), distance, resolution, *arrangement
    )

    def error(near):
        means = near.fit(0).mean.predict(np.vstack([np.eye(2), -np.eye(2)]))[0] * resolution.unit
        return np.linalg.norm((means[:2] - means[2:]) / 2 - directions)

    best = best_neighbourhood(examples)
    assert error(best) < 0.6 * error(Neighbourhood(examples, 1, best.share))
