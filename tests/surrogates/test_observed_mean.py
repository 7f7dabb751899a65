"""Data that measure a noisy simulator's mean, against the closed form of a line's posterior."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import LINE, TIME, assert_moments, fit, line, line_data, line_posterior, line_problem

import stochcal
from stochcal.analyses.validate import synthetic_problems, validate
from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.inference.calibrate import calibrate
from stochcal.inference.posterior import Posterior
from stochcal.inference.predict import predict, simulator_at

NAMES = ["intercept", "slope"]
DATA = line_data()
MEAN, COVARIANCE, _ = line_posterior(DATA["value"].to_numpy(), 0.04 * np.eye(len(TIME)))
SD = np.sqrt(np.diag(COVARIANCE))
# On the log scale these are the same data, with the same error.
EXPONENTIAL = DATA.assign(value=np.exp(DATA["value"]), sd=0.2 * np.exp(DATA["value"]))
ONE_SHOT = {"settings": 40, "replicates": 100, "waves": 1}
METHODS = {
    "emulator": {},
    "waves": {"design": {"settings": 50, "replicates": 80}},
    "deterministic": {"method": "deterministic"},
    "published": {"method": "published"},
    "koh": {"method": "koh", "design": {"settings": 16, "replicates": 250}},
}


def noisy(parameters, rng):
    """Its noise is twice the observations' error."""
    table = line(parameters, rng)
    return table.assign(value=rng.normal(table["value"], 0.4))


def skewed(parameters, rng):
    """The log of its mean is the line. It is not lognormal, and one value in ten is zero."""
    table = line(parameters, rng)
    factor = rng.gamma(4, 1 / 4, len(table)) * (rng.random(len(table)) < 0.9) / 0.9
    return table.assign(value=np.exp(table["value"]) * factor)


def lognormal(parameters, rng):
    table = line(parameters, rng)
    return table.assign(value=np.exp(rng.normal(table["value"] - 0.6**2 / 2, 0.6)))


def problem_of(simulate=noisy, **keys):
    keys = {"design": ONE_SHOT, "observed": "mean"} | keys
    return line_problem(simulator={"python": simulate}, **keys)


