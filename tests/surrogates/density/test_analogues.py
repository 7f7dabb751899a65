"""Predictions for noise that is far from Gaussian, against the simulator's own transitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import stochcal
from stochcal.surrogates.continuation import Pasts, Scale, fit_continuation, from_scales, to_scales

STEPS = 8


def branching(rate, rng):
    sizes = [2]
    for _ in range(STEPS):
        sizes.append(rng.poisson(rate * sizes[-1]))
    return sizes[1:]


def study(counts, **keys):
    rng, rates = np.random.default_rng(0), np.linspace(0.7, 1.5, 300).repeat(3)
    runs = pd.DataFrame({"rate": rates}), np.array([branching(rate, rng) for rate in rates])
    data = np.append(counts, np.full(STEPS - len(counts), np.nan))
    keys = {"error": "none", "discrepancy": "none", "family": "series"} | keys
    return stochcal.run(simulator=runs, observations=data, **keys)


def observation(result):
    return result.predictions.query("quantity == 'observation'").reset_index()


@pytest.mark.slow
def test_a_population_that_has_died_out_stays_so():
    found = observation(study([2, 1, 0, 0]))
    np.testing.assert_allclose(found["upper"], [2, 1, 0, 0, 0, 0, 0, 0], atol=1e-9)


@pytest.mark.thorough
def test_the_next_count_is_poisson_about_the_last():
    result = study([3, 4, 6, 7])
    mean, found = 7 * result.draws["rate"], observation(result).loc[4]
    assert found["mean"] == pytest.approx(mean.mean(), abs=0.5)
    assert found["sd"] == pytest.approx(np.sqrt(mean.mean() + mean.var()), rel=0.15)


@pytest.mark.thorough
def test_a_known_discrepancy_is_added_to_a_population_that_has_died_out():
    delta = {"sd": 0.1, "length": 1e-3, "correlation": "exponential"}
    found = observation(study([2.1, 0.9, 0.05, -0.1], discrepancy=delta))[4:]
    np.testing.assert_allclose(found[["lower", "upper"]], [[-0.196, 0.196]] * 4, atol=0.05)


@pytest.mark.thorough
def test_each_draw_of_a_running_total_is_one_trajectory():
    rng, rates = np.random.default_rng(0), np.linspace(0.7, 1.5, 300).repeat(3)
    totals = rng.poisson(rng.lognormal(2 * rates, 0.5)[:, None] * np.ones(STEPS)).cumsum(axis=1)
    result = stochcal.run(
        simulator=(pd.DataFrame({"rate": rates}), totals),
        observations=np.array([6, 12, 16, 25, *[np.nan] * 4]),
        sd=10.0,
        discrepancy="none",
        family="series",
        derived=lambda _, out: dict(enumerate(np.diff(out["value"]))),
    )
    before, across = result.draws[["2", "3"]].std()
    assert across < 1.5 * before


def test_a_past_that_no_smooth_run_could_have_is_not_extrapolated():
    rng, time = np.random.default_rng(0), np.arange(13)[:, None]
    rate, size = rng.lognormal([[-1], [3]], 0.2, (2, 1000))
    curves, theta, each = size * special.expit(rate * time - 3), rng.random((1000, 1)), np.eye(12)
    rounded = Pasts.of(theta, curves[:12, :1].round(1), each)
    fit = fit_continuation(
        Pasts.of(theta, curves[:12], each), rounded, curves[12:].T, np.ones(1000)
    )
    np.testing.assert_allclose(fit.mean(rounded), curves[12, 0], rtol=0.03)


def test_counts_stay_whole_and_keep_their_mean():
    rng = np.random.default_rng(0)
    scales = [Scale.of(np.arange(1), rng.poisson(3, (1, 50)).astype(float))]
    between = to_scales(scales, np.full((1, 20_000), 2.3))
    drawn = from_scales(scales, between, rng.random(between.shape))
    assert set(drawn.ravel()) == {2, 3}
    assert drawn.mean() == pytest.approx(2.3, abs=0.02)
