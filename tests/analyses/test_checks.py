from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from outcomes import TIME, finish, healthy, keys, line
from scipy import stats

from stochcal.analyses.checks import findings
from stochcal.analyses.checks.accuracy import more_runs
from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.parameters import _is_piled
from stochcal.analyses.checks.runs import without_folders
from stochcal.inference.draws import Draws

WIGGLE = np.cos(6 * np.pi * TIME)


def found(outcome):
    return {finding.check: finding for finding in findings(outcome)}


def without_sd(given):
    return given | {"observations": given["observations"].drop(columns="sd")}


def scaled_by_a_thousand():
    kappa = {"kind": "multiplicative", "kappa": {"low": 990, "high": 1010}}
    given = keys(discrepancy=kappa)
    return given | {"observations": given["observations"].eval("value = value * 1000\nsd = 50.0")}


def failing(where):
    def model(slope, level):
        if where(slope, level):
            raise ValueError(f"unstable at {slope}")
        return line(slope, level)

    return model


@pytest.mark.parametrize(
    "given",
    [
        keys(),
        keys(noise=0.1, design={"settings": 50, "replicates": 10}),
        keys(sd=1e-4, design={"settings": 60, "replicates": 1}),
        keys(discrepancy="additive", bias=0.1 * WIGGLE),
        keys(lambda slope, level: np.exp(line(slope, level)), transform="log"),
        without_sd(keys()),
        scaled_by_a_thousand(),
    ],
    ids=["plain", "stochastic", "precise", "small δ", "transformed", "unknown error", "κ"],
)
@pytest.mark.slow
def test_a_healthy_study_raises_no_warning(given):
    assert [each for each in findings(finish(given)) if each.level != "note"] == []


def test_chi2_is_that_of_the_residuals_under_the_whole_covariance():
    delta = {"sd": 0.2, "length": 0.3, "correlation": "exponential"}
    outcome = finish(keys(discrepancy=delta, bias=0.1 * WIGGLE))
    outcome = replace(outcome, draws=Draws(["slope", "level"], np.full((2, 4, 2), 0.5)))
    residual = outcome.problem.observations["value"].to_numpy() - line(0.5, 0.5)
    smooth = 0.2**2 * np.exp(-np.abs(TIME[:, None] - TIME) / 0.3)
    pull = np.linalg.solve(smooth + 0.05**2 * np.eye(len(TIME)), residual)
    fit = Diagnostics(outcome).fit
    assert fit.misfit.sum() == pytest.approx(residual @ pull, rel=1e-3)
    assert fit.delta == pytest.approx(smooth @ pull, abs=1e-3)


def test_chains_that_disagree_come_first_as_a_failure():
    draws = healthy().draws
    apart = draws.values + 0.05 * (np.arange(len(draws.values)) % 2)[:, None, None]
    first = findings(replace(healthy(), draws=Draws(draws.names, apart)))[0]
    assert (first.check, first.level) == ("convergence", "failure")


def test_data_above_every_run_are_out_of_reach_and_push_against_the_bound():
    checks = found(finish(keys(bias=10)))
    assert "20 of 20" in checks["reach"].text
    assert "“level” piles up against its upper bound, 1" in checks["bound"].text
    assert "uninformed" not in checks


def test_a_shape_that_the_simulator_lacks_is_a_poor_fit_within_reach():
    checks = found(finish(keys(bias=0.2 * WIGGLE)))
    assert checks.keys() == {"fit"}
    assert checks["fit"].level == "warning"


@pytest.mark.parametrize(("discrepancy", "fires"), [("none", True), ("additive", False)])
def test_residuals_that_persist_are_reported_unless_a_discrepancy_models_them(discrepancy, fires):
    time = np.linspace(0, 1, 150)
    given = keys(
        lambda slope, level: 4 * slope * time + level,
        grid=pd.DataFrame({"time": time}),
        bias=0.1 * np.cos(6 * np.pi * time),
        discrepancy=discrepancy,
    )
    checks = found(finish(without_sd(given)))
    assert ("correlation" in checks) == fires
    assert "fit" not in checks


def test_one_gross_outlier_is_located():
    assert "time 1" in found(finish(keys(bias=0.6 * (TIME == 1))))["fit"].text


def test_a_discrepancy_that_explains_most_of_the_data_is_reported():
    checks = found(finish(keys(bias=WIGGLE, discrepancy="additive")))
    assert "discrepancy" in checks
    assert "fit" not in checks


def test_an_estimated_error_cannot_hide_a_poor_fit():
    assert "error" in found(finish(without_sd(keys(bias=WIGGLE))))


