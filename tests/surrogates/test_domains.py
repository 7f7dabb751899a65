"""Outputs outside a transform's domain, against the posterior on a dense grid."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_moments, fit
from outcomes import finish
from scipy import stats

from stochcal.analyses.checks import findings
from stochcal.analyses.validate import synthetic_problems
from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.figures import figures
from stochcal.inference.calibrate import calibrate
from stochcal.inference.predict import predict, simulator_at
from stochcal.problem import Problem
from stochcal.study.load import build_study

T = np.arange(9.0)
PRIORS = {"a": {"low": 1, "high": 3}, "lag": {"low": 0, "high": 1.5}}
A, LAG = np.meshgrid(np.linspace(1, 3, 401), np.linspace(0, 1.5, 601))
GRID = np.column_stack([A.ravel(), LAG.ravel()])
FORWARD = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
SLOPE = {"log": lambda x: 1 / x, "log1p": lambda x: 1 / (1 + x), "sqrt": lambda x: 0.5 / x**0.5}


def rise(a, lag):
    """Negative at t = 0, which is not observed, and at t = 1 for a third of the prior."""
    return a * (1 - np.exp(-0.3 * (T - lag)))


def clipped(a, lag):
    return np.maximum(rise(a, lag), 0)


def from_zero(a, lag):
    return a * (1 - np.exp(-(0.1 + 0.5 * lag) * T))


def lowered(a, lag):
    return rise(a, lag) - 1


def keys_of(model, transform, lag=0.4, sd=0.05, **keys):
    """The observations have this sd on the transformed scale."""
    value = model(2, lag)[1:]
    return {
        "simulator": {"python": lambda p, rng: pd.DataFrame({"t": T, "value": model(**p)})},
        "observations": pd.DataFrame(
            {"t": T[1:], "value": value, "sd": sd / SLOPE[transform](value)}
        ),
        "parameters": PRIORS,
        "transform": transform,
        "discrepancy": "none",
        "design": {"settings": 60, "replicates": 1, "waves": 1},
        "sampler": {"ess": 600},
    } | keys


def exact_weights(model, transform, lag=0.4, sd=0.05):
    with np.errstate(all="ignore"):
        simulated = FORWARD[transform](model(GRID[:, :1], GRID[:, 1:])[:, 1:])
    residual = (simulated - FORWARD[transform](model(2, lag)[1:])) / sd
    return np.nan_to_num(np.exp(-(residual**2).sum(axis=1) / 2))


def assert_posterior(keys, weights, tolerance=0.2):
    problem = Problem(build_study(keys))
    draws = calibrate(problem, surrogate := fit(problem))
    sd = np.sqrt(np.cov(GRID.T, aweights=weights).diagonal())
    assert_moments(draws.table()[["a", "lag"]], np.average(GRID, 0, weights), sd, tolerance)
    return problem, surrogate, draws


@pytest.mark.parametrize("method", ["emulator", "deterministic", "published", "koh", "direct"])
@pytest.mark.slow
@pytest.mark.thorough
def test_a_zero_that_no_observation_needs_is_predicted_and_cuts_nothing(method):
    keys = keys_of(from_zero, "log", method=method)
    found = predict(*assert_posterior(keys, exact_weights(from_zero, "log")))
    at_zero = found.query("t == 0 and quantity != 'discrepancy'")[["mean", "lower", "upper"]]
    assert at_zero.abs().max(axis=None) < 0.02


@pytest.mark.parametrize("method", ["emulator", "published", "direct"])
@pytest.mark.parametrize(
    ("model", "transform"), [(clipped, "log"), (lowered, "log1p"), (rise, "sqrt")]
)
@pytest.mark.slow
@pytest.mark.thorough
def test_settings_outside_the_domain_have_no_likelihood(model, transform, method):
    keys, weights = keys_of(model, transform, method=method), exact_weights(model, transform)
    problem, surrogate, _ = assert_posterior(keys, weights)
    at = simulator_at(
        problem, surrogate, pd.DataFrame({"a": 2, "lag": [0.4, 1.3]}), pd.DataFrame({"t": [0]})
    )
    assert at["mean"][0] == pytest.approx(model(2, 0.4)[0], abs=0.02) and np.isnan(at["mean"][1])


@pytest.mark.parametrize("method", ["emulator", "published", "koh", "direct"])
@pytest.mark.slow
@pytest.mark.thorough
def test_a_posterior_that_presses_against_the_domain_ends_there(method):
    weights = exact_weights(rise, "sqrt", 0.8, 0.2)
    draws = assert_posterior(keys_of(rise, "sqrt", 0.8, 0.2, method=method), weights)[2]
    assert 0.97 < draws.table()["lag"].max() < 1.01


def test_a_given_ensemble_may_begin_with_an_impossible_run():
    theta = stats.qmc.scale(stats.qmc.Sobol(2, rng=0).random(64), [1, 0], [3, 1.5])
    theta = theta[np.argsort(-theta[:, 1])]
    design = pd.DataFrame({"run": range(64), "a": theta[:, 0], "lag": theta[:, 1]})
    outputs = design[["run"]].merge(pd.DataFrame({"t": T}), how="cross")
    outputs["value"] = clipped(theta[:, :1], theta[:, 1:]).ravel()
    keys = keys_of(clipped, "log", simulator={"ensemble": {"design": design, "outputs": outputs}})
    assert_posterior(keys, exact_weights(clipped, "log"))


def test_runs_that_leave_the_domain_by_chance_weigh_the_likelihood():
    def simulate(parameters, rng):
        survives = rng.random() > parameters["lag"] / 1.6
        return pd.DataFrame({"t": T, "value": from_zero(parameters["a"], 0.4) * survives})

    design = {"settings": 60, "replicates": 20, "waves": 1}
    keys = keys_of(from_zero, "log", simulator={"python": simulate}, design=design)
    weights = exact_weights(lambda a, lag: from_zero(a, 0.4), "log") * (1 - GRID[:, 1] / 1.6)
    assert_posterior(keys, weights)


def test_waves_the_report_and_validation_pass_over_impossible_runs(tmp_path):
    outcome = finish(keys_of(clipped, "log", design={"settings": 40, "replicates": 1}))
    figures(outcome, tmp_path)
    (found,) = findings(outcome)
    assert found.title.startswith(f"{(outcome.ensemble.settings['lag'] >= 1).sum()} of 40 runs")
    lags = [case.true["lag"] for case in synthetic_problems(outcome.problem, outcome.ensemble.grid)]
    assert 45 < len(lags) < 85 and max(lags) < 1


def test_when_no_run_will_do_the_run_and_the_coordinate_are_named_after_one_wave():
    calls = []

    def simulate(parameters, rng):
        calls.append(parameters)
        return pd.DataFrame({"t": T, "value": np.abs(T - 3)})

    keys = keys_of(from_zero, "log", simulator={"python": simulate}, design={"replicates": 1})
    with pytest.raises(StudyError, match=r"run at a = \S+, lag = \S+ the outputs at t 3 reach 0"):
        make_ensemble(Problem(build_study(keys)))
    assert len(calls) == 30


@pytest.mark.parametrize(("waves", "level"), [(1, "warning"), (4, "note")])
def test_a_posterior_beside_the_domains_edge_needs_runs_there(waves, level):
    design = {"settings": 60, "replicates": 1, "waves": waves}
    found = findings(finish(keys_of(clipped, "log", 0.97, 0.1, design=design)))
    assert [finding.level for finding in found if finding.check == "domain"] == [level]
