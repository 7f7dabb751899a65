"""The estimated distance and the evidence, against exact values on synthetic data."""

from dataclasses import replace

import numpy as np
import pytest
from outcomes import LINE, TIME, finish, keys, line
from scipy import special, stats

from stochcal.inference.reweighting import reweighted
from stochcal.inference.visits import unvisited_modes
from stochcal.likelihood.moments import Moments
from stochcal.parameters.distance import LEVELS, distances
from stochcal.problem import Problem
from stochcal.study.load import build_study

NODES = (np.arange(400) + 0.5) / 400
SLOPE, LEVEL = (each.reshape(-1, 1) for each in np.meshgrid(NODES, NODES))


def wave(slope, level):
    return np.sin(9 * slope * TIME + 3 * level) + 2 * level


def exact(given, model, covariance=None, log=False):
    """The log likelihood over a grid of the unit square."""
    value, sd = given["observations"][["value", "sd"]].to_numpy().T
    if log:
        return (
            stats.norm.logpdf(np.log(value / model(SLOPE, LEVEL)), 0, sd / value) - np.log(value)
        ).sum(1)
    covariance = np.diag(sd**2) + (0 if covariance is None else covariance)
    return stats.multivariate_normal(value, covariance).logpdf(model(SLOPE, LEVEL))


def true_distance(outcome, log_likelihood):
    weights, space = special.softmax(log_likelihood), outcome.problem.space
    theta = np.hstack([SLOPE, LEVEL])
    quantiles = np.quantile(theta, LEVELS, 0, weights=weights, method="inverted_cdf")
    return distances(outcome.draws.table(), space.table(quantiles), space).mean()


@pytest.mark.parametrize(("shift", "sd"), [(0.2, 1), (0, 0.7), (3, 0.5), (1, 0.1)])
def test_reweighting_gives_the_distance_between_normals_however_little_they_overlap(shift, sd):
    theta = np.random.default_rng(0).standard_normal((20_000, 3))
    change = (stats.norm.logpdf(theta, shift, sd) - stats.norm.logpdf(theta)).sum(axis=1)
    found, ratios = reweighted(theta, np.zeros(len(theta)), change)
    z = stats.norm.ppf(LEVELS)
    np.testing.assert_allclose(found.mean(), np.abs(shift + (sd - 1) * z).mean() / sd, rtol=0.15)
    np.testing.assert_allclose(ratios.mean(), sd, rtol=0.15)


def test_only_the_mode_without_a_run_is_unvisited():
    rng = np.random.default_rng(0)
    z = np.vstack([rng.normal(1, 0.05, (450, 3)), rng.normal(-1, 0.05, (150, 3))])
    settings = np.vstack([rng.normal(0, 1, (20, 3)), rng.normal(1, 0.07, (5, 3))])
    (mode,) = unvisited_modes(z, settings, rng)
    assert mode.share == pytest.approx(0.25, abs=0.02) and z[mode.nearest, 0] < 0


@pytest.mark.slow
def test_a_starved_study_fails_and_one_with_waves_is_known_to_be_close():
    given = keys(wave, sd=0.1)
    starved, aimed = (finish(given | {"design": {"settings": n, "replicates": 1}}) for n in (7, 50))
    assert true_distance(starved, exact(given, wave)) > 2 and starved.accuracy.distance > 1
    assert true_distance(aimed, exact(given, wave)) < 0.1 and aimed.accuracy.distance < 0.1


@pytest.mark.slow
def test_a_method_that_leaves_the_noise_out_is_found_far_off():
    given = keys(noise=0.3, method="deterministic", design={"settings": 30, "replicates": 30})
    outcome = finish(given)
    true = true_distance(outcome, exact(given, line, 0.3**2 * np.eye(len(TIME))))
    assert true > 0.5 and outcome.accuracy.distance == pytest.approx(true, rel=0.35)


