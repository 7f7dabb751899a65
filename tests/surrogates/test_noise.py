"""Stochastic simulators whose exact posterior is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import LINE, TIME, assert_moments, fit, line, line_data, line_posterior, line_problem
from scipy import linalg, special, stats

from stochcal.api import make_ensemble
from stochcal.inference.calibrate import calibrate
from stochcal.inference.predict import predict, simulator_at
from stochcal.surrogates.emulate import emulate

NAMES = ["intercept", "slope"]
ONE_SHOT = {"settings": 100, "replicates": 10, "waves": 1}
WHITE = 0.09 * np.eye(len(TIME))


def noisy(covariance):
    def simulate(parameters, rng):
        table = line(parameters, rng)
        return table.assign(value=rng.multivariate_normal(table["value"], covariance))

    return {"python": simulate}


def field_at(times, covariance, sd, seed=0):
    """Observations of one realization, the interpolation to them, and their exact covariance."""
    rng = np.random.default_rng(seed)
    to_points = np.transpose([np.interp(times, TIME, column) for column in np.eye(len(TIME))])
    value = rng.normal(to_points @ rng.multivariate_normal(LINE @ [1.4, -0.6], covariance), sd)
    total = to_points @ covariance @ to_points.T + sd**2 * np.eye(len(times))
    mean, spread, _ = line_posterior(value, total, to_points @ LINE)
    return pd.DataFrame({"time": times, "value": value, "sd": sd}), mean, np.sqrt(np.diag(spread))


def assert_close(problem, mean, sd, tolerance, ensemble=None):
    surrogate = emulate(problem, ensemble or make_ensemble(problem), None)
    assert_moments(calibrate(problem, surrogate).table()[NAMES], mean, sd, tolerance)


@pytest.mark.parametrize(
    "covariance", [WHITE, 0.1 * np.minimum.outer(TIME, TIME) + WHITE / 100], ids=["white", "walk"]
)
def test_precise_observations_between_grid_points_see_the_interpolated_noise(covariance):
    data, mean, sd = field_at(np.linspace(0, 1, 34), covariance, 0.01)
    design = ONE_SHOT | {"replicates": 40}
    assert_close(
        line_problem(simulator=noisy(covariance), observations=data, design=design), mean, sd, 0.3
    )


def test_noise_of_exactly_low_rank_keeps_every_factor():
    covariance = LINE @ np.diag([0.09, 0.25]) @ LINE.T
    data, mean, sd = field_at(TIME, covariance, 0.05)
    assert_close(
        line_problem(simulator=noisy(covariance), observations=data, design=ONE_SHOT),
        mean,
        sd,
        0.25,
    )


@pytest.mark.parametrize("truth", [-0.6, 0.15, 0.8])
@pytest.mark.thorough
def test_a_parameter_that_only_sets_the_autocorrelation_is_found(truth):
    time = np.linspace(0, 1, 100)

    def covariance(memory):
        return 0.25 * linalg.toeplitz(memory ** np.arange(len(time)))

    def simulate(parameters, rng):
        noise = np.linalg.cholesky(covariance(parameters["memory"])) @ rng.normal(size=len(time))
        return pd.DataFrame({"time": time, "value": parameters["slope"] * time + noise})

    rng = np.random.default_rng(1)
    data = simulate({"slope": 1, "memory": truth}, rng).assign(sd=0.05)
    data["value"] += rng.normal(0, data["sd"])
    slopes, memories = np.linspace(0, 2, 101), np.linspace(-0.9, 0.9, 91)
    residuals, error = data["value"].to_numpy() - slopes[:, None] * time, 0.05**2 * np.eye(100)
    weights = special.softmax(
        [stats.multivariate_normal(cov=covariance(m) + error).logpdf(residuals) for m in memories]
    ).ravel()
    nodes = np.reshape(np.meshgrid(slopes, memories), (2, -1))
    mean, sd = nodes @ weights, np.sqrt(np.cov(nodes, aweights=weights, ddof=0).diagonal())

    problem = line_problem(
        simulator={"python": simulate},
        observations=data,
        parameters={"slope": {"low": 0, "high": 2}, "memory": {"low": -0.9, "high": 0.9}},
        design=ONE_SHOT | {"replicates": 5},
    )
    assert_moments(calibrate(problem, fit(problem)).table(), mean, sd, 0.3)


@pytest.mark.parametrize("design", [{"waves": 1}, {"wave_size": 35}], ids=["one shot", "waves"])
@pytest.mark.slow
def test_shared_noise_keeps_its_width_with_more_outputs_than_runs(design):
    time = np.linspace(0, 1, 1000)
    columns = np.column_stack([np.ones(len(time)), time])

    def simulate(parameters, rng):
        shifted = rng.normal([parameters[name] for name in NAMES], 0.2)
        return pd.DataFrame({"time": time, "value": rng.normal(columns @ shifted, 0.3)})

    data = simulate({"intercept": 1.4, "slope": -0.6}, np.random.default_rng(0)).assign(sd=1e-3)
    total = 0.04 * columns @ columns.T + 0.09 * np.eye(len(time))
    mean, covariance, _ = line_posterior(data["value"].to_numpy(), total, columns)
    design = {"settings": 100, "replicates": 5} | design
    keys = {"simulator": {"python": simulate}, "observations": data, "design": design}
    # From seed to seed the width varies by about as much as is allowed.
    problems = (line_problem(**keys, seed=seed) for seed in range(3))
    each, sd = [calibrate(p, fit(p)).table() for p in problems], np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(np.median([draws.std() for draws in each], 0), sd, rtol=0.2)
    errors = np.median([np.abs(draws.mean() - mean) for draws in each], 0)
    np.testing.assert_array_less(errors, 0.5 * sd)


def test_repeated_observations_of_one_output_share_its_noise_where_the_correlation_varies():
    grid = pd.DataFrame({"state": ["series"] * 30 + ["total"], "time": [*range(30), 0]})

    def simulate(parameters, rng):
        memory = linalg.toeplitz(parameters["memory"] ** np.arange(30))
        noise = np.append(np.linalg.cholesky(memory) @ rng.normal(size=30), rng.normal())
        return grid.assign(value=noise + parameters["level"] * (grid["state"] == "total"))

    data = pd.DataFrame({"state": "total", "time": 0, "value": np.zeros(20), "sd": 0.01})
    problem = line_problem(
        simulator={"python": simulate},
        observations=data,
        parameters={"level": {"low": -5, "high": 5}, "memory": {"low": 0, "high": 0.95}},
        design=ONE_SHOT,
    )
    emulator = fit(problem)
    assert emulator.noise.correlation.variances
    assert calibrate(problem, emulator).table()["level"].std() == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_noisiest_runs_do_not_pass_their_noise_for_the_emulators_doubt(seed):
    time = np.linspace(0, 1, 300)

    def simulate(parameters, rng):
        value = rng.normal(parameters["slope"] * time, parameters["sigma"])
        return pd.DataFrame({"time": time, "value": value})

    data = simulate({"slope": 1, "sigma": 0.7}, np.random.default_rng(0)).assign(sd=0.2)
    sigma = {"prior": "loguniform", "low": 0.005, "high": 3}
    problem = line_problem(
        seed=seed,
        simulator={"python": simulate},
        observations=data,
        parameters={"slope": {"low": -20, "high": 20}, "sigma": sigma},
        design={"settings": 40, "replicates": 2, "waves": 1},
    )
    # From 300 residuals of variance σ² + 0.2².
    exact_sd = (0.7**2 + 0.2**2) / 0.7 / np.sqrt(600)
    assert calibrate(problem, fit(problem)).table()["sigma"].std() == pytest.approx(
        exact_sd, rel=0.2
    )


def test_noise_whose_correlation_is_the_same_everywhere_is_given_one():
    problem = line_problem(simulator=noisy(WHITE), design=ONE_SHOT)
    assert fit(problem).noise.correlation.variances is None


@pytest.mark.parametrize("repeats", [0, 2])
@pytest.mark.slow
def test_single_runs_or_a_stray_replicate_give_an_honest_width(repeats):
    data, _, sd = field_at(TIME, WHITE, 0.05)
    problem = line_problem(simulator=noisy(WHITE), observations=data, design=ONE_SHOT)
    ensemble = make_ensemble(problem)
    kept = np.union1d(np.arange(0, 1000, 10), np.arange(repeats + 1))
    ensemble = replace(
        ensemble, values=ensemble.values[kept], setting_of_run=ensemble.setting_of_run[kept]
    )
    draws = calibrate(problem, emulate(problem, ensemble, None)).table()
    np.testing.assert_allclose(draws.std(), sd, rtol=0.2)


def test_koh_shares_one_realization_among_repeated_observations():
    data, _, sd = field_at(np.repeat(TIME, 2), WHITE, 0.05)
    design = {"settings": 12, "replicates": 1}
    problem = line_problem(simulator=noisy(WHITE), observations=data, design=design, method="koh")
    draws = calibrate(problem, surrogate := fit(problem))
    # Twelve settings leave the emulator some doubt, so the posterior may only be the wider.
    assert (draws.table().std() / sd).between(0.9, 1.5).all()
    assert predict(problem, surrogate, draws).query("quantity == 'field'")["sd"].max() < 0.04


@pytest.mark.slow
def test_sparse_counts_do_not_inflate_the_noise():
    def simulate(parameters, rng):
        table = line(parameters, rng)
        return table.assign(value=rng.poisson(np.exp(table["value"] - 5)))

    def ratios(seed):
        """Of the fitted sd to the exact one: the largest of each, and the root mean square."""
        keys = {"transform": "log1p", "design": {"settings": 30, "replicates": 3}, "seed": seed}
        data = line_data().assign(value=1.0)
        emulator = fit(line_problem(simulator={"python": simulate}, observations=data, **keys))
        found, counts = emulator.noise.sd(emulator.inputs, slice(None)), np.arange(400)
        chance = stats.poisson.pmf(counts, np.exp(LINE @ emulator.inputs.T - 5)[..., None])
        exact = np.sqrt(chance @ np.log1p(counts) ** 2 - (chance @ np.log1p(counts)) ** 2)
        return found.max() / exact.max(), np.linalg.norm(found) / np.linalg.norm(exact)

    np.testing.assert_allclose(np.median([ratios(seed) for seed in range(12)], axis=0), 1, atol=0.3)


def test_equal_observations_do_not_collapse_the_default_priors():
    problem = line_problem(observations=pd.DataFrame({"time": TIME[:3], "value": 0.7}))
    assert (
        problem.observation_model(make_ensemble(problem).grid).priors["error_sd_value"].high > 0.1
    )


@pytest.mark.parametrize("method", ["emulator", "published"])
def test_a_vast_offset_changes_nothing(method):
    def shifted(table):
        return table.assign(value=table["value"] + 1e9)

    simulator = {"python": lambda p, rng: shifted(line(p, rng))}
    problem = line_problem(simulator=simulator, observations=shifted(line_data()), method=method)
    mean, covariance, _ = line_posterior(line_data()["value"].to_numpy(), 0.04 * np.eye(len(TIME)))
    assert_close(problem, mean, np.sqrt(np.diag(covariance)), 0.1)
    at = simulator_at(problem, fit(problem), pd.DataFrame({"intercept": [1.0], "slope": [0.0]}))
    assert np.abs(at["mean"] - 1e9 - 1).max() < 0.01 and at["sd"].max() < 0.01
