"""Synthetic ensembles whose runs each have a site of their own."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import LINE_PRIORS, assert_moments, line_posterior
from scipy import stats
from studies import Tiny

import stochcal
from stochcal.core import storage
from stochcal.core.errors import StudyError
from stochcal.data.matrices import with_tables
from stochcal.inference.calibrate import calibrate
from stochcal.inference.campaign import Campaign
from stochcal.inference.joint import processes_of
from stochcal.inference.posterior import Posterior
from stochcal.inference.predict import predict, simulator_at
from stochcal.pipeline.check import check
from stochcal.problem import Problem
from stochcal.study.load import build_study
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.gp.heteroscedastic import fit_heteroscedastic
from stochcal.surrogates.gp.regression import fit_regression

NAMES = ["intercept", "slope"]
SITES = np.repeat(np.random.default_rng(1).random((8, 2)), 2, axis=0)
ERROR_SD = 0.1


def mean(x, y, intercept, slope):
    return intercept + slope * x + y


def noise_sd(x):
    return 0.05 * 10**x


def table(points=150, replicates=8):
    rng = np.random.default_rng(0)
    unit = stats.qmc.LatinHypercube(4, rng=rng).random(points)
    inputs = np.repeat(stats.qmc.scale(unit, [0, 0, -2, -5], [1, 1, 4, 6]), replicates, axis=0)
    values = rng.normal(mean(*inputs.T), noise_sd(inputs[:, 0]))
    return pd.DataFrame(inputs, columns=["x", "y", *NAMES]).assign(value=values)


def observations(observed="realization"):
    rng = np.random.default_rng(2)
    noise = np.repeat(rng.normal(0, noise_sd(SITES[::2, 0])), 2) * (observed == "realization")
    field = mean(*SITES.T, 1.4, -0.6) + noise
    frame = pd.DataFrame(SITES, columns=["x", "y"])
    return frame.assign(value=rng.normal(field, ERROR_SD), sd=ERROR_SD)


def exact(observed="realization"):
    shared = (SITES[:, None] == SITES).all(axis=2) * noise_sd(SITES[:, 0]) ** 2
    covariance = ERROR_SD**2 * np.eye(len(SITES)) + shared * (observed == "realization")
    columns = np.column_stack([np.ones(len(SITES)), SITES[:, 0]])
    values = observations(observed)["value"].to_numpy() - SITES[:, 1]
    centre, spread, _ = line_posterior(values, covariance, columns)
    return centre, np.sqrt(np.diag(spread))


def keys_of(runs=None, sites_in="design", **keys):
    runs = (table() if runs is None else runs).reset_index(drop=True).reset_index(names="run")
    own = {"design": ["x", "y", *NAMES], "outputs": NAMES}[sites_in]
    tables = {"design": runs[["run", *own]], "outputs": runs.drop(columns=own)}
    study = {"parameters": LINE_PRIORS, "observations": observations(), "discrepancy": "none"}
    return {"simulator": {"ensemble": tables}, **study, **keys}


def problem_of(*given, **keys):
    return Problem(build_study(keys_of(*given, **keys)))


def fitted(problem):
    return emulate(problem, Campaign(problem).ensemble())


@pytest.mark.parametrize("observed", ["realization", "mean"])
def test_repeated_observations_off_the_design_give_the_exact_posterior(observed):
    problem = problem_of(
        table(replicates=200), observed=observed, observations=observations(observed)
    )
    surrogate = fitted(problem)
    assert len(surrogate.processes[0].processes[0].inputs) == 150
    assert_moments(calibrate(problem, surrogate).table(), *exact(observed), 0.25)


def test_the_sites_may_stand_in_either_table():
    first, second = (problem_of(sites_in=name).given_ensemble for name in ("design", "outputs"))
    pd.testing.assert_frame_equal(first.grid, second.grid)
    np.testing.assert_array_equal(first.values, second.values)


def test_an_array_of_replicates_is_the_same_ensemble():
    runs = table()
    arrays = (runs.iloc[::8, :4], runs["value"].to_numpy().reshape(150, 8, 1))
    given = Problem(build_study(with_tables(keys_of(simulator=arrays), None, None)))
    np.testing.assert_array_equal(given.given_ensemble.values, problem_of().given_ensemble.values)


def test_any_site_is_predicted_with_its_own_noise(tmp_path):
    corners = pd.DataFrame({"x": [0, 0.5, 1, 1.05], "y": [0, 0.5, 1, -0.05]})
    problem = problem_of(table(replicates=40), predict=corners, discrepancy="additive")
    storage.save(fitted(problem), tmp_path / "koh.nc")
    surrogate = storage.load(tmp_path / "koh.nc")
    at = simulator_at(problem, surrogate, pd.DataFrame({"intercept": [1], "slope": [2]}), corners)
    np.testing.assert_allclose(at["mean"], mean(corners["x"], corners["y"], 1, 2), atol=0.1)
    np.testing.assert_allclose(at["replicate_sd"], noise_sd(corners["x"]), rtol=0.2)
    found = predict(problem, surrogate, calibrate(problem, surrogate))
    field = found.query("quantity == 'field'").tail(4)
    assert (field["sd"].to_numpy() > 0.8 * noise_sd(corners["x"])).all()
    assert len(processes_of(surrogate)) == 1, "the noise's hyperparameters are not sampled"


@pytest.mark.parametrize("kind", ["counts", "mostly single"])
def test_the_noise_is_found_without_normal_or_equal_replicates(kind):
    rng = np.random.default_rng(0)
    inputs = rng.random((400, 2))
    variance = 0.3 * 30 ** inputs[:, 0]
    if kind == "counts":
        runs = [rng.poisson(each, 4) for each in variance]
    else:  # Only the noisy end has replicates.
        runs = [rng.normal(0, each**0.5, 5 if each > 4 else 1) for each in variance]
    statistics = np.transpose([[own.mean(), own.var() * len(own)] for own in runs])
    noise = fit_heteroscedastic(inputs, *statistics, np.array([len(own) for own in runs]))[1]
    ratios = pd.Series(noise(inputs) / variance).groupby(inputs[:, 0] // (1 / 3)).mean()
    np.testing.assert_allclose(ratios, 1, atol=0.3)


def test_replicates_that_agree_have_no_noise():
    runs = table(40, 3)
    problem = problem_of(runs.assign(value=mean(*runs.to_numpy().T[:4])))
    at = simulator_at(problem, fitted(problem), pd.DataFrame({"intercept": [1], "slope": [2]}))
    assert at["replicate_sd"].max() < 1e-9


def test_rows_left_out_together_are_predicted_as_if_never_run():
    rng = np.random.default_rng(0)
    inputs = rng.random((30, 2))
    (process,) = fit_regression(inputs, np.sin(3 * inputs[:, :1]), np.full((30, 1), 0.01)).processes
    rest = type(process)(
        process.hyperparameters, process.inputs[3:], process.targets[3:], process.noise[3:]
    )
    centre, variance = rest.predict(process.inputs[:3])
    error, total = process.leave_out(np.arange(3))
    np.testing.assert_allclose(error, process.targets[:3] - centre, atol=1e-6)
    np.testing.assert_allclose(total, variance + process.noise[:3], rtol=1e-5)


def test_runs_with_their_own_times_at_their_own_loads_are_read():
    runs = table(40, 2).reset_index(names="run")
    tables = {"design": runs[["run", "x", *NAMES]], "outputs": runs[["run", "y", "value"]]}
    problem = problem_of(simulator={"ensemble": tables})
    assert np.isfinite(Posterior(problem, fitted(problem)).log_likelihood(np.ones((1, 2)))).all()


@pytest.mark.parametrize(
    ("points", "keys", "message"),
    [
        (2001, {}, "2,001 distinct points.*keep fewer"),
        (2001, {"method": "koh"}, "2,001 distinct points.*keep fewer"),
        (40, {"method": "published"}, "`method: koh` takes any design of up to 2,000"),
        (40, {"analyses": ["sensitivity"]}, "`sensitivity` needs runs that share one grid"),
    ],
)
def test_check_refuses_what_the_run_refuses(points, keys, message, tmp_path):
    keys = keys_of(table(points, 1), **keys)
    with pytest.raises(StudyError, match=message):
        list(check(Problem(build_study(keys)), tmp_path / "study.yaml", tmp_path))
    with pytest.raises(StudyError, match=message):
        stochcal.run(**keys)


def test_a_lost_row_does_not_pass_for_a_scattered_design():
    runs = table(20, 2).reset_index(names="run")
    outputs = runs[["run", "value"]].merge(pd.DataFrame({"x": [0, 1.0]}), how="cross")
    tables = {"design": runs[["run", *NAMES]], "outputs": outputs[1:]}
    keys = {"simulator": {"ensemble": tables}, "observations": observations().drop(columns="y")}
    with pytest.raises(StudyError, match="runs must share one grid"):
        fitted(problem_of(**keys))
    assert fitted(problem_of(**keys, method="koh")).is_scattered


@pytest.mark.slow
def test_the_report_warns_of_far_sites_and_of_noise_that_a_run_shares(tmp_path):
    rng, runs = np.random.default_rng(0), table(20, 4).reset_index(names="run")
    places = np.repeat(rng.random((20, 5)), 4, axis=0)
    values = mean(places, 0, *runs[NAMES].to_numpy().T[..., None]) + rng.normal(0, 0.1, (80, 1))
    outputs = pd.DataFrame(
        {"run": np.repeat(runs["run"], 5), "x": places.ravel(), "value": values.ravel()}
    )
    keys = keys_of(
        simulator={"ensemble": {"design": runs[["run", *NAMES]], "outputs": outputs}},
        observations=pd.DataFrame({"x": [0.2, 0.7, 2], "value": [1.3, 1, 0.2], "sd": 0.1}),
    )
    stochcal.run(**keys, results=tmp_path)
    findings = json.loads((tmp_path / "study/verdict.json").read_text())["findings"]
    assert {"sites", "run correlation"} <= {finding["check"] for finding in findings}


@pytest.mark.slow
@pytest.mark.thorough
def test_one_file_of_runs_goes_through_the_command_with_no_method(tmp_path):
    tables = {"design": "runs.csv", "outputs": "runs.csv"}
    tiny = Tiny(tmp_path, simulator={"ensemble": tables}, parameters=LINE_PRIORS)
    table().to_csv(tiny.folder / "runs.csv", index=False)
    observations().to_csv(tiny.folder / "observed.csv", index=False)
    assert "scattered: 150 distinct points" in tiny.command("check").stdout
    assert "report" in tiny.run("--cores", "1")
    assert json.loads((tiny.results / "verdict.json").read_text())["status"] == "passed"
    assert "koh, since the runs share no grid" in (tiny.results / "report.html").read_text()
    result = stochcal.load(tiny.results)
    assert_moments(result.draws, *exact(), 0.3)
    assert len(result.predict({"x": 1.0, "y": 1.0})) == 4
    assert "needs runs that share one grid" in tiny.command("next").stderr
