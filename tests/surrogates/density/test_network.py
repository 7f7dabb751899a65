import numpy as np
import pytest
from scipy import special, stats

from stochcal.surrogates.density import intervals, kernels
from stochcal.surrogates.density.network import Cases, Trainer


def test_an_interval_has_its_normal_probability():
    low, high = np.transpose([(-0.3, 0.9), (1, 1.001), (-4, -2), (-50, 0.2), (0, 0.09), (4, 4.5)])
    expected = np.log(stats.norm.cdf(high) - stats.norm.cdf(low))
    errors = np.abs(intervals.log_masses(low, high) - expected)
    assert errors.max() < 1e-3
    assert errors[high - low > 0.1].max() < 1e-7


def test_a_mixture_of_intervals_and_its_slopes():
    ends = [(-0.3, 0.9), (1, 1.001), (-4, -2), (9, 9.5), (-19, -18.999), (0, 1e-6), (-1e4, 0)]
    (low, high), rng = np.transpose(2 * ends).copy(), np.random.default_rng(0)
    out, bias = rng.normal(0, 0.3, (9, len(low))), rng.normal(0, 0.1, 9)

    def expected(out):
        logits, means, log_sds = np.split(out + bias[:, None], 3)
        each = intervals.log_masses(*((end - means) / np.exp(log_sds) for end in (low, high)))
        return special.logsumexp(each + special.log_softmax(logits, axis=0), axis=0)

    found = intervals.log_probabilities(slopes := out.copy(), bias, low, high)
    np.testing.assert_allclose(found, expected(out), atol=1e-8)
    for slope, step in zip(slopes, 1e-4 * np.eye(9)[..., None], strict=True):
        difference = (expected(out + step) - expected(out - step)) / 2e-4
        np.testing.assert_allclose(slope, difference, atol=1e-3)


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
