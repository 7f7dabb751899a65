"""Whole calibrations whose right answer is known."""

import numpy as np
import pandas as pd
import pytest
from cases import (
    LINE,
    TIME,
    assert_moments,
    fit,
    line,
    line_data,
    line_posterior,
    line_problem,
    posterior_draws,
)
from scipy import stats

from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.inference.predict import simulator_at
from stochcal.study.model import Sampler

NAMES = ["intercept", "slope"]
ERROR = 0.04 * np.eye(len(TIME))


def assert_exact(problem, values=None, covariance=ERROR, columns=LINE):
    values = line_data()["value"].to_numpy() if values is None else values
    mean, covariance, _ = line_posterior(values, covariance, columns)
    assert_moments(posterior_draws(problem)[NAMES], mean, np.sqrt(np.diag(covariance)))


def with_simulator(function, **keys):
    return line_problem(simulator={"python": function}, **keys)


def test_a_descending_grid_and_shuffled_observations_change_nothing():
    shuffled = line_data().sample(frac=1, random_state=0)
    assert_exact(with_simulator(lambda p, rng: line(p, rng)[::-1], observations=shuffled))


def test_a_missing_observation_is_left_out():
    data = line_data()
    data.loc[3, "value"] = np.nan
    kept = data["value"].notna().to_numpy()
    assert_exact(line_problem(observations=data), data["value"][kept], ERROR[1:, 1:], LINE[kept])


def test_observations_between_grid_points_and_repeated_ones_all_count():
    time = np.array([0.03, 0.03, 0.03, 0.5, 0.77, 1])
    data = pd.DataFrame({"time": time, "value": [1.3, 1.5, 1.2, 1.0, 0.9, 0.7], "sd": 0.2})
    assert_exact(
        line_problem(observations=data), data["value"], ERROR[:6, :6], np.vander(time)[:, :-3:-1]
    )


def test_observations_beyond_the_grid_are_refused():
    with pytest.raises(StudyError, match=r"outside|beyond"):
        fit(line_problem(observations=line_data().assign(time=TIME + 0.5)))


def test_a_constant_output_and_an_unobserved_state_do_no_harm():
    def simulate(parameters, rng):
        hidden = pd.DataFrame({"time": TIME, "value": 1e6 * np.sin(parameters["slope"] + TIME)})
        states = {"seen": line(parameters, rng), "flat": hidden.assign(value=3.0), "hidden": hidden}
        return pd.concat(states, names=["state"]).reset_index(level=0)

    flat = pd.DataFrame({"state": ["flat"], "time": 0.5, "value": 3.1, "sd": 0.1})
    data = pd.concat([line_data().assign(state="seen"), flat])
    assert_exact(with_simulator(simulate, observations=data))


def test_a_scalar_output_of_one_parameter():
    problem = with_simulator(
        lambda p, rng: pd.DataFrame({"value": [2 * p["the rate"]]}),
        parameters={"the rate": {"prior": "normal", "mean": 0, "sd": 1}},
        observations=pd.DataFrame({"value": [1.0], "sd": 1.0}),
    )
    assert_moments(posterior_draws(problem), 0.4, np.sqrt(0.2))


def test_a_flat_likelihood_returns_the_prior():
    draws = posterior_draws(
        with_simulator(lambda p, rng: pd.DataFrame({"time": TIME, "value": 1.0}))
    )
    assert_moments(draws, [1, 0.5], np.array([1, 2]))


def test_a_truth_next_to_a_bound_is_recovered():
    mean, covariance, _ = line_posterior(line_data()["value"].to_numpy(), ERROR)
    sd = np.sqrt(covariance[1, 1])
    priors = line_problem().study.model_dump()["parameters"]
    priors["slope"]["low"] = mean[1] + sd
    exact = stats.truncnorm(1, np.inf, mean[1], sd)
    assert_moments(
        posterior_draws(line_problem(parameters=priors))["slope"], exact.mean(), exact.std()
    )


