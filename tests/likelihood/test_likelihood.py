"""The fast likelihood and predictions against dense algebra written out from the model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import assert_moments
from scipy import stats

from stochcal.api import make_ensemble
from stochcal.data.grid import locate
from stochcal.inference.draws import Draws
from stochcal.inference.posterior import Posterior
from stochcal.inference.predict import predictive_draws
from stochcal.likelihood.covariance import factorise
from stochcal.likelihood.discrepancy import DiscrepancyField
from stochcal.likelihood.kernels import kernel
from stochcal.likelihood.layout import Layout, Line
from stochcal.likelihood.terms import Process, White
from stochcal.problem import Problem
from stochcal.study.load import build_study
from stochcal.surrogates.emulator.correlation import Variances
from stochcal.surrogates.emulator.fit import default_emulator
from stochcal.surrogates.gp.regression import fit_regression

CORRELATIONS = {
    "exponential": lambda d: np.exp(-d),
    "matern32": lambda d: (1 + np.sqrt(3) * d) * np.exp(-np.sqrt(3) * d),
    "gaussian": lambda d: np.exp(-(d**2) / 2),
}
TIMES = np.linspace(0, 5, 16)


def make_problem(correlation, place):
    """Two states at two places, with noise that is shared, autocorrelated and dependent on θ."""
    grid = pd.MultiIndex.from_product([["a", "b"], place, TIMES], names=["state", "place", "time"])
    grid = grid.to_frame(index=False)
    time, gain = grid["time"].to_numpy(), np.repeat([1, 1.5, 3, 2], len(TIMES))

    def simulate(parameters, rng):
        rough = np.convolve(rng.normal(size=len(time) + 2), [0.3, 0.3, 0.3], "valid")
        noise = parameters["rate"] * (rough * (1 + time) ** parameters["size"] + 2 * rng.normal())
        mean = gain * parameters["size"] * np.sin(3 * parameters["rate"] * time)
        return grid.assign(value=mean + 0.05 * noise)

    rng = np.random.default_rng(0)
    data = simulate({"size": 1.2, "rate": 0.6}, rng).sample(50, replace=True, random_state=0)
    data["time"] = np.clip(data["time"] + rng.choice([0, 0, 0.1], 50), 0, 5)
    data["value"] += rng.normal(0, 0.1, 50)
    data["sd"] = np.where(data["state"] == "a", rng.uniform(0.05, 0.2, 50), np.nan)
    study = {
        "simulator": {"python": simulate},
        "parameters": {"size": {"low": 0.2, "high": 2}, "rate": {"low": 0.2, "high": 1}},
        "observations": data,
        "design": {"settings": 20, "replicates": 8},
        "discrepancy": {"kind": "both", "correlation": correlation, "mean": 0.1},
    }
    return Problem(build_study(study))


def dense_model(emulator, points, value, correlation):
    """At these points: κ, the simulator's mean, and the covariances of its error, noise and δ."""
    located, states = locate(emulator.grid, points), points["state"].to_numpy()
    to_points = located.interpolation.toarray()
    inputs = np.array([[value["size"], value["rate"]]])
    basis, noise = emulator.global_expert.basis, emulator.noise
    scores, variances = emulator.global_expert.weights.predict(inputs)
    stretch, vectors = basis.stretch_at(scores)[0], to_points @ basis.vectors
    mean = to_points @ basis.origin + stretch * (to_points @ basis.centre + vectors @ scores[0])

    rows = np.arange(len(emulator.grid))
    same = (rows // len(TIMES))[:, None] == rows // len(TIMES)

    def autoregression(sd, lag_one):
        lag_one = lag_one[(emulator.grid["state"] == "b").to_numpy(int)][:, None]
        on_grid = same * np.outer(sd, sd) * lag_one ** np.abs(rows[:, None] - rows)
        # A truncation too small to matter is independent from point to point.
        harmless = np.diag((to_points @ (sd * (lag_one[:, 0] == 0))) ** 2)
        return to_points @ (on_grid * (lag_one != 0)) @ to_points.T + harmless

    emulator_error = vectors * (variances - emulator.global_expert.in_truncation) @ vectors.T
    emulator_error += autoregression(basis.truncation_sd, basis.truncation_lag_one)
    sd = noise.sd(inputs, rows)[:, 0]
    factor_sizes, rest_sizes, lag_one = (x[:, 0] for x in noise.correlation.at(inputs))
    factors = to_points @ (sd[:, None] * noise.correlation.factors * factor_sizes)
    replicate = factors @ factors.T
    replicate += autoregression(sd * noise.correlation.rest * rest_sizes[noise.state], lag_one)

    def per_point(name):
        return np.array([value[name.format(state)] for state in states])

    delta = (states[:, None] == states) * per_point("discrepancy_sd_{}") ** 2
    numeric = points["place"].dtype == float
    if not numeric:
        delta *= points["place"].to_numpy()[:, None] == points["place"].to_numpy()
    for axis in ("place", "time") if numeric else ("time",):
        length = per_point("discrepancy_length_{}" + f"_{axis}" * numeric)
        apart = np.abs(np.subtract.outer(*[points[axis].to_numpy()] * 2))
        delta *= CORRELATIONS[correlation](apart / length)
    return per_point("kappa_{}"), mean, stretch**2 * emulator_error, replicate, delta


def error_variance(data, value):
    return np.diag(data["sd"].fillna(value["error_sd_b"]) ** 2)


def with_changing_correlation(emulator):
    """The first factor grows with θ, and the first state's lag-one correlation changes sign."""
    correlation, inputs = emulator.noise.correlation, emulator.inputs
    rank, logs = correlation.factors.shape[1], np.column_stack([inputs[:, 0], 3 - 3 * inputs[:, 0]])
    typical = np.append(np.ones(rank), [0.5, 0.8, 0.5, 0.2])
    varying = Variances(typical, np.array([0, rank]), fit_regression(inputs, logs), 0, (-9, 9))
    noise = replace(emulator.noise, correlation=replace(correlation, variances=varying))
    return replace(emulator, noise=noise)


CASES = [(name, ["north", "south"]) for name in CORRELATIONS] + [("matern32", [0.0, 2.0])]


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    problem = make_problem(*request.param)
    fitted = default_emulator(problem, make_ensemble(problem))
    emulator = with_changing_correlation(replace(fitted, local_expert=None))
    # Whether a fit leaves any truncation is a matter of chance.
    expert, truncation = emulator.global_expert, np.linspace(0.01, 0.03, len(emulator.grid))
    basis = replace(expert.basis, truncation_sd=truncation, truncation_lag_one=np.array([0.3, 0.6]))
    emulator = replace(emulator, global_expert=replace(expert, basis=basis))
    posterior = Posterior(problem, emulator)
    z = 0.5 * np.random.default_rng(1).normal(size=(5, posterior.dimension))
    z[:, 0] = np.linspace(-1, 1, 5)
    return (
        problem,
        emulator,
        posterior.space.table(posterior.space.from_normal(z)),
        request.param[0],
    )


def dense_log_likelihood(problem, emulator, value, correlation):
    data = problem.observations
    kappa, mean, emulator_error, noise, delta = dense_model(emulator, data, value, correlation)
    total = np.outer(kappa, kappa) * (emulator_error + noise) + delta + error_variance(data, value)
    return stats.multivariate_normal(kappa * mean + 0.1, total).logpdf(data["value"])


@pytest.mark.slow
def test_the_case_has_every_kind_of_variance(case):
    emulator = case[1]
    assert emulator.global_expert.basis.truncation_sd.any()
    assert emulator.noise.correlation.factors.size and emulator.noise.shapes.size
    lag_one = emulator.noise.correlation.at(case[2][["size", "rate"]].to_numpy())[2]
    assert lag_one[0].min() < -0.1 and lag_one[0].max() > 0.1


def test_the_log_likelihood_equals_the_dense_one(case):
    problem, emulator, values, correlation = case
    expected = [
        dense_log_likelihood(problem, emulator, v, correlation) for _, v in values.iterrows()
    ]
    found = Posterior(problem, emulator).log_likelihood(values.to_numpy())
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("name", CORRELATIONS)
def test_state_space_forms_give_their_correlation(name):
    distance, form = np.linspace(0, 8, 100), kernel(name)
    implied = form.stationary[0] @ form.transition(distance)[0]
    tolerance = 1e-3 if name == "gaussian" else 1e-12
    np.testing.assert_allclose(implied, CORRELATIONS[name](distance), atol=tolerance)


def test_the_form_for_many_observations_on_two_axes_is_solved_exactly_and_close_to_dense():
    grid = pd.MultiIndex.from_product([["y"], TIMES[::2], TIMES], names=["state", "x", "time"])
    grid = grid.to_frame(index=False)
    geometry, shape = Layout.of(grid, locate(grid, grid)).states["y"], (len(grid), 2)
    sd, lengths = np.array([1.0, 1.0]), np.array([[2.0, 4.0], [3.0, 1.5]])
    few, many = (
        DiscrepancyField(geometry, "matern32", n, np.unique(geometry.group)) for n in (10, 10_000)
    )
    terms = [White(np.array([0.1, 0.2])), *many.terms(sd, lengths)]
    matrix = sum(term.matrix(shape) for term in terms)
    vector = np.random.default_rng(0).normal(size=shape)
    solved = np.linalg.solve(matrix, vector.T[..., None])[..., 0].T
    gram, log_det = factorise(terms, shape).gram(np.empty((len(grid), 0)), vector[None])
    np.testing.assert_allclose(factorise(terms, shape).solve(vector), solved, rtol=1e-6)
    np.testing.assert_allclose(gram[:, 0, 0], (vector * solved).sum(axis=0))
    np.testing.assert_allclose(log_det, np.linalg.slogdet(matrix)[1])
    gap = matrix - terms[0].matrix(shape) - few.terms(sd, lengths)[0].matrix(shape)
    assert np.abs(gap).mean() < 0.01


@pytest.mark.slow
def test_the_four_predictions_are_the_dense_conditionals(case):
    problem, emulator, values, correlation = case
    value, data, grid = values.iloc[0], problem.observations, emulator.grid
    draws = Draws(list(values), np.tile(value.to_numpy(), (1, 2, 1)))
    drawn = predictive_draws(problem, emulator, draws, grid)

    both, seen = pd.concat([data[grid.columns], grid], ignore_index=True), len(data)
    kappa, mean, emulator_error, noise, delta = dense_model(emulator, both, value, correlation)
    field = np.outer(kappa, kappa) * (emulator_error + noise) + delta
    precision = np.linalg.inv(field[:seen, :seen] + error_variance(data, value))
    residual = data["value"].to_numpy() - (kappa * mean + 0.1)[:seen]
    for quantity, prior_mean, prior, cross in [
        ("simulator", mean, emulator_error, emulator_error * kappa),
        ("discrepancy", np.full(len(both), 0.1), delta, delta),
        ("field", kappa * mean + 0.1, field, field),
    ]:
        gain = cross[seen:, :seen] @ precision
        variance = np.diag(prior[seen:, seen:] - gain @ cross[seen:, :seen].T)
        assert_moments(drawn[quantity].T, prior_mean[seen:] + gain @ residual, np.sqrt(variance))
    added = (drawn["observation"] - drawn["field"])[(grid["state"] == "b").to_numpy()]
    assert added.std() == pytest.approx(value["error_sd_b"], rel=0.02)


@pytest.mark.parametrize("amplitudes", [1, 5], ids=["shared", "one for each θ"])
def test_a_process_gives_the_dense_gram_matrix(amplitudes):
    rng, shape = np.random.default_rng(0), (30, 5)
    line = Line(np.sort(rng.uniform(0, 9, 30)), np.zeros(30, int))
    process = Process(rng.uniform(1, 2, (30, amplitudes)), line, kernel("matern32"), np.ones(1))
    terms = [White(np.full((30, 1), 0.3)), process]
    fixed, varying = rng.normal(size=(30, 4)), rng.normal(size=(2, *shape))
    gram, log_det = factorise(terms, shape).gram(fixed, varying)
    for row, dense in enumerate(sum(term.matrix(shape) for term in terms)):
        columns = np.hstack([fixed, varying[..., row].T])
        np.testing.assert_allclose(gram[row], columns.T @ np.linalg.solve(dense, columns))
        assert log_det[row] == pytest.approx(np.linalg.slogdet(dense)[1])
