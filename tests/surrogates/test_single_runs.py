"""One replicate: the simulator's noise must be told from the emulator's error."""

import numpy as np
import pandas as pd
import pytest
from cases import fit

from stochcal.inference.calibrate import calibrate
from stochcal.inference.predict import predict, simulator_at
from stochcal.problem import Problem
from stochcal.study.load import build_study

TRUTH = {"a": 2.0, "k": 0.5}


def decay(t, a, k):
    return a * np.exp(-k * t)


def front(t, a, k):
    return a / (1 + np.exp((t - 6 * k) / 0.05))


def fitted(mean, t, noise, seed=1, **keys):
    def simulate(parameters, rng):
        return pd.DataFrame({"t": t, "value": noise(mean(t, **parameters), rng)})

    rng = np.random.default_rng(seed)
    data = simulate(TRUTH, rng)
    study = {
        "simulator": {"python": simulate},
        "observations": data.assign(value=rng.normal(data["value"], 0.02), sd=0.02),
        "parameters": {"a": {"low": 1, "high": 3}, "k": {"low": 0.1, "high": 1}},
        "discrepancy": "none",
        "design": {"replicates": 1, "waves": 1},
        "sampler": {"ess": 400},
        "seed": seed,
    }
    problem = Problem(build_study(study | keys))
    return problem, fit(problem)


def predicted(problem, surrogate):
    return dict(
        list(predict(problem, surrogate, calibrate(problem, surrogate)).groupby("quantity"))
    )


@pytest.mark.parametrize(("count", "lag_one"), [(12, 0), (150, 0), (40, 0.7)])
@pytest.mark.slow
def test_the_simulators_band_is_that_of_its_mean(count, lag_one):
    t = np.linspace(0.5, 6, count)
    covariance = 0.01 * lag_one ** np.abs(np.arange(count) - np.arange(count)[:, None])
    root = np.linalg.cholesky(covariance)
    problem, surrogate = fitted(decay, t, lambda mean, rng: mean + root @ rng.normal(size=count))
    found, data = predicted(problem, surrogate), problem.observations["value"].to_numpy()

    a, k = np.meshgrid(np.linspace(1, 3, 120), np.linspace(0.1, 1, 120))
    curves = decay(t, a.reshape(-1, 1), k.reshape(-1, 1))
    precision = np.linalg.inv(covariance + 0.02**2 * np.eye(count))
    weights = np.exp(-np.vecdot((curves - data) @ precision, curves - data) / 2)
    exact = np.average(curves, 0, weights)
    band = found["simulator"]
    assert np.mean((band["lower"] < exact) & (exact < band["upper"])) > 0.9
    sd = np.sqrt(np.average((curves - exact) ** 2, 0, weights))
    assert np.mean(np.abs(band["mean"] - exact) / np.hypot(sd, 0.02)) < 1
    assert band["sd"].mean() < 0.07
    assert np.sqrt(np.mean((found["field"]["mean"] - data) ** 2)) < 0.02
    at = simulator_at(problem, surrogate, pd.DataFrame([TRUTH]))
    assert at["replicate_sd"].mean() == pytest.approx(0.1, rel=0.3)


def test_a_state_that_is_all_noise_is_not_followed():
    t = np.linspace(0.5, 6, 12)
    grid = pd.DataFrame({"state": np.repeat(["exact", "noisy"], 12), "t": np.tile(t, 2)})

    def simulate(parameters, rng):
        return grid.assign(value=np.append(decay(t, **parameters), rng.normal(1, 0.1, 12)))

    data = simulate(TRUTH, np.random.default_rng(0)).assign(sd=0.02)
    keys = {"simulator": {"python": simulate}, "observations": data}
    band = predicted(*fitted(decay, t, lambda mean, rng: mean, **keys))["simulator"]
    assert np.sqrt(np.mean((band["mean"][-12:] - 1) ** 2)) < 0.035


def test_the_published_method_leaves_its_nuggets_out_of_the_simulator():
    t = np.linspace(0.5, 6, 12)
    found = predicted(*fitted(decay, t, lambda m, rng: rng.normal(m, 0.1), method="published"))
    # Two parameters fitted to twelve points with noise of sd 0.1.
    assert np.sqrt(np.mean(found["simulator"]["sd"] ** 2)) == pytest.approx(0.04, rel=0.35)


def test_detail_that_the_runs_do_not_resolve_is_not_taken_for_noise():
    t = np.linspace(0.5, 6, 100)
    band = predicted(*fitted(front, t, lambda mean, rng: mean))["simulator"]
    assert np.mean(np.abs(band["mean"] - front(t, **TRUTH)) < 1.96 * band["sd"] + 1e-3) > 0.85


@pytest.mark.parametrize(("noise", "widest"), [(0.05, 0.35), (0, 0.1)])
@pytest.mark.thorough
def test_the_band_holds_where_the_emulators_error_could_hide_noise(noise, widest):
    t, truth = np.linspace(0, 1, 12), dict.fromkeys("abcdefgh", 0.4)

    def mean(a, b, c, d, e, f, g, h):
        bump = (0.5 + c) * np.exp(-(((t - 0.2 - 0.6 * d) / (0.1 + 0.15 * e)) ** 2))
        return (1 + a) * np.exp(-(0.5 + 3 * b) * t) + bump + f * np.sin((4 + 4 * g) * t) + h * t

    def simulate(parameters, rng):
        return pd.DataFrame(
            {"t": t, "value": mean(**parameters) + (noise and rng.normal(0, noise, 12))}
        )

    keys = {
        "simulator": {"python": simulate},
        "observations": simulate(truth, np.random.default_rng(0)).assign(sd=0.01),
        "parameters": {name: {"low": 0, "high": 1} for name in truth},
    }
    band = predicted(*fitted(decay, t, lambda mean, rng: mean, **keys))["simulator"]
    assert np.mean((band["lower"] < mean(**truth)) & (mean(**truth) < band["upper"])) > 0.9
    assert np.mean(band["upper"] - band["lower"]) < widest


@pytest.mark.thorough
def test_the_band_holds_when_all_outputs_share_their_noise():
    t = np.linspace(0.5, 6, 12)
    shift = np.sin(t) * 0.1

    def shared(mean, rng):
        return mean + shift * rng.choice([-1, 1])

    band = predicted(*fitted(decay, t, shared))["simulator"]
    assert np.mean((band["lower"] < decay(t, **TRUTH)) & (decay(t, **TRUTH) < band["upper"])) > 0.9