def test_a_constraint_truncates_the_posterior_and_the_design():
    problem = line_problem(constraint=lambda p: p["intercept"] + p["slope"] > 0.8)
    mean, covariance, _ = line_posterior(line_data()["value"].to_numpy(), ERROR)
    exact = np.random.default_rng(0).multivariate_normal(mean, covariance, 100_000)
    exact = exact[exact.sum(axis=1) > 0.8]
    assert_moments(posterior_draws(problem), exact.mean(axis=0), exact.std(axis=0))
    settings = make_ensemble(problem).settings
    assert len(settings) == 30 and (settings.sum(axis=1) > 0.8).all()


def test_an_impossible_constraint_is_refused():
    with pytest.raises(StudyError, match="impossible"):
        make_ensemble(line_problem(constraint=lambda p: False))


def test_a_change_of_units_changes_nothing_else():
    def in_units(factor, offset, time_factor):
        def convert(table):
            return table.assign(
                time=table["time"] * time_factor, value=table["value"] * factor + offset
            )

        data = convert(line_data()).drop(columns="sd")
        problem = with_simulator(
            lambda p, rng: convert(line(p, rng)), observations=data, discrepancy="additive"
        )
        return np.log(
            (posterior_draws(problem) / [1, 1, factor, factor, time_factor]).add([9, 9, 0, 0, 0])
        )

    plain, converted = in_units(1, 0, 1), in_units(1e-9, 2.7e-7, 3600)
    assert_moments(converted, plain.mean(), plain.std(), tolerance=0.12)


@pytest.mark.thorough
def test_simulator_noise_widens_the_posterior_by_its_whole_covariance():
    covariance = 0.3 * 0.8 ** np.abs(np.subtract.outer(*[np.arange(len(TIME))] * 2))

    def simulate(parameters, rng):
        table = line(parameters, rng)
        return table.assign(value=rng.multivariate_normal(table["value"], covariance))

    problem = with_simulator(simulate, design={"settings": 100, "replicates": 80, "waves": 1})
    assert_exact(problem.variant(sampler=Sampler(ess=4000)), covariance=ERROR + covariance)


def test_random_crashes_do_not_shape_the_posterior():
    def simulate(parameters, rng):
        if rng.random() < 0.25:
            raise RuntimeError("crashed")
        return line(parameters, rng)

    assert_exact(with_simulator(simulate, design={"settings": 60, "replicates": 1}))


def test_the_posterior_is_zero_where_the_model_fails():
    mean, covariance, _ = line_posterior(line_data()["value"].to_numpy(), ERROR)

    def simulate(parameters, rng):
        if parameters["slope"] > mean[1]:
            raise ValueError("unstable")
        return line(parameters, rng)

    slope = posterior_draws(with_simulator(simulate, design={"settings": 100}))["slope"]
    exact = stats.truncnorm(-np.inf, 0, mean[1], np.sqrt(covariance[1, 1]))
    assert_moments(slope, exact.mean(), exact.std(), tolerance=0.25)


def test_a_log_transform_gives_the_posterior_of_the_logs():
    data = line_data()
    exponentiated = data.assign(value=np.exp(data["value"]), sd=0.2 * np.exp(data["value"]))
    problem = with_simulator(
        lambda p, rng: line(p, rng).assign(value=lambda table: np.exp(table["value"])),
        observations=exponentiated,
        transform="log",
    )
    assert_exact(problem)
    at = simulator_at(problem, fit(problem), pd.DataFrame({"intercept": [1, 2], "slope": [0, -1]}))
    np.testing.assert_allclose(
        at["mean"], np.exp(np.append(LINE @ [1, 0], LINE @ [2, -1])), rtol=1e-3
    )


def test_a_misspelt_state_is_refused():
    with pytest.raises(StudyError, match="no state 'valu'; did you mean 'value'"):
        fit(line_problem(discrepancy={"valu": "none"}))


def test_leading_weights_place_a_setting_as_all_of_them_would():
    def simulate(parameters, rng):
        return pd.DataFrame({"time": TIME, "value": np.sin(3 * line(parameters, rng)["value"])})

    emulator = fit(
        line_problem(simulator={"python": simulate}, design={"settings": 60, "waves": 1})
    )
    expert, inputs = emulator.global_expert, emulator.inputs + 0.02
    distance = expert.basis.distance_at(expert.weights.mean(inputs))
    assert len(expert.weights.processes) > 2
    for reach in np.quantile(distance, [0.2, 0.5, 0.8]):
        np.testing.assert_array_equal(expert.is_within(reach, inputs), distance <= reach)
