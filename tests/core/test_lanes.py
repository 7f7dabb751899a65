import numpy as np
import pytest
from numba import njit

from stochcal.core import lanes


@njit
def apply(values, out):
    for at in range(0, len(values), lanes.WIDTH):
        x = lanes.load(values, (at,))
        lanes.store(out, (0, at), lanes.exp(x))
        lanes.store(out, (1, at), lanes.log(x))
        lanes.store(out, (2, at), lanes.where(x > 1, lanes.sqrt(lanes.absolute(x)), 2 / x))


def applied(values):
    out = np.full((4, len(values)), 7, values.dtype)
    apply(values, out)
    assert (out[3] == 7).all()
    return out


@pytest.mark.parametrize("count", [1, 8, 13, 4001])
@pytest.mark.parametrize(("kind", "tolerance"), [(np.float64, 2e-14), (np.float32, 2e-7)])
def test_lanes_agree_with_numpy_and_stay_within_their_row(count, kind, tolerance):
    values = np.random.default_rng(0).normal(0, 15, count).astype(kind)
    x, (exps, logs, chosen, _) = values.astype(float), applied(values)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(logs, np.log(x), tolerance)
    np.testing.assert_allclose(exps, np.exp(x), tolerance)
    np.testing.assert_allclose(chosen, np.where(x > 1, abs(x) ** 0.5, 2 / x), tolerance)


def test_extreme_arguments():
    sizes = 10.0 ** np.arange(-300, 301, 7)
    np.testing.assert_allclose(applied(sizes)[1], np.log(sizes), 1e-14)
    exps, logs = applied(np.array([np.nan, -np.inf, np.inf, 0, -1]))[:2]
    np.testing.assert_allclose(exps, np.exp([np.nan, -300, 300, 0, -1]), 1e-13)
    assert np.isnan(logs).all()
