"""The river's closed form against its own runs and against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_moments, fit
from scipy import stats
from statsmodels.tsa.arima_process import arma_acovf

from stochcal.analyses.holdout import crps
from stochcal.builtin.river.closed_form import RiverMoments
from stochcal.builtin.river.model import RiverModel
from stochcal.builtin.river.synthetic import MARKOV_TRUTH, markov_record
from stochcal.data.grid import locate
from stochcal.inference.draws import Draws
from stochcal.inference.posterior import Posterior
from stochcal.inference.predict import predictive_draws
from stochcal.likelihood.layout import Layout
from stochcal.problem import Problem
from stochcal.sampling.population import resample
from stochcal.study.load import build_study

RECORD = markov_record(2).drop(range(300, 320))
AIR = RECORD[["date", "air_c"]].set_axis(["date", "value"], axis=1).reset_index(drop=True)
NUISANCES = {
    "error_sd_water": 0.1,
    "discrepancy_sd_water": 0.5,
    "discrepancy_length_water": 15,
    "periodic_sd_water": 0.7,
}


def plain_mean(p):
    """The equations, day by day, with no forcing where there is no air."""
    calendar = AIR.set_index("date")["value"].asfreq("D")
    s, known = calendar.index.day_of_year.to_numpy(), calendar.notna().to_numpy()
    waves = np.column_stack([s**0, np.sin(2 * np.pi * s / 365), np.cos(2 * np.pi * s / 365)])
    anomaly = (calendar - waves @ np.linalg.lstsq(waves[known], calendar[known])[0]).fillna(0)
    residual = [0, 0]
    for k, air in zip(waves @ [p["K"], p["K_sin"], p["K_cos"]], anomaly, strict=True):
        residual.append(p["A1"] * residual[-1] + p["A2"] * residual[-2] + k * air)
    return (p["a1"] + p["a2"] * np.sin(2 * np.pi * (s - p["s0"]) / 365) + residual[2:])[known]


def noise_covariance(p, day):
    by_lag = arma_acovf([1, -p["A1"], -p["A2"]], [1], day.max() + 1, p["sigma"] ** 2)
    return by_lag[np.abs(day[:, None] - day)]


def make_problem(simulator=(), **keys):
    water = RECORD.sample(250, random_state=0)
    river = {"builtin": "river", "air": AIR, "weather": "model" in simulator, **dict(simulator)}
    keys |= {"simulator": river, "observations": {"frame": water, "value": "water_c"}}
    return Problem(build_study(keys | {"design": {"settings": 4, "replicates": 1}}))


def dense(problem, surrogate, p):
    """On every day with air: the mean, and the covariances of the noise and of δ."""
    day = (AIR["date"] - AIR["date"][0]).dt.days.to_numpy()
    size = problem.observation_model(surrogate.grid).states["water"].field.cycle.size(day)
    apart, variances = np.abs(day[:, None] - day), 1 / np.array([2, 2, 2, 3, 4, 5]) ** 2
    repeating = np.cos(2 * np.pi * apart[..., None] * np.arange(6) / 365.25) @ variances
    delta = size * size.T * p["discrepancy_sd_water"] ** 2
    delta *= np.exp(-apart / p["discrepancy_length_water"])
    delta += p["periodic_sd_water"] ** 2 * repeating / variances.sum()
    return plain_mean(p), size * size.T * noise_covariance(p, day), delta


@pytest.fixture(scope="module")
def case():
    problem = make_problem({"floor": False})
    return problem, fit(problem), np.flatnonzero(AIR["date"].isin(problem.observations["date"]))


@pytest.mark.parametrize("floored", [False, True])
def test_runs_have_the_closed_forms_mean_and_sd(floored):
    river, rng = RiverModel(AIR, True, floored, True), np.random.default_rng(0)
    runs = np.array([river(MARKOV_TRUTH, rng)["value"] for _ in range(1500)])
    grid = AIR[["date"]].assign(state="water")[["state", "date"]]
    layout = Layout.of(grid, locate(grid, grid))
    theta = np.array([list(MARKOV_TRUTH.values())])
    (part,) = RiverMoments(river, None).components(layout, list(MARKOV_TRUTH))(theta)
    mean, sd = part.moments.mean[:, 0], np.sqrt(part.moments.noise_variance(layout)[:, 0])
    np.testing.assert_allclose(runs.mean(axis=0), mean, atol=0.06)
    np.testing.assert_allclose(runs.std(axis=0), sd, atol=0.05)
    assert (runs.min() == 0) == floored
    if not floored:
        np.testing.assert_allclose(mean, plain_mean(MARKOV_TRUTH), atol=1e-9)
        expected = noise_covariance(MARKOV_TRUTH, np.arange(4))
        np.testing.assert_allclose(np.cov(runs[:, :4].T), expected, atol=0.04)


@pytest.mark.parametrize("lags", [(0.8, -0.1), (1.3, -0.6), (0.3, 0.3), (0, 0)])
def test_the_markov_likelihood_equals_the_dense_one(case, lags):
    problem, surrogate, seen = case
    p = MARKOV_TRUTH | NUISANCES | dict(zip(("A1", "A2"), lags, strict=True))
    mean, noise, delta = dense(problem, surrogate, p)
    covariance = (noise + delta)[np.ix_(seen, seen)] + 0.1**2 * np.eye(len(seen))
    expected = stats.multivariate_normal(mean[seen], covariance).logpdf(
        problem.observations["value"]
    )
    posterior = Posterior(problem, surrogate)
    points = pd.DataFrame([p, p | {"A1": 1.2, "A2": -0.1}])[posterior.space.names].to_numpy(float)
    np.testing.assert_allclose(posterior.log_likelihood(points), [expected, -np.inf], rtol=1e-7)


def particle_filter(p, day, data, rng, size=20_000):
    """Of a floored river with an exponential δ, over every day of the calendar."""
    sds, memory = (p["sigma"], p["discrepancy_sd_water"]), np.exp(-1 / 15)
    stationary = noise_covariance(p, np.arange(2))
    now, before = rng.multivariate_normal([0, 0], stationary, size).T
    delta, total = rng.normal(0, sds[1], size), 0
    for today in range(day.max() + 1):
        now, before = p["A1"] * now + p["A2"] * before + rng.normal(0, sds[0], size), now
        delta = memory * delta + rng.normal(0, sds[1] * np.sqrt(1 - memory**2), size)
        for mean, y in data[day == today]:
            weights = stats.norm.pdf(y, p["kappa_water"] * np.maximum(mean + now, 0) + delta, 0.4)
            kept = resample(weights, rng.random())
            now, before, delta = now[kept], before[kept], delta[kept]
            total += np.log(weights.mean())
    return total


@pytest.mark.parametrize(("delta_sd", "kappa"), [(1e-6, 1), (0.3, 0.8)])
def test_the_likelihood_on_the_floor_is_a_particle_filters(delta_sd, kappa):
    p = MARKOV_TRUTH | {"a1": 0.5, "a2": 1, "sigma": 1, "A1": 1.2, "A2": -0.5, "kappa_water": kappa}
    p |= NUISANCES | {"discrepancy_sd_water": delta_sd, "error_sd_water": 0.4}
    rng = np.random.default_rng(0)
    water = RiverModel(AIR, True, True, True)(p, rng)["value"] * kappa + rng.normal(
        0, 0.4, len(AIR)
    )
    problem = make_problem({"floor": True}, discrepancy={"kind": "both", "period": None})
    posterior = Posterior(problem, fit(problem))
    posterior.model.values[:] = water[observed := AIR["date"].isin(problem.observations["date"])]
    found = posterior.log_likelihood(np.array([[p[name] for name in posterior.space.names]]))
    day = (AIR["date"] - AIR["date"][0]).dt.days.to_numpy()[observed]
    data = np.column_stack([plain_mean(p), water])[observed]
    assert found[0] == pytest.approx(particle_filter(p, day, data, rng), abs=0.6)


def test_threads_change_no_result(case):
    alone, shared = (Posterior(*case[:2], threads) for threads in (1, 3))
    z = np.random.default_rng(0).normal(size=(1500, alone.dimension))
    np.testing.assert_array_equal(shared(z), alone(z))


def test_predictions_are_the_dense_conditionals(case):
    (problem, surrogate, seen), p = case, MARKOV_TRUTH | NUISANCES
    draws = Draws(list(p), np.tile(list(p.values()), (1, 2, 1)))
    drawn = predictive_draws(problem, surrogate, draws, surrogate.grid[::7])
    mean, noise, delta = dense(problem, surrogate, p)
    precision = np.linalg.inv((noise + delta)[np.ix_(seen, seen)] + 0.1**2 * np.eye(len(seen)))
    residual = problem.observations["value"].to_numpy() - mean[seen]
    for quantity, centre, prior in [("discrepancy", 0, delta), ("field", mean[::7], noise + delta)]:
        gain = prior[::7, seen] @ precision
        sd = np.sqrt(np.diag(prior[::7, ::7] - gain @ prior[seen, ::7]))
        assert_moments(drawn[quantity].T, centre + gain @ residual, sd)


def test_the_lectures_likelihood_is_exact():
    problem = make_problem({"model": "lecture"}, method="direct", discrepancy="none")
    p = MARKOV_TRUTH | NUISANCES | dict.fromkeys(("A1", "A2", "K_sin", "K_cos"), 0)
    mean = plain_mean(p)[AIR["date"].isin(problem.observations["date"])]
    expected = stats.norm(mean, np.hypot(0.4, 0.1)).logpdf(problem.observations["value"]).sum()
    posterior = Posterior(problem, fit(problem))
    found = posterior.log_likelihood(np.array([[p[name] for name in posterior.space.names]]))
    assert found[0] == pytest.approx(expected)


def test_a_seasonal_size_follows_the_scatter_of_any_periodic_series():
    t, rng = np.arange(4000.0), np.random.default_rng(0)
    sd = np.exp(0.6 * np.sin(2 * np.pi * t / 24))
    data = pd.DataFrame({"t": t, "value": 5 * np.cos(2 * np.pi * t / 24) + rng.normal(0, sd)})
    study = {
        "simulator": {"python": lambda parameters, rng: data},
        "parameters": {"x": {"low": 0, "high": 1}},
        "observations": data,
        "discrepancy": {"period": 24, "seasonal": True},
    }
    grid = data.assign(state="value")[["state", "t"]]
    cycle = Problem(build_study(study)).observation_model(grid).states["value"].field.cycle
    np.testing.assert_allclose(cycle.size(t)[:, 0], sd / np.sqrt(np.mean(sd**2)), rtol=0.15)


def test_a_study_overrides_the_rivers_defaults_key_by_key():
    default = make_problem().study
    assert (default.method, default.discrepancy_of("water").seasonal) == ("direct", True)
    own = make_problem(discrepancy={"correlation": "matern32"}, method="emulator").study
    assert (own.method, own.discrepancy_of("water").correlation) == ("emulator", "matern32")
    assert own.discrepancy_of("water").period == 365.25
    lecture = make_problem({"model": "lecture"}).study
    assert (lecture.method, lecture.discrepancy_of("water").period) == ("emulator", None)


def test_the_crps_of_normal_draws_is_the_closed_form():
    z = np.array([-2.5, 0, 1])
    expected = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    drawn = np.random.default_rng(0).normal(size=(3, 100_000))
    np.testing.assert_allclose(crps(drawn, z), expected, atol=0.01)
