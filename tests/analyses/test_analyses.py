import numpy as np
import pandas as pd
import pytest
from cases import LINE, TIME, fit, line, line_data, line_posterior, line_problem

from stochcal.analyses.compare import compare
from stochcal.analyses.sensitivity import sobol_indices
from stochcal.analyses.sweep import sweep
from stochcal.analyses.validate import (
    coverage,
    ranks,
    shared_ensemble,
    synthetic_problems,
    validate,
)
from stochcal.api import make_ensemble
from stochcal.builtin.river.synthetic import synthetic_record
from stochcal.inference.draws import Draws
from stochcal.inference.predict import predict
from stochcal.problem import Problem
from stochcal.report import koh_weights
from stochcal.study.load import build_study
from stochcal.surrogates.koh import fit_koh

SHARED_NOISE = np.full((len(TIME), len(TIME)), 0.09)


def noisy_line(parameters, rng):
    return line(parameters, rng).assign(value=lambda table: table["value"] + rng.normal(0, 0.3))


def noisy_problem(replicates=8, **keys):
    design = {"settings": 40, "replicates": replicates, "waves": 1}
    return line_problem(simulator={"python": noisy_line}, design=design, **keys)


def test_sobol_indices_of_a_line_have_their_closed_form():
    problem = line_problem()
    share = len(TIME) / (len(TIME) + 4 * TIME @ TIME)
    found = sobol_indices(problem, fit(problem)).loc["value"]
    np.testing.assert_allclose(found, [[share] * 2, [1 - share] * 2], atol=0.02)


@pytest.mark.slow
def test_the_sweep_follows_the_closed_form_as_the_discrepancy_grows():
    problem = line_problem(discrepancy={"correlation": "exponential", "length": 0.5})
    table, values = (
        sweep(problem, make_ensemble(problem), fit(problem)).tables["sweep"],
        line_data()["value"].to_numpy(),
    )
    for scale in (0.001, 1.0):
        delta = (scale * max(values.std(), 0.6)) ** 2 * np.exp(-np.abs(TIME[:, None] - TIME) / 0.5)
        _, covariance, _ = line_posterior(values, delta + 0.04 * np.eye(len(TIME)))
        widths = table.loc[scale, "upper"] - table.loc[scale, "lower"]
        np.testing.assert_allclose(widths, 3.92 * np.sqrt(np.diag(covariance)), rtol=0.08)


@pytest.mark.thorough
def test_the_comparison_shows_what_ignoring_the_noise_costs():
    exact = line_problem(method="direct", closed_form=lambda p: (line(p, None), SHARED_NOISE))
    problem = noisy_problem(replicates=32).variant(closed_form=exact.study.closed_form)
    intercept = compare(problem, make_ensemble(problem)).tables["comparison"].loc["intercept"]
    assert intercept["width, emulator"] == pytest.approx(1, abs=0.15)
    assert intercept["width, deterministic"] < 0.5
    assert intercept["distance, emulator"] < 0.2 < intercept["distance, deterministic"]


@pytest.mark.slow
@pytest.mark.thorough
def test_validation_passes_the_default_and_catches_an_overconfident_method():
    problem = noisy_problem(validation={"truths": 600})
    ensemble = shared_ensemble(problem)

    def exact_error(case):
        mean = line_posterior(case.values, SHARED_NOISE + 0.04 * np.eye(len(TIME)))[0]
        return mean[0] - case.true["intercept"]

    # Of 30 truths taken at random, even exact intervals hold under 80% one time in 40.
    cases = sorted(synthetic_problems(problem, ensemble.grid), key=exact_error)[10::20]

    def covered(method):
        table = pd.concat([ranks(case.variant(method=method), ensemble) for case in cases])
        return coverage(table).loc["intercept"]

    assert covered("emulator")["90% intervals"] >= 0.8
    assert covered("deterministic")["90% intervals"] <= 0.65


@pytest.mark.parametrize("stuck", [3, 8])
def test_validation_counts_unconverged_truths_against_itself(stuck, monkeypatch):
    order = iter(range(8))

    def centred_on_the_truth(case, surrogate):
        values = np.random.default_rng(0).normal(list(case.true.values()), size=(4, 500, 2))
        if next(order) < stuck:
            values += np.array([-3, -1, 1, 3])[:, None, None]
        return Draws(list(case.true), values)

    monkeypatch.setattr("stochcal.analyses.validate.calibrate", centred_on_the_truth)
    section = validate(line_problem(validation={"truths": 8}))
    assert section.tables["ranks"]["rank"].isna().sum() == 2 * stuck
    found = section.tables["coverage"]
    assert (found["90% intervals"] == 1 - stuck / 8).all()
    assert (found["not converged"] == stuck).all()
    assert f"did not converge for {stuck} of the 8" in section.text[-1]


def test_synthetic_data_follow_the_observation_model():
    delta = {"kind": "both", "kappa": 2.0, "mean": 0.5, "sd": 0.3, "length": 0.2}
    problem = line_problem(discrepancy=delta, validation={"truths": 400})
    cases = synthetic_problems(problem, make_ensemble(problem).grid)
    residuals = np.array([case.values - 2 * LINE @ list(case.true.values()) for case in cases])
    assert residuals.mean() == pytest.approx(0.5, abs=0.04)
    assert residuals.var() == pytest.approx(0.09 + 0.04, rel=0.1)


@pytest.mark.slow
def test_validation_can_run_waves_for_each_truth():
    problem = line_problem(design={"settings": 35}, validation={"truths": 5, "waves": True})
    table = validate(problem, cores=2).tables["ranks"]
    assert len(table) == 10 and (table["upper"] - table["lower"]).max() < 0.8


def test_the_koh_weights_give_the_predicted_field():
    problem, places = koh_weights.koh_problem(), np.array([0.2, 0.7, 0.95])
    koh = fit_koh(problem, problem.given_ensemble)
    (regression,), observed = koh.processes, problem.observations["value"].to_numpy()
    on_field, on_runs = koh_weights.koh_weights(problem, koh, 2.0, places)
    runs = regression.processes[0].targets[:, 0] * regression.sd
    mean = regression.centre + on_field @ (observed - regression.centre) + on_runs @ runs
    found = predict(
        problem, koh, Draws(["rate"], np.full((1, 2, 1), 2.0)), pd.DataFrame({"s": places})
    )
    field = found.query("quantity == 'field'")
    np.testing.assert_array_less(np.abs(field["mean"] - mean), 0.1 * field["sd"])


@pytest.mark.slow
def test_the_rivers_exact_posterior_comes_from_its_closed_form():
    record = synthetic_record()[:330]
    air = {"frame": record, "value": "air_c"}
    keys = {
        "simulator": {"builtin": "river", "model": "lecture", "air": air},
        "observations": air | {"value": "water_c", "sd": 0.2},
        "parameters": {"sigma": {"low": 0.5, "high": 1.2}},
        "design": {"settings": 80, "replicates": 4, "waves": 1},
        "discrepancy": "none",
    }
    problem = Problem(build_study(keys))
    table = compare(problem, make_ensemble(problem)).tables["comparison"]
    assert table.loc["(mean)", "distance, emulator"] < 0.3
    assert table.loc["a1", "width, deterministic"] < 0.5
