import numpy as np
import pytest
from scipy import stats

from stochcal.surrogates.density import kernels
from stochcal.surrogates.density.network import Cases, Trainer


@pytest.mark.parametrize("low, high", [(-0.3, 0.9), (1, 1.001), (-4, -2), (-50, 0.2), (0, 0.09)])
def test_an_interval_has_its_normal_probability(low, high):
    expected = np.log(stats.norm.cdf(high) - stats.norm.cdf(low))
    assert kernels.interval(low, high)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("low, high", [(-0.3, 0.9), (1, 1.001), (-4, -2), (7, 7.5), (-9, -8.999)])
def test_an_intervals_derivatives_are_its_slopes(low, high):
    step, (_, by_mean, by_log_sd) = 1e-6, kernels.interval(low, high)

    def moved(mean, log_sd):
        return kernels.interval(*(np.array([low, high]) - mean) / np.exp(log_sd))[0]

    assert (moved(step, 0) - moved(-step, 0)) / 2 / step == pytest.approx(by_mean, abs=1e-3)
    assert (moved(0, step) - moved(0, -step)) / 2 / step == pytest.approx(by_log_sd, abs=1e-3)


@pytest.mark.slow
def test_the_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    flat = rng.normal(0, 0.1, kernels.size(4, 3)).astype(np.float32)
    inputs, low = rng.normal(size=(30, 4)).astype(np.float32), rng.normal(size=30)
    found, unused = np.empty_like(flat), np.empty_like(flat)
    kernels.gradient(flat, 3, inputs, low, low + 0.5, found)
    for direction in rng.normal(0, 1e-3, (5, len(flat))).astype(np.float32):
        up, down = (
            kernels.gradient(flat + step, 3, inputs, low, low + 0.5, unused)
            for step in (direction, -direction)
        )
        assert (up - down) / 2 == pytest.approx(found @ direction, rel=0.02, abs=1e-6)


def of_counts(rates, counts):
    ends = (np.arcsinh(counts + half)[:, None, None] for half in (-0.5, 0.5))
    nothing = np.zeros((len(counts), 1, 1))
    return Cases(nothing[..., None], nothing, rates[:, None, None], *ends)


@pytest.mark.slow
def test_a_network_learns_poisson_probabilities_that_sum_to_one():
    rng = np.random.default_rng(0)
    rates, counts = rng.uniform(0.5, 8, 24_000), np.arange(-20.0, 200)
    trainer = Trainer(
        of_counts(rates, rng.poisson(rates)), np.ones(len(rates)), len(rates), has_trend=False
    )
    network = trainer.fit(np.arange(len(rates)) % 4 == 0, 3000, rng)
    for rate in (1, 5):
        chances = np.exp(network.log_probabilities(of_counts(0 * counts + rate, counts))).ravel()
        assert chances.sum() == pytest.approx(1, abs=1e-3)
        assert np.abs(chances - stats.poisson.pmf(counts, rate)).sum() / 2 < 0.04
