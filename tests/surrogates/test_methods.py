"""Each method against a naive dense version of its model, and against exact posteriors."""

import multiprocessing
import os
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import LINE, TIME, assert_moments, fit, line, line_data, line_posterior, line_problem
from scipy import special, stats
from surrogates.test_gp import naive_covariance

from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.inference.calibrate import calibrate
from stochcal.inference.joint import processes_of, with_processes
from stochcal.inference.posterior import Posterior
from stochcal.inference.predict import predict
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.emulator.default import Expert
from stochcal.surrogates.gp.hyperposterior import Move, log_density, moved, position_of
from stochcal.surrogates.gp.process import fit_process, hyperprior

NAMES = ["intercept", "slope"]
VALUES = line_data()["value"].to_numpy()
ERROR = 0.04 * np.eye(len(TIME))
LAGS = np.abs(TIME[:, None] - TIME)
DELTA = 0.09 * np.exp(-LAGS / 0.4)
BOTH = {"kind": "both", "correlation": "exponential", "sd": 0.3, "length": 0.4}
POINTS = np.array([[1.2, -0.3, 0.9], [1.6, -1.0, 1.1], [0.4, 0.8, 1.3]])
METHODS = {
    "emulator": {},
    "deterministic": {"method": "deterministic"},
    "published": {"method": "published"},
    "koh": {"method": "koh", "design": {"settings": 12}},
    "direct": {"method": "direct"},
    "joint": {
        "hyperparameters": "joint",
        "sampler": {"ess": 600, "max_draws": 1000},
        "design": {"settings": 20},
    },
}


def wavy(parameters, rng):
    table = line(parameters, rng)
    return table.assign(value=np.sin(table["value"]) + rng.normal(0, 0.1, len(table)))


def wavy_problem(**keys):
    design = {"settings": 12, "replicates": 3}
    return line_problem(simulator={"python": wavy}, design=design, discrepancy=BOTH, **keys)


def field_density(kappa, mean, covariance):
    return stats.multivariate_normal(kappa * mean, kappa**2 * covariance + DELTA + ERROR).logpdf(
        VALUES
    )


def joint_covariance(regression, process, inputs):
    """Over new inputs, then the runs, in the targets' standard units."""
    own, every = process.hyperparameters, np.vstack([regression.inputs(inputs), process.inputs])
    known = np.append(np.zeros(len(inputs)), process.noise)
    return naive_covariance(own, every, every) + np.diag(own.nugget + known)


def weight_moments(regression, theta):
    """Each weight's conditional mean and variance."""
    mean, variance = [], []
    for process in regression.processes:
        total = joint_covariance(regression, process, theta[None])
        gain = np.linalg.solve(total[1:, 1:], total[1:, 0])
        mean.extend(gain @ process.targets)
        variance.extend([total[0, 0] - gain @ total[1:, 0]] * process.targets.shape[1])
    return (
        regression.centre + regression.sd * mean,
        regression.sd**2 * regression.inflation * variance,
    )


def test_the_published_density_sums_over_realizations_of_the_stacked_svd():
    problem = wavy_problem(method="published", components=3)
    ensemble, surrogate = make_ensemble(problem), fit(problem)
    left, singular, right = np.linalg.svd(ensemble.values.reshape(12, -1).T, full_matrices=False)
    weights = np.column_stack([process.targets for process in surrogate.weights.processes])
    rebuilt = surrogate.bases.reshape(-1, 3) @ (weights * surrogate.weights.sd).T
    np.testing.assert_allclose(rebuilt, left[:, :3] * singular[:3] @ right[:3], atol=1e-9)

    def dense(point):
        mean, variance = weight_moments(surrogate.weights, point[:2])
        each = [field_density(point[2], U @ mean, U * variance @ U.T) for U in surrogate.bases]
        return special.logsumexp(each) - np.log(3)

    found = Posterior(problem, surrogate).log_likelihood(POINTS)
    np.testing.assert_allclose(found, [dense(point) for point in POINTS], rtol=1e-6)


def test_the_koh_density_is_the_joint_one_of_field_and_runs():
    problem = wavy_problem(method="koh")
    surrogate = fit(problem)
    (regression,), count = surrogate.processes, len(TIME)
    (process,), (centre,), (sd,) = regression.processes, regression.centre, regression.sd

    def dense(point):
        inputs = np.column_stack([TIME, np.tile(point[:2], (count, 1))])
        total = joint_covariance(regression, process, inputs) * sd**2 * regression.inflation
        kappa = np.append(np.full(count, point[2]), np.ones(len(process.inputs)))
        total[:count, :count] += np.diag(surrogate.noises[0](inputs))
        total *= np.outer(kappa, kappa)
        total[:count, :count] += DELTA + ERROR
        data = np.append(VALUES, centre + sd * process.targets[:, 0])
        return stats.multivariate_normal(kappa * centre, total).logpdf(data)

    found = Posterior(problem, surrogate).log_likelihood(POINTS)
    np.testing.assert_allclose(
        np.diff(found), np.diff([dense(point) for point in POINTS]), rtol=1e-5
    )