@pytest.mark.parametrize("transform", ["none", "log"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
@pytest.mark.thorough
def test_each_method_gives_the_posterior_of_the_noiseless_line(method, transform):
    logs = {"simulate": skewed, "observations": EXPONENTIAL, "transform": "log"}
    problem = problem_of(**METHODS[method], **(logs if transform == "log" else {}))
    draws = calibrate(problem, surrogate := fit(problem))
    assert_moments(draws.table(), MEAN, SD, 0.25)

    found = dict(list(predict(problem, surrogate, draws).groupby("quantity")))
    ends = {name: own[["lower", "upper"]].to_numpy() for name, own in found.items()}
    np.testing.assert_allclose(ends["field"], ends["simulator"])
    variance = np.diag(LINE @ COVARIANCE @ LINE.T)
    for name, sd in (("field", np.sqrt(variance)), ("observation", np.sqrt(variance + 0.04))):
        own = np.log(ends[name]) if transform == "log" else ends[name]
        np.testing.assert_array_less(np.abs(own.mean(axis=1) - LINE @ MEAN), 0.6 * sd)
        np.testing.assert_allclose(np.ptp(own, axis=1) / 3.92, sd, rtol=0.25)


@pytest.mark.parametrize("transform", ["log", "log1p", "sqrt"])
def test_prepared_runs_average_to_the_transform_of_the_mean(transform):
    """With four replicates, the transform of their mean would be too low by several sds."""
    design = {"settings": 300, "replicates": 4, "waves": 1}
    narrow = {name: {"prior": "uniform", "low": 1, "high": 1.001} for name in NAMES}
    keys = {"observations": EXPONENTIAL, "parameters": narrow, "design": design}
    problem = problem_of(skewed, transform=transform, **keys)
    means = problem.prepare(make_ensemble(problem)).means
    errors = (means - getattr(np, transform)(np.exp(LINE @ [1, 1]))).ravel()
    assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(len(errors))


def test_the_simulator_is_summarised_in_the_users_units():
    problem = problem_of(skewed, observations=EXPONENTIAL, transform="log")
    at = simulator_at(problem, fit(problem), pd.DataFrame({"intercept": [1], "slope": [0.5]}))
    mean = np.exp(LINE @ [1, 0.5])
    np.testing.assert_allclose(at["mean"], mean, rtol=0.06)
    np.testing.assert_allclose(at["replicate_sd"], mean * np.sqrt(1.25 / 0.9 - 1), rtol=0.15)


@pytest.mark.parametrize("method", ["emulator", "koh"])
@pytest.mark.slow
def test_single_runs_gain_half_the_variance_of_their_logs(method):
    design = {"settings": 300 if method == "emulator" else 80, "replicates": 1, "waves": 1}
    keys = {"observations": EXPONENTIAL, "transform": "log", "design": design, "method": method}
    problem = problem_of(lognormal, **keys)
    posterior = Posterior(problem, fit(problem))
    residual = posterior.likelihood.residuals(MEAN[None], {}).residual[:, 0]
    # The mean of logs is lower by 0.18.
    assert abs((DATA["value"] - residual - LINE @ MEAN).mean()) < 0.07


@pytest.mark.parametrize("method", ["emulator", "deterministic", "published", "koh"])
@pytest.mark.slow
def test_the_variance_that_the_noise_gives_the_emulator_stays(method):
    """With data that have next to no error, χ² at the truth tests that variance alone."""
    data, squares = DATA.assign(value=LINE @ [1.4, -0.6], sd=1e-3), []
    for seed in range(8):
        design = {"settings": 20, "replicates": 5, "waves": 1}
        problem = problem_of(observations=data, design=design, method=method, seed=seed)
        found = Posterior(problem, fit(problem)).likelihood.residuals(np.array([[1.4, -0.6]]), {})
        assert not found.noise_variance.any()
        squares.append([found.standardised**2, found.misfit])
    one_by_one, jointly = np.mean(squares, axis=(0, 2, 3))
    assert 0.4 < one_by_one < 1.8 and jointly < 1.8


def test_a_closed_form_loses_its_covariance_and_a_noisy_run_is_refused():
    def moments(parameters):
        return line(parameters, None), 0.16 * np.eye(len(TIME))

    keys = {"method": "direct", "design": {"settings": 8, "replicates": 3}}
    problem = problem_of(closed_form=moments, **keys)
    found = Posterior(problem, fit(problem)).log_likelihood(theta := np.array([[1, 0], [1.5, -1]]))
    squares = ((DATA["value"].to_numpy() - theta @ LINE.T) ** 2).sum(axis=1)
    np.testing.assert_allclose(np.diff(found), -np.diff(squares) / 0.08)
    with pytest.raises(StudyError, match="cannot stand for its mean"):
        fit(problem_of(**keys))


def test_validation_makes_its_data_from_the_mean():
    data = EXPONENTIAL.assign(sd=EXPONENTIAL["sd"] / 10)
    validation = {"truths": 5, "replicates": 400}
    problem = problem_of(skewed, observations=data, transform="log", validation=validation)
    for case in synthetic_problems(problem, data.assign(state="value")[["state", "time"]]):
        np.testing.assert_allclose(case.values, LINE @ list(case.true.values()), atol=0.13)
        assert case.leftover == pytest.approx(np.sqrt(1.25 / 0.9 - 1) / 20 / 0.02, rel=0.15)


@pytest.mark.slow
def test_validation_says_when_it_averages_too_few_runs():
    design = {"settings": 12, "replicates": 4}
    problem = problem_of(design=design, validation={"truths": 5, "replicates": 4})
    assert "raise `validation.replicates`" in validate(problem).text[-1]


@pytest.mark.slow
def test_no_check_mistakes_the_noise_for_a_fault(tmp_path):
    design = ONE_SHOT | {"replicates": 30}
    keys = {"parameters": problem_of().study.parameters, "design": design, "observed": "mean"}
    stochcal.run(simulator=noisy, observations=DATA, discrepancy="none", results=tmp_path, **keys)
    assert json.loads((tmp_path / "study/verdict.json").read_text())["status"] == "passed"
    assert stochcal.load(tmp_path / "study").problem.study.observed == "mean"
