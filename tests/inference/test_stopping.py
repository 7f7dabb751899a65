"""Waves that stop by themselves, and waves that begin from runs made elsewhere."""

import json

import numpy as np
import pandas as pd
import pytest
from outcomes import TIME, keys

import stochcal
from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.problem import Problem
from stochcal.study.design import Budget, Design
from stochcal.study.load import build_study

CALLS = []


def wave(slope, level):
    CALLS.append(slope)
    return np.sin(9 * slope * TIME + 3 * level) + 2 * level


def study(design, **changes):
    given = keys(wave, **changes) | {"design": design}
    simulate = given["simulator"]["python"]
    if not changes.get("noise"):
        given["simulator"] = {"python": lambda p, _: simulate(p, np.random.default_rng(0))}
    return given


def made(design, folder=None, **changes):
    """The ensemble, and how often the simulator was called for it."""
    problem = Problem(build_study(study(design, **changes)))
    CALLS.clear()
    return make_ensemble(problem, folder), len(CALLS)


def tables(ensemble, scale=1):
    runs = range(len(ensemble.values))
    outputs = (
        ensemble.grid[["time"]].assign(run=run, value=scale * ensemble.values[run]) for run in runs
    )
    design = ensemble.settings.iloc[ensemble.setting_of_run].assign(run=runs)
    return {"design": design, "outputs": pd.concat(outputs).round(6)}


def test_the_default_ceilings_and_tolerances():
    assert [Budget(Design(), 6).most_runs(random) for random in (False, True)] == [400, 1000]
    assert [Budget(Design(**own), 6).tolerance for own in ({}, {"runs": 99}, {"settings": 99})] == [
        0.1,
        0.1,
        0,
    ]
    assert Budget(Design(waves=1), 6).wave_sizes() == [100]
    assert Budget(Design(replicates=50), 6).most_rows() == 100


@pytest.mark.slow
def test_an_easy_study_stops_early_unless_its_settings_are_given():
    ensemble, calls = made({})
    assert 30 < len(ensemble.settings) <= 50 and calls == len(ensemble.settings) + 1
    assert len(made({"settings": 60})[0].settings) == 60
    assert len(made({"settings": 60, "tolerance": 0.1})[0].settings) == len(ensemble.settings)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "ceilings"), [(0, (36, 55)), (0.1, (75, 99))])
def test_a_raised_ceiling_continues_as_a_fresh_study_would(noise, ceilings, tmp_path):
    low, high = ({"runs": runs, "tolerance": 0} for runs in ceilings)
    first, (second, _) = made(low, tmp_path, noise=noise)[0], made(high, tmp_path, noise=noise)
    np.testing.assert_array_equal(second.values, made(high, noise=noise)[0].values)
    assert {row.tobytes() for row in first.values} < {row.tobytes() for row in second.values}


@pytest.mark.slow
def test_other_data_buy_no_runs_until_the_budget_is_edited(tmp_path):
    first, other = made({}, tmp_path)[0], {"truth": {"slope": 0.9, "level": 0.1}, "sd": 0.002}
    assert made({}, tmp_path, **other)[0].settings.equals(first.settings)
    assert len(made({"runs": 70}, tmp_path, **other)[0].settings) > len(first.settings)


@pytest.mark.slow
def test_runs_made_for_a_number_of_settings_serve_a_budget_of_runs(tmp_path):
    first = made({"settings": 40}, tmp_path, noise=0.1)[0]
    second = made({"runs": 220}, tmp_path, noise=0.1)[0]
    assert {row.tobytes() for row in first.values} <= {row.tobytes() for row in second.values}


@pytest.mark.slow
def test_a_start_spares_the_first_wave_and_is_not_counted():
    old = made({"settings": 35, "waves": 1})[0]
    ensemble, calls = made({"start": tables(old), "runs": 25})
    assert calls <= 25 and len(ensemble.settings) == 35 + calls - 2
    assert ensemble.replicates.max() == 1
    new = ensemble.settings[ensemble.wave > 0]
    assert np.median(np.abs(new - [0.4, 0.6])) < 0.05


@pytest.mark.slow
def test_a_start_in_one_corner_is_filled_out_first():
    corner = {name: {"low": 0.7, "high": 1} for name in ("slope", "level")}
    old = made({"settings": 35, "waves": 1}, parameters=corner)[0]
    result = stochcal.run(**study({"start": tables(old)}))
    np.testing.assert_allclose(result.summary["mean"], [0.4, 0.6], atol=0.03)
    assert result.distance < 0.15


def test_a_start_from_another_version_of_the_simulator_is_refused():
    old = made({"settings": 10})[0]
    with pytest.raises(StudyError, match=r"design\.start: at slope = .* would mix two models"):
        made({"start": tables(old, 1.05)})


@pytest.mark.slow
def test_a_starved_study_warns_in_python_and_fails_its_verdict(tmp_path):
    with pytest.warns(stochcal.Inaccurate, match="far from the exact one.* more to reach 0.3"):
        result = stochcal.run(**study({"settings": 7}), results=tmp_path)
    verdict = json.loads((tmp_path / "study" / "verdict.json").read_text())
    assert (verdict["status"], verdict["runs"]) == ("failure", 7)
    assert verdict["distance"] == result.distance > 1