@pytest.mark.parametrize(("centre", "piled"), [(-0.02, True), (0, True), (0.04, False)])
def test_a_posterior_is_piled_when_its_mode_is_at_the_bound_and_not_merely_near(centre, piled):
    values = healthy().draws.values.copy()
    cut = stats.truncnorm(-centre / 0.02, np.inf, centre, 0.02)
    values[..., 1] = cut.rvs(values.shape[:2], random_state=0)
    assert ("bound" in found(replace(healthy(), draws=Draws(["slope", "level"], values)))) == piled


def test_a_posterior_beyond_the_runs_of_an_unbounded_prior_is_reported():
    priors = {"slope": {"low": 0, "high": 1}, "level": {"prior": "normal", "mean": 0, "sd": 0.1}}
    assert "extrapolates" in found(finish(keys(parameters=priors)))["bound"].text


def test_only_the_idle_parameter_is_called_uninformed_and_it_is_not_piled():
    checks = found(finish(keys(truth={"slope": 0.4, "level": 0.6, "idle": 0.5})))
    assert checks.keys() == {"uninformed"}
    assert checks["uninformed"].text.endswith("prior for “idle”.")


def test_two_sharp_modes_far_apart_are_informed():
    outcome = finish(keys(lambda a, level: line(4 * (a - 0.5) ** 2, level), {"a": 0.15, "b": 0.5}))
    assert outcome.draws.table()["a"].std() > 0.25
    assert "uninformed" not in found(outcome)


@pytest.mark.parametrize("near", [True, False])
def test_overconfidence_is_placed_near_the_data_or_away_from_it(near):
    held = healthy().validation
    wrong = (Diagnostics(healthy()).near == near)[:, None]
    broken = replace(held, predicted=held.predicted + 0.1 * wrong)
    finding = found(replace(healthy(), validation=broken))["validation"]
    assert ("near the data" in finding.title) == near


def test_an_emulator_that_has_learnt_nothing_is_reported_though_its_intervals_cover():
    held = healthy().validation
    vague = replace(held, predicted=0 * held.actual + held.actual.mean(axis=0), sd=held.sd + 10)
    assert "typical error" in found(replace(healthy(), validation=vague))["validation"].text


@pytest.mark.parametrize(("edge", "touches"), [(0.42, True), (0.75, False)])
def test_a_failure_region_is_a_warning_only_where_it_meets_the_posterior(edge, touches):
    model = failing(lambda slope, level: slope > edge)
    outcome = finish(keys(model, sd=0.4, design={"settings": 60, "replicates": 1, "waves": 1}))
    checks, count = found(outcome), len(outcome.ensemble.failures)
    assert ("failure region" in checks) == touches
    assert checks["failures"].title == f"{count} of 60 runs failed"
    assert "high “slope”" in checks["failures"].text
    assert "“level”" not in checks["failures"].text
    assert f"{count} × error, “ValueError: unstable at" in checks["failures"].text


def test_a_lone_crash_is_a_note():
    unlucky = healthy().ensemble.settings["slope"][0]
    checks = found(finish(keys(failing(lambda slope, level: slope == unlucky))))
    assert [(each.title, each.level) for each in checks.values()] == [
        ("1 of 30 runs failed", "note")
    ]


@pytest.mark.parametrize(
    ("distance", "levels", "said"),
    [
        (0.05, [], "More would change little"),
        (0.2, [], "about 90 more to reach 0.1."),
        (0.6, ["warning"], "about 90 more to reach 0.3, and 1,000 more to 0.1."),
        (1.2, ["failure"], "about 450 more to reach 0.3"),
    ],
)
def test_the_estimated_distance_sets_the_verdict_and_the_runs_to_add(distance, levels, said):
    accuracy = replace(healthy().accuracy, terms={"refits": distance}, rate=0.5)
    assert [each.level for each in findings(replace(healthy(), accuracy=accuracy))] == levels
    assert said in more_runs(accuracy)


def test_a_posterior_with_a_long_tail_does_not_press_against_a_bound_that_it_never_nears():
    rng = np.random.default_rng(0)
    assert not _is_piled(2 + rng.lognormal(0, 1.3, 4000), 0, np.array(False))
    assert _is_piled(rng.exponential(size=4000), 0, np.array(False))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("no file '/home/a b/c/mesh.dat'", "no file 'mesh.dat'"),
        ("/opt/bin/model --in=/data/x.nc {study}/y", "model --in=x.nc {study}/y"),
        ("flow of 3 m/s / 2 on 01/02/2020", "flow of 3 m/s / 2 on 01/02/2020"),
    ],
)
def test_absolute_paths_lose_their_folders(text, shown):
    assert without_folders(text) == shown
