"""The benchmarks' stochastic problems, and the filters behind their exact posteriors."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import harness, sbibm, stochastic, stochastic_exact


@pytest.mark.parametrize("name", stochastic.NAMES)
def test_a_case_is_a_repeatable_study(name):
    (keys, truth), (again, _) = stochastic.case(name, 1), stochastic.case(name, 1)
    assert set(harness.study(keys).space.names) == set(truth)
    assert truth != stochastic.case(name, 0)[1]
    pd.testing.assert_frame_equal(keys["observations"], again["observations"])


@pytest.mark.slow
def test_the_ricker_filter_gives_the_frequency_of_a_short_series():
    rng, (log_r, sigma, phi), counts = np.random.default_rng(0), (2.0, 0.5, 2.0), np.array([5, 2])
    sizes, matches = np.ones(10**6), True
    for count in counts:
        sizes = sizes * np.exp(rng.normal(log_r - sizes, sigma))
        matches &= rng.poisson(phi * sizes) == count
    estimate = stochastic_exact._ricker_filter(np.array([log_r, sigma, phi]), counts, 10**5, rng)
    factorials = 120 * 2
    assert np.exp(estimate) / factorials == pytest.approx(matches.mean(), rel=0.04)


def test_whitened_draws_map_to_the_correlated_prior():
    unit = pd.DataFrame(np.eye(10), columns=list(sbibm.TASKS["bernoulli_glm"][1]))
    factor = sbibm.to_reference("bernoulli_glm", unit).to_numpy()
    precision = np.linalg.inv(factor.T @ factor)
    assert precision[[0, -1], [0, -1]] == pytest.approx([0.5, (1 + np.sqrt(8 / 9)) ** 2])