@pytest.mark.slow
def test_what_is_unknown_of_the_noise_counts_when_it_alone_informs_a_parameter():
    def run(parameters, rng):
        return given["observations"][["time"]].assign(
            value=rng.normal(0, 0.2 + parameters["level"], 20)
        )

    given = keys(lambda level: 0 * TIME, {"level": 0.3}, noise=0.5, sd=0.01)
    few, many = (
        finish(
            given
            | {"simulator": {"python": run}, "design": {"settings": n, "replicates": r, "waves": 1}}
        )
        for n, r in ((10, 3), (40, 40))
    )
    assert few.accuracy.terms["refits"] > 2 * many.accuracy.terms["refits"] > 0


def positive(slope, level):
    return 2 + wave(slope, level)


DELTA = {"kind": "additive", "correlation": "exponential", "sd": 0.2, "length": 0.3}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "plain",
        "discrepancy",
        "log",
        "constraint",
        pytest.param("noise", marks=pytest.mark.thorough),
    ],
)
def test_the_log_evidence_is_that_of_quadrature(case):
    changes = {
        "discrepancy": {"discrepancy": DELTA},
        "log": {"transform": "log"},
        "constraint": {"constraint": lambda given: given["slope"] < given["level"]},
        "noise": {"noise": 0.05},
    }
    design = {"settings": 50, "replicates": 10 if case == "noise" else 1}
    given = keys(positive, sd=0.1, design=design, **changes.get(case, {}))
    covariances = {
        "discrepancy": 0.2**2 * np.exp(-np.abs(TIME - TIME[:, None]) / 0.3),
        "noise": 0.05**2 * np.eye(len(TIME)),
    }
    found = exact(given, positive, covariances.get(case), log=case == "log")
    found = found[(SLOPE < LEVEL)[:, 0]] if case == "constraint" else found
    accuracy = finish(given).accuracy
    error = accuracy.log_evidence - special.logsumexp(found, b=1 / len(found))
    assert abs(error) < 0.2 and abs(error) < 4 * accuracy.log_evidence_sd


@pytest.mark.slow
def test_a_gaussian_emulator_of_skewed_noise_fails_where_no_contest_has_tested_it():
    def run(parameters, rng):
        return LINE.assign(value=(0.2 + parameters["level"]) * rng.lognormal(0, 1, len(TIME)))

    given = keys(truth={"level": 0.5}, model=lambda _: 0 * TIME, simulator={"python": run})
    given["observations"] = run({"level": 0.5}, np.random.default_rng(0)).assign(sd=0.01)
    design = {"settings": 30, "replicates": 3}
    assert finish(given | {"design": design}).accuracy.terms["form"] > 1
    assert finish(keys(noise=0.3, design=design)).accuracy.terms["form"] == 0


@pytest.mark.slow
def test_with_a_precise_mean_a_parameter_that_only_sets_the_noise_keeps_its_prior():
    def run(parameters, rng):
        slope, level, size = parameters.values()
        return LINE.assign(value=rng.normal(line(slope, level), 0.1 + size))

    truth = {"slope": 0.4, "level": 0.6, "size": 0.5}
    design = {"settings": 60, "replicates": 5, "waves": 1}
    given = keys(truth=truth, sd=0.01, simulator={"python": run}, observed="mean", design=design)
    size = finish(given).draws.table()["size"]
    np.testing.assert_allclose(size.quantile([0.05, 0.5, 0.95]), [0.05, 0.5, 0.95], atol=0.04)


def test_without_credit_the_emulators_variance_only_ever_lowers_the_likelihood():
    problem, rng = Problem(build_study(keys())), np.random.default_rng(0)
    model = problem.observation_model(problem.observations[["state", "time"]])
    loadings, sd = rng.normal(size=(len(TIME), 3)), np.full((3, 2), 0.3)
    mean = model.values[:, None] + np.outer(loadings[:, 0], [0, 0.2])
    moments = replace(Moments.exact(mean), loadings=loadings, sd=sd)
    certain, marginal = (
        stats.multivariate_normal(model.values, 0.05**2 * np.eye(len(TIME)) + own).logpdf(mean.T)
        for own in (0, 0.3**2 * loadings @ loadings.T)
    )
    assert marginal[0] < certain[0] and marginal[1] > certain[1]
    found = model.log_likelihood(replace(moments, credit=np.zeros(2)), {})
    np.testing.assert_allclose(found, np.minimum(certain, marginal))
