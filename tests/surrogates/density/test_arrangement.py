import numpy as np
import pytest
from scipy import stats

from stochcal.likelihood.families import quantile_residuals
from stochcal.surrogates.density.history import Steps
from stochcal.surrogates.density.polynomial import fit_polynomial
from stochcal.surrogates.density.repeats import find_repeats
from stochcal.surrogates.density.scale import lattice_step

RNG = np.random.default_rng(0)
THETA = RNG.normal(size=(250, 2)).repeat(2, axis=0)
PAIRS = THETA[:, None] + RNG.normal(size=(500, 4, 2))


@pytest.mark.parametrize(
    "values, step",
    [
        ([0, 3, 4, 17], 1),
        ([0.002, 0.003, 0.01], 0.001),
        ([0.3, np.pi, 1], 0),
        ([0, 0], 0),
        ([1e18, np.pi * 1e18], 0),
    ],
)
def test_counts_and_their_shares_lie_on_a_lattice(values, step):
    assert lattice_step(np.array(values, float)) == pytest.approx(step)


def test_repeats_are_found_side_by_side_or_interleaved():
    order = np.arange(8)
    assert find_repeats(THETA, PAIRS.reshape(500, 8), order).tolist() == [
        [0, 1],
        [2, 3],
        [4, 5],
        [6, 7],
    ]
    assert find_repeats(THETA, PAIRS.mT.reshape(500, 8), order).tolist() == [
        [0, 4],
        [1, 5],
        [2, 6],
        [3, 7],
    ]


def test_values_with_a_shared_effect_are_no_repeats():
    shared = PAIRS + np.random.default_rng(1).normal(size=(500, 1, 1))
    assert len(find_repeats(THETA, shared.reshape(500, 8), np.arange(8))) == 1


def test_a_random_walk_is_no_set_of_repeats():
    walk = THETA[:, :1] + np.random.default_rng(1).normal(size=(500, 8)).cumsum(axis=1)
    assert len(find_repeats(THETA, walk, np.arange(8))) == 1


def test_a_step_knows_its_past_and_nothing_later():
    steps = Steps(
        np.arange(8), np.repeat([0, 1], [6, 2]), np.tile([0, 1], 4), np.repeat([0.0, 1, 2, 0], 2)
    )
    values = np.array([[5.0, 1, 7, 2, 9, 4, 3, 3]])
    past = steps.past(values)[0]
    assert past[:, -1].tolist() == [0, 0, 4, 4, 9, 9, 0, 0]  # Inflows less outflows.
    for step in range(8):
        changed = values + 100 * (np.arange(8) >= step)
        assert np.array_equal(steps.past(changed)[0, step], past[step])


def test_a_polynomial_keeps_curvature_and_drops_idle_inputs():
    rng = np.random.default_rng(2)
    inputs, new = rng.normal(size=(800, 4)), rng.normal(size=(200, 4)).clip(-2, 2)

    def truth(x):
        return np.column_stack([x[:, 0] * x[:, 1], 2 * x[:, 2]])

    fitted = fit_polynomial(inputs, rng.normal(truth(inputs), 0.1), np.ones(800), 800)
    assert np.abs(fitted.predict(new)[0] - truth(new)).mean() < 0.02
    assert np.ptp(fitted.predict(new * [1, 1, 0, 1])[0][:, 1]) < 1e-9


def test_quantile_residuals_of_sparse_counts_are_standard_normal():
    counts, law = np.random.default_rng(1).poisson(0.2, 2000), stats.poisson(0.2)
    found = quantile_residuals(law.logcdf(counts - 1), law.logpmf(counts), law.logsf(counts))
    assert stats.kstest(found, "norm").pvalue > 0.01