def dense_without_noise(emulator, point):
    basis, (mean, variance) = (
        emulator.global_expert.basis,
        weight_moments(emulator.global_expert.weights, point[:2]),
    )
    stretch, steps = basis.stretch_at(mean[None])[0], np.rint(LAGS * (len(TIME) - 1))
    covariance = (
        basis.vectors
        * np.maximum(variance - emulator.global_expert.in_truncation, 0)
        @ basis.vectors.T
    )
    covariance += (
        np.outer(basis.truncation_sd, basis.truncation_sd) * basis.truncation_lag_one**steps
    )
    centre = basis.origin + stretch * (basis.centre + basis.vectors @ mean)
    return field_density(point[2], centre, stretch**2 * covariance)


def test_the_deterministic_density_has_no_simulator_variance():
    problem = wavy_problem(method="deterministic")
    surrogate = fit(problem)
    expected = [dense_without_noise(surrogate, point) for point in POINTS]
    np.testing.assert_allclose(
        Posterior(problem, surrogate).log_likelihood(POINTS), expected, rtol=1e-5
    )


def test_the_joint_density_is_the_field_given_the_runs_times_the_runs():
    problem, rng = wavy_problem(method="deterministic"), np.random.default_rng(0)
    fitted, (mean, sd), differences = fit(problem), hyperprior(2), []
    for point in POINTS:
        positions = rng.normal(0, 0.3, (len(processes_of(fitted)), 4))
        processes = list(map(moved, processes_of(fitted), positions, strict=True))
        surrogate = with_processes(fitted, processes)
        ours = Posterior(problem, surrogate).log_likelihood(point[None])[0]
        dense = dense_without_noise(surrogate, point)
        for process, position in zip(processes, positions, strict=True):
            ours += log_density(process, position[None])[0]
            runs = joint_covariance(surrogate.global_expert.weights, process, np.empty((0, 2)))
            dense += stats.multivariate_normal(cov=runs).logpdf(process.targets.T).sum()
            dense += stats.norm(mean, sd).logpdf(process.hyperparameters.vector).sum()
        differences.append(ours - dense)
    assert np.ptp(differences) < 1e-4


def test_moves_sample_the_hyperparameters_as_a_grid_weighs_them():
    rng, inputs = np.random.default_rng(0), np.linspace(-1.7, 1.7, 12)[:, None]
    process = fit_process(inputs, np.sin(2 * inputs), np.full(12, 0.01))
    axes = np.linspace(-2, 2.5, 19), np.linspace(-4, 7, 19), np.linspace(-10, 7, 19)
    nodes = np.reshape(np.meshgrid(*axes), (3, -1)).T
    weights = special.softmax(log_density(process, nodes))
    move = Move.adapted(process, rng)
    states = [move.start]
    for _ in range(3000):
        states.append(move(states[-1], rng))
    sd = np.sqrt(np.cov(nodes.T, aweights=weights, ddof=0).diagonal())
    assert_moments([position_of(state.process) for state in states], weights @ nodes, sd)


@pytest.mark.parametrize("closed_form", [False, True])
def test_the_direct_density_is_the_simulators_own(closed_form):
    noise = closed_form * 0.2 * np.exp(-LAGS) * np.outer(1 + TIME, 1 + TIME)
    keys = (
        {"closed_form": lambda p: (line(p, None)[::-1], noise[::-1, ::-1])} if closed_form else {}
    )
    problem = line_problem(method="direct", discrepancy=BOTH, **keys)
    expected = [field_density(point[2], LINE @ point[:2], noise) for point in POINTS]
    np.testing.assert_allclose(Posterior(problem, fit(problem)).log_likelihood(POINTS), expected)


@pytest.mark.slow
@pytest.mark.thorough
def test_direct_sampling_is_exact_for_a_quietly_stochastic_simulator():
    def simulate(parameters, rng):
        return line(parameters, rng).assign(
            value=lambda table: table["value"] + rng.normal(0, 0.05)
        )

    problem = line_problem(method="direct", simulator={"python": simulate})
    mean, covariance, _ = line_posterior(VALUES, ERROR + 0.05**2)
    assert_moments(
        calibrate(problem, fit(problem)).table(), mean, np.sqrt(np.diag(covariance)), 0.07
    )


def test_a_slow_simulator_gives_the_same_direct_density_from_several_workers():
    callers = multiprocessing.get_context("fork").SimpleQueue()

    def simulate(parameters, rng):
        time.sleep(0.003)
        callers.put(os.getpid())
        table = line(parameters, rng)
        return table.assign(value=rng.normal(table["value"], 0.02))

    problem = line_problem(method="direct", simulator={"python": simulate}, design={"settings": 6})
    direct, z = fit(problem), np.random.default_rng(0).normal(size=(30, 2))
    alone, shared = (Posterior(problem, direct, cores)(z) for cores in (1, 2))
    np.testing.assert_array_equal(alone, shared)
    assert len(set(iter(lambda: None if callers.empty() else callers.get(), None))) == 3


