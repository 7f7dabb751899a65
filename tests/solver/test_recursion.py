"""The banded, compiled recursion against the plain dense one."""

import numpy as np
import pytest
from scipy.integrate import quad

from stochcal.solver import solve
from stochcal.solver.kernels import KERNELS

INITIAL = np.array([1.0, -0.5])
TIMES = np.array([0, 0.013, 1.5, 0.7, 2.0])
KNOTS = 101


def coupled(t, x, lagged, parameters):
    return x[1] - 0.5 * lagged[0, 0], np.sin(t) - x[0] ** 3 + 0.3 * lagged[1, 1]


def history(t):
    return np.array([1 + t, np.cos(t)])


def dense(kernel, lags, precision, rng=None):
    """Condition one joint Gaussian of slopes and states, knot by knot, with a full covariance."""
    knots = np.linspace(0, TIMES.max(), KNOTS)
    states = np.concatenate([knots, *(knots - lag for lag in lags), TIMES])
    twice = kernel.double_integral
    cross = kernel.integral(states[:, None] - knots) + kernel.integral(knots)
    covariance = np.block(
        [
            [kernel.covariance(knots[:, None] - knots), cross.T],
            [cross, twice(states)[:, None] + twice(states) - twice(states[:, None] - states)],
        ]
    )
    covariance /= precision
    mean = np.vstack([np.zeros((KNOTS, 2)), np.tile(INITIAL, (len(states), 1))])
    for n, t in enumerate(knots):
        x = mean[KNOTS + n]
        if rng is not None and n > 0:
            x = x + np.sqrt(covariance[KNOTS + n, KNOTS + n]) * rng.standard_normal(2)
        lagged = [
            history(t - lag) if t < lag else mean[(2 + k) * KNOTS + n] for k, lag in enumerate(lags)
        ]
        gain = covariance[n] / (covariance[n, n] * (2 if n else 1))
        mean += np.outer(gain, np.array(coupled(t, x, np.array(lagged), None)) - mean[n])
        covariance -= np.outer(gain, covariance[n])
    return mean[-len(TIMES) :], covariance[-len(TIMES) :, -len(TIMES) :]


def fast(kernel, length_scale, lags, **settings):
    fixed = {"kernel": kernel, "length_scale": length_scale, "knots": KNOTS, "refine": False}
    return solve(coupled, INITIAL, TIMES, lags=lags, history=history, **fixed, **settings)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("distance", [-1.7, 0.2, 3.0])
def test_kernel_integrals_agree_with_quadrature(name, distance):
    kernel = KERNELS[name](0.4)
    assert kernel.integral(distance) == pytest.approx(quad(kernel.covariance, 0, distance)[0])
    assert kernel.double_integral(distance) == pytest.approx(quad(kernel.integral, 0, distance)[0])


@pytest.mark.parametrize("lags", [(0, 0.007), (0.333, 0.5), (5, 1.91), (2.5, 3)], ids=str)
@pytest.mark.parametrize(
    ("name", "length_scale"),
    [("uniform", 0.037), ("uniform", 0.45), ("uniform", 30), ("squared_exponential", 0.06)],
)
def test_lags_of_every_size_match_the_dense_recursion(name, length_scale, lags):
    mean, covariance = dense(KERNELS[name](length_scale), lags, 50)
    solution = fast(name, length_scale, lags, precision=50, rng=0)
    np.testing.assert_allclose(solution.mean, mean, rtol=1e-8)
    np.testing.assert_allclose(solution.variance[:, 0], np.diag(covariance), rtol=1e-7, atol=1e-14)


def test_a_realization_matches_the_dense_recursion_given_the_same_random_numbers():
    rng = np.random.default_rng(3)
    mean, covariance = dense(KERNELS["uniform"](0.3), (0.333, 0.5), 50, rng)
    draw = fast("uniform", 0.3, (0.333, 0.5), precision=50, rng=3).realizations[0]
    # Whichever square root the final draw uses, its Mahalanobis length is that of its normals.
    residual = (draw - mean)[1:]
    length = np.vecdot(residual.T, np.linalg.solve(covariance[1:, 1:], residual).T)
    np.testing.assert_allclose(length, (rng.standard_normal((2, 4)) ** 2).sum(axis=1), rtol=1e-6)


def constant(t, x, lagged, parameters):
    return (1.0,)


@pytest.mark.parametrize("name", KERNELS)
def test_realizations_are_joint_draws_from_the_final_process(name):
    _, covariance = dense(KERNELS[name](0.06), (1, 1), 50)
    fixed = {"kernel": name, "length_scale": 0.06, "knots": KNOTS, "precision": 50}
    draws = solve(constant, [0], TIMES, realizations=20_000, rng=0, **fixed).realizations
    sd = np.sqrt(np.diag(covariance)[1:])
    assert (draws[:, 0] == 0).all()
    assert np.abs((np.cov(draws[:, 1:, 0].T) - covariance[1:, 1:]) / np.outer(sd, sd)).max() < 0.04


@pytest.mark.parametrize("count", [1, 3, 300])
def test_batches_of_any_size_follow_the_mean_when_nothing_is_drawn(count):
    solution = fast("uniform", 0.3, (0.333, 0.5), precision=np.inf, realizations=count, rng=0)
    np.testing.assert_allclose(solution.realizations - solution.mean, 0, atol=1e-12)
