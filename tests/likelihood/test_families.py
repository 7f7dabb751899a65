import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from stochcal.likelihood.families import POISSON_DISPERSION, Continuous, Counts
from stochcal.likelihood.filtered import FilteredLikelihood
from stochcal.likelihood.gaussian import GaussianLikelihood
from stochcal.likelihood.moments import MixtureComponent, Moments
from stochcal.problem import Problem
from stochcal.study.load import build_study


def one(value):
    return np.full((1, 1), float(value))


LAWS = {
    "normal": (Continuous(one(0.3)), 1.4, lambda f: stats.norm(f, 0.3)),
    "student": (Continuous(one(0.3), df=one(3)), 1.4, lambda f: stats.t(3, f, 0.3)),
    "outlier": (Continuous(one(0.05), df=one(4)), 9, lambda f: stats.t(4, f, 0.05)),
    "relative": (
        Continuous(one(0.1), one(0.1)),
        1.4,
        lambda f: stats.norm(f, np.hypot(0.1, f / 10)),
    ),
    "poisson": (Counts(None, one(POISSON_DISPERSION)), 5, lambda f: stats.poisson(np.exp(f))),
    "dispersed": (Counts(None, one(2)), 1, lambda f: stats.nbinom(2, 2 / (2 + np.exp(f)))),
    "binomial": (Counts(one(20)), 11, lambda f: stats.binom(20, special.expit(f))),
}


@pytest.mark.parametrize("sd", [0.01, 0.5])
@pytest.mark.parametrize("side", [0, -1, 1])
@pytest.mark.parametrize("name", LAWS)
def test_tilted_moments_are_those_of_quadrature(name, side, sd):
    (family, y, law), f = LAWS[name], 1 + sd * np.linspace(-9, 9, 4001)
    own, is_count = law(f), isinstance(family, Counts)
    likelihood = {-1: own.cdf(y), 1: own.sf(y - is_count)}.get(side)
    likelihood = likelihood if side else (own.pmf if is_count else own.pdf)(y)
    weights = likelihood * stats.norm.pdf(f, 1, sd)
    mean = np.average(f, weights=weights)
    variance = np.average((f - mean) ** 2, weights=weights)
    found = family.tilt(one(y), side, one(1), one(sd**2))
    slack = 0.03 if name == "relative" and side else 0.005
    assert found.log_z.item() == pytest.approx(np.log(integrate.trapezoid(weights, f)), abs=slack)
    assert 1 + sd**2 * found.slope.item() == pytest.approx(mean, abs=slack * sd)
    assert 1 - sd**2 * found.curvature.item() == pytest.approx(variance / sd**2, abs=2 * slack)


@pytest.mark.parametrize("name", LAWS)
def test_quantile_residuals_of_the_familys_own_draws_are_standard_normal(name):
    rng, shape = np.random.default_rng(0), (3000, 1)
    family = LAWS[name][0].at(np.zeros(3000, int))
    y = family.draw(rng.normal(1, 0.3, shape), rng)
    scores = family.normal_scores(y, np.zeros(3000), np.ones(shape), np.full(shape, 0.09))
    assert stats.kstest(scores[:, 0], "norm").statistic < 0.03


def likelihoods(grid, **keys):
    """Both, for normal errors, random loadings and a random mean."""
    rng = np.random.default_rng(0)
    observations = grid.assign(value=rng.normal(size=len(grid)), sd=rng.uniform(0.3, 1, len(grid)))
    keys |= {"simulator": len, "parameters": {"a": {"low": 0, "high": 1}}}
    model = Problem(build_study(keys | {"observations": observations})).observation_model(grid)
    mean, loadings = rng.normal(size=(len(grid), 3)), rng.normal(size=(len(grid), 2))
    moments = Moments(mean, loadings, rng.random((2, 3)), rng.normal(size=(1, len(grid), 3)))
    values = {name: rng.uniform(0.5, 2, 3) for name in model.priors}

    def components(_):
        return lambda theta: iter([MixtureComponent(np.arange(3), moments)])

    both = (kind(model, components, None) for kind in (GaussianLikelihood, FilteredLikelihood))
    return *both, moments, values


TIMES = pd.DataFrame({"t": np.arange(9.0) ** 1.3})
STATES = pd.DataFrame({"state": ["u", "v"]}).merge(TIMES, how="cross")
FORMS = {
    "none": (STATES, "none"),
    "two states": (STATES, "both"),
    "periodic": (STATES, {"period": 4, "correlation": "exponential"}),
    "dense": (STATES, {"correlation": "gaussian"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_filtering_is_exact_for_normal_errors(form):
    gaussian, filtered, _, values = likelihoods(FORMS[form][0], discrepancy=FORMS[form][1])
    theta = np.zeros((3, 1))
    for method in ("log_likelihood", "left_out"):
        theirs, ours = (getattr(each, method)(theta, values) for each in (gaussian, filtered))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    theirs, ours = (each.residuals(theta, values) for each in (gaussian, filtered))
    np.testing.assert_allclose(ours.standardised, theirs.standardised, atol=1e-4)
    np.testing.assert_allclose(ours.delta, theirs.delta, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_leave_one_out_densities_are_those_of_the_dense_covariance(form):
    gaussian, _, moments, values = likelihoods(FORMS[form][0], discrepancy=FORMS[form][1])
    linear, found = (
        gaussian.model.linear(moments, values),
        gaussian.left_out(np.zeros((3, 1)), values),
    )
    precision = np.array([linear.solve(np.outer(unit, np.ones(3))) for unit in np.eye(len(found))])
    for own, residual, ours in zip(precision.T, linear.residual.T, found.T, strict=True):
        covariance, whole = np.linalg.inv(own), stats.multivariate_normal.logpdf
        for at, kept in enumerate(~np.eye(len(own), dtype=bool)):
            rest = whole(residual[kept], cov=covariance[np.ix_(kept, kept)])
            assert ours[at] == pytest.approx(whole(residual, cov=covariance) - rest, abs=1e-6)