@pytest.mark.parametrize("replicates", [1, 5])
def test_direct_sampling_refuses_a_noisy_simulator(replicates):
    design = {"settings": 30, "replicates": replicates}
    problem = line_problem(
        method="direct", simulator={"python": wavy}, observations=line_data(0.02), design=design
    )
    with pytest.raises(StudyError, match="use `method: emulator`"):
        fit(problem)


def exact_given(kappa):
    """The log evidence, then the mean and variance of θ and δ."""
    mean, covariance, evidence = line_posterior(VALUES, DELTA + ERROR, kappa * LINE)
    gain = DELTA @ np.linalg.inv(DELTA + ERROR)
    delta = gain @ (VALUES - kappa * LINE @ mean)
    spread = DELTA - gain @ DELTA + kappa**2 * gain @ LINE @ covariance @ LINE.T @ gain.T
    return evidence, np.append(mean, delta), np.append(np.diag(covariance), np.diag(spread))


@pytest.mark.parametrize("free", [False, True], ids=["given κ", "with κ"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_each_method_recovers_a_linear_gaussian_posterior(method, free):
    kappa = {"prior": "normal", "mean": 1.2, "sd": 0.2} if free else 1.2
    problem = line_problem(discrepancy=BOTH | {"kappa": kappa}, **METHODS[method])
    nodes = np.linspace(0.2, 2.2, 201) if free else np.array([1.2])
    evidence, means, variances = map(np.array, zip(*map(exact_given, nodes), strict=True))
    weights = special.softmax(evidence + stats.norm(1.2, 0.2).logpdf(nodes))
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + means**2) - mean**2)

    surrogate = fit(problem)
    draws = calibrate(problem, surrogate)
    assert_moments(draws.table()[NAMES], mean[:2], sd[:2])
    delta = predict(problem, surrogate, draws).query("quantity == 'discrepancy'")
    np.testing.assert_array_less(np.abs(delta["mean"] - mean[2:]) / sd[2:], 0.1)
    np.testing.assert_allclose(delta["sd"], sd[2:], rtol=0.1)
    if free:
        centre = weights @ nodes
        assert_moments(
            draws.table()["kappa_value"], centre, np.sqrt(weights @ nodes**2 - centre**2)
        )


def test_koh_takes_runs_that_share_no_grid(tmp_path):
    import stochcal

    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.uniform([-2, -5], [4, 6], (40, 2)), columns=NAMES).reset_index(
        names="run"
    )
    time = rng.uniform(0.05, 0.95, 40)
    outputs = pd.DataFrame(
        {"run": design["run"], "time": time, "value": design["intercept"] + design["slope"] * time}
    )
    result = stochcal.run(
        simulator={"ensemble": {"design": design, "outputs": outputs}},
        observations=line_data(),
        parameters=line_problem().study.parameters,
        discrepancy="none",
        method="koh",
        results=tmp_path,
    )
    mean, covariance, _ = line_posterior(VALUES, ERROR)
    assert_moments(result.draws, mean, np.sqrt(np.diag(covariance)))
    assert (tmp_path / "study" / "report.html").is_file()


def test_published_refuses_unequal_replicates():
    problem = wavy_problem(method="published")
    ensemble = make_ensemble(problem)
    uneven = replace(
        ensemble, values=ensemble.values[1:], setting_of_run=ensemble.setting_of_run[1:]
    )
    with pytest.raises(StudyError, match="equal replicate counts"):
        emulate(problem, uneven, None)


@pytest.mark.slow
def test_folding_minor_weights_keeps_the_variance_and_the_posterior(monkeypatch):
    hours = np.linspace(-3, 5, 200)

    def spike(parameters, rng):
        height = np.exp(parameters["slope"] / 4 - 6 * np.abs(hours - parameters["intercept"]))
        return pd.DataFrame({"time": hours, "value": height})

    data = spike({"intercept": 1.2, "slope": 0.3}, None).assign(sd=0.05)
    data["value"] += np.random.default_rng(0).normal(0, 0.05, len(hours))
    keys = {"simulator": {"python": spike}, "design": {"settings": 80, "waves": 1}}
    problem = line_problem(observations=data, discrepancy="additive", **keys)
    emulator = fit(problem)
    draws = calibrate(problem, emulator).table()[::5]

    def measured():
        posterior = Posterior(problem, emulator)
        points = draws[posterior.space.names].to_numpy()
        part = next(posterior.likelihood.components(points[:, :2]))
        variance = part.moments.variance(posterior.model.layout)
        return len(part.moments.sd), variance, posterior.log_likelihood(points)

    folded = measured()
    monkeypatch.setattr(Expert, "leading", property(lambda self: self.basis.vectors.shape[1]))
    whole = measured()
    assert folded[0] < whole[0]
    np.testing.assert_allclose(folded[1], whole[1])
    shift = special.softmax(whole[2] - folded[2]) @ draws[NAMES] - draws[NAMES].mean()
    # So poor an emulator is itself about 0.5 sds from the exact posterior.
    assert (shift.abs() < 0.2 * draws[NAMES].std()).all()
