import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stochcal import StudyError
from stochcal.inference.draws import Draws, Scale
from stochcal.problem import Problem
from stochcal.study.load import build_study

RNG = np.random.default_rng
LAW = {"prior": "categorical", "choices": ["a", "b", "c"], "weights": [1, 3, 6]}
SHARES = {f"f{size}": {"prior": "share", "concentration": size} for size in (1, 2, 3)}
HALF = {"prior": "cauchy", "scale": 2, "low": 0}
OWN = {"prior": "gamma", "shape": {"low": 2, "high": 5}, "rate": 1, "per": "experiment"}
NORMAL = {"prior": "normal", "mean": 1, "sd": 2}


def space(parameters):
    observations = pd.DataFrame({"experiment": ["A", "B"], "value": 1.0})
    keys = {"simulator": len, "observations": observations, "parameters": parameters}
    return Problem(build_study(keys)).space


def drawn(parameters, count=20_000):
    own = space(parameters)
    return own.arguments.table(own.table(own.draw(count, RNG(0))))


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (HALF, stats.halfcauchy(0, 2)),
        ({"prior": "student_t", "df": 3, "location": 1, "scale": 2}, stats.t(3, 1, 2)),
        ({"prior": "integer", "low": -2, "high": 7}, stats.randint(-2, 8)),
    ],
)
def test_quantiles_are_scipys(prior, law):
    levels = np.array([1e-9, 0.01, 0.33, 0.77, 1 - 1e-6])
    found = space({"x": prior}).marginals["x"].quantile(levels)
    np.testing.assert_allclose(found, law.ppf(levels), rtol=1e-5)


def test_a_simulator_is_given_each_kind_as_what_it_is():
    table = drawn({"days": 40, "law": LAW, "n": {"prior": "integer", "low": 1, "high": 3}} | SHARES)
    assert [table[name].dtype.kind for name in ("days", "n", "f1")] == ["i", "i", "f"]
    assert table["law"].value_counts(normalize=True)[[*"abc"]].tolist() == pytest.approx(
        [0.1, 0.3, 0.6], abs=0.01
    )
    np.testing.assert_allclose(table[[*SHARES]].sum(axis=1), 1)
    np.testing.assert_allclose(table[[*SHARES]].cov(), stats.dirichlet([1, 2, 3]).cov(), atol=1e-3)


def test_correlated_normals_have_their_covariance():
    table = drawn({"x": NORMAL | {"correlation": {"z": -0.7}}, "y": NORMAL, "z": NORMAL})
    np.testing.assert_allclose(
        table[["x", "z", "y"]].cov(), [[4, -2.8, 0], [-2.8, 4, 0], [0, 0, 4]], atol=0.12
    )


@pytest.mark.parametrize(
    "parameters",
    [{"law": LAW}, SHARES, {"x": NORMAL | {"correlation": {"y": 0.5}}, "y": HALF}, {"x": OWN}],
    ids=["choice", "shares", "correlated", "hierarchy"],
)
def test_draws_go_back_to_standard_normals_that_give_them_again(parameters):
    own = space(parameters)
    z = own.to_normal(theta := own.draw(5000, RNG(0)), RNG(1))
    np.testing.assert_allclose(own.from_normal(z), theta, rtol=1e-6)
    np.testing.assert_allclose(np.cov(z.T), np.eye(z.shape[1]), atol=0.06)


def test_an_earlier_posterior_keeps_its_curved_shape_and_its_bounds(tmp_path):
    x = RNG(0).normal(size=8000)
    y = np.exp(x**2 / 2 + 0.2 * RNG(1).normal(size=8000))
    scales = {"old": Scale((0, np.inf), True, False)}
    Draws(["x", "old"], np.stack([x, y], -1).reshape(8, -1, 2), scales=scales).save(
        tmp_path / "p.nc"
    )
    earlier = {"prior": "posterior", "file": tmp_path / "p.nc"}
    own = space({"x": earlier, "y": earlier | {"name": "old"}})
    ours = own.from_normal(z := RNG(2).normal(size=(8000, 2)))
    np.testing.assert_allclose(own.to_normal(ours), z, atol=1e-4)
    assert stats.ks_2samp(ours[:, 1], y).statistic < 0.03
    assert (
        stats.ks_2samp(np.log(ours[:, 1]) - ours[:, 0] ** 2 / 2, np.log(y) - x**2 / 2).statistic
        < 0.05
    )


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"x": 1}, "all fixed"),
        ({"x": {"prior": "share"}}, "only share"),
        ({"x": LAW | {"weights": [1]}}, "as many `weights`"),
        ({"x": {"prior": "integer", "low": 0.5, "high": 3}}, r"parameters\.x\.low"),
        ({"x": NORMAL | {"mean": NORMAL}}, "only with `per: experiment`"),
        ({"x": NORMAL | {"sd": NORMAL, "per": "experiment"}}, "`sd` must be positive"),
        ({"x": NORMAL | {"correlation": {"y": 0.5}}}, "correlated with 'y'"),
        ({"x": OWN, "x_shape": NORMAL}, "one name"),
        (
            {n: NORMAL | {"correlation": {m: -0.9}} for n, m in zip("xyz", "yzx", strict=True)},
            "contradict",
        ),
    ],
)
def test_impossible_priors_are_refused_by_their_cause(parameters, words):
    with pytest.raises(StudyError, match=words):
        space(parameters)
