"""Scenarios, derived quantities, rival models, history matching and the next measurement."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import LINE, LINE_PRIORS, TIME, assert_moments, line, line_data, line_posterior
from scipy import stats

import stochcal
from benchmarks import forecasts
from stochcal.analyses.history import history, implausibility
from stochcal.analyses.measure import ALL, measure
from stochcal.inference.posterior import Posterior

pytestmark = pytest.mark.slow

GAPS = np.abs(TIME[:, None] - TIME)
DELTA = {"sd": 0.3, "length": 0.5, "correlation": "exponential"}
WITH_DELTA = 0.04 * np.eye(12) + 0.09 * np.exp(-GAPS / 0.5)
Y = line_data()["value"].to_numpy()


def run(**changes):
    keys = {"simulator": line, "parameters": LINE_PRIORS, "observations": line_data()}
    return stochcal.run(**keys | {"discrepancy": "none", "design": {"settings": 30}} | changes)


def parts(result):
    return result.problem, result._surrogate, result._draws


@pytest.fixture(scope="module")
def plain():
    return run(name="plain", derived=lambda p, out: {"end": out["value"].iloc[-1]})


def test_a_derived_quantity_is_that_of_each_draw(plain):
    assert plain.summary["parameter"].tolist() == ["intercept", "slope", "end"]
    np.testing.assert_allclose(plain.draws["end"], plain.draws.eval("intercept + slope"), atol=0.01)


def test_a_derived_quantity_that_fails_is_one_line():
    with pytest.raises(stochcal.StudyError, match=r"derived: .*'ratio' must be a finite"):
        run(derived=lambda p, out: {"ratio": np.inf})


def test_a_scenario_carries_the_discrepancy_forward():
    def longer(p, _):
        time = np.append(TIME, [1.1, 3][: p["more"]])
        return pd.DataFrame({"time": time, "value": p["intercept"] + p["slope"] * time + p["lift"]})

    result = run(
        simulator=longer,
        parameters=LINE_PRIORS | {"more": 0, "lift": 0},
        discrepancy=DELTA,
        scenarios={"on": {"more": 2}, "lifted": {"more": 2, "lift": 1}},
        scenario_runs=1000,
    )
    time = np.append(TIME, [1.1, 3])
    prior = 1 + 4 * np.outer(time, time) + 0.09 * np.exp(-np.abs(time[:, None] - time) / 0.5)
    gain = prior[:, :12] @ np.linalg.inv(prior[:12, :12] + 0.04 * np.eye(12))
    mean = 1 + time / 2 + gain @ (Y - 1 - TIME / 2)
    sd = np.sqrt((prior - gain @ prior[:12]).diagonal())
    found = result.scenarios.query("scenario == 'on'")
    np.testing.assert_allclose((found["mean"] - mean) / sd, 0, atol=0.15)
    np.testing.assert_allclose(found["sd"], sd, rtol=0.1)
    np.testing.assert_allclose(result.scenario_differences[["lower", "upper"]], 1, atol=1e-6)


@pytest.mark.parametrize("name", ["linear", pytest.param("chain", marks=pytest.mark.thorough)])
def test_a_forecast_continues_the_realization_that_was_observed(name):
    for label, value in forecasts.measure((name, 1)).items():
        assert 0.85 < value < 0.95 if "covered" in label else value < 0.3, label


@pytest.mark.thorough
def test_a_smooth_random_curve_is_continued_from_noisy_data_past_the_studys_grid():
    keys, exact = forecasts.growth_case(np.random.default_rng(3))
    keys["parameters"] |= {"days": forecasts.SEEN, "cut": 0}
    longer = {"longer": {"days": forecasts.DAYS}}
    found = stochcal.run(**keys, scenarios=longer, discrepancy="none").scenarios[forecasts.SEEN :]
    np.testing.assert_allclose((found["mean"] - exact[0].mean(axis=1)) / found["sd"], 0, atol=0.4)
    np.testing.assert_allclose(found["sd"], exact[0].std(axis=1), rtol=0.3)


@pytest.mark.thorough
def test_a_forecast_in_other_units_is_as_sharp():
    keys, exact = forecasts.linear_case(np.random.default_rng(2))
    keys["parameters"] |= {"days": forecasts.SEEN, "cut": 0}
    keys["observations"][["value", "sd"]] *= 10
    keys["scenarios"] = {"longer": {"days": forecasts.DAYS}}
    found = stochcal.run(**keys, discrepancy={"kind": "multiplicative", "kappa": 10}).scenarios
    assert found["sd"][forecasts.SEEN] == pytest.approx(10 * exact[0, 0].std(), rel=0.1)


def test_rivals_have_the_exact_bayes_factor_and_the_scores_of_refitting(plain, tmp_path):
    order = np.random.default_rng(0).permutation(12)
    run(discrepancy=DELTA, observations=line_data().iloc[order], name="bent", results=tmp_path)
    found = stochcal.rivals(plain, tmp_path / "bent").set_index("study")
    evidence = {}
    for name, covariance in (("plain", 0.04 * np.eye(12)), ("bent", WITH_DELTA)):
        evidence[name] = line_posterior(Y, covariance)[2]
        total, mean = covariance + LINE @ np.diag([1, 4]) @ LINE.T, LINE @ [1, 0.5]
        refitted = sum(
            stats.multivariate_normal.logpdf(Y, mean, total)
            - stats.multivariate_normal.logpdf(Y[rest], mean[rest], total[rest][:, rest])
            for rest in ~np.eye(12, dtype=bool)
        )
        assert found.loc[name, "elpd_loo"] == pytest.approx(refitted, abs=0.2)
    factor = found.loc["bent", "log_bayes_factor"] - found.loc["plain", "log_bayes_factor"]
    assert factor == pytest.approx(evidence["bent"] - evidence["plain"], abs=0.15)

    with xr.open_datatree(tmp_path / "bent/posterior.nc") as tree:
        assert tree["log_likelihood"]["y"].dims == ("chain", "draw", "observation")
        np.testing.assert_allclose(tree["observed_data"]["y"], Y[order])
        fresh = tree["posterior_predictive"]["y"].mean(["chain", "draw"])
        assert np.corrcoef(fresh, Y[order])[0, 1] > 0.8
        prior = tree["prior"].to_dataset().to_dataframe()[list(LINE_PRIORS)]
        assert_moments(prior, np.array([1, 0.5]), np.array([1, 2]))


def test_rivals_of_other_observations_are_refused(plain):
    other = run(observations=line_data().assign(value=np.append(Y[:-1], 1)))
    with pytest.raises(stochcal.StudyError, match=r"different observations.*time 1"):
        stochcal.rivals(plain, other)


def test_history_matching_leaves_the_share_that_brute_force_does(plain):
    problem, surrogate, draws = parts(plain)
    of = implausibility(Posterior(problem, surrogate), draws)[0]
    share = np.mean(of(np.random.default_rng(0).standard_normal((100_000, 2))) <= 3)
    found = history(problem, surrogate, draws).tables["matches"]["share not ruled out"].item()
    assert 0.005 < share < 0.1
    assert found == pytest.approx(share, rel=0.3)


def test_history_matching_finds_nothing_for_a_simulator_that_cannot_fit():
    wavy = line_data().assign(value=Y + np.sin(12 * TIME))
    assert history(*parts(run(observations=wavy))).text[0].startswith("Nothing is left")


def test_measurements_are_ranked_as_the_closed_form_does(plain):
    problem, surrogate, draws = parts(plain)
    found = measure(problem, surrogate, plain.ensemble, draws).tables["measurements"].sort_index()
    covariance = line_posterior(Y, 0.04 * np.eye(12))[1]
    targets = np.array([[1, 0], [0, 1], [1, 1]])
    falls = (LINE @ covariance @ targets.T) ** 2 / np.outer(
        (LINE @ covariance @ LINE.T).diagonal() + 0.04,
        (targets @ covariance @ targets.T).diagonal(),
    )
    np.testing.assert_allclose(found[["intercept", "slope", "end"]], falls, atol=0.03)
    assert found[ALL].idxmax() == falls[:, :2].mean(axis=1).argmax()
