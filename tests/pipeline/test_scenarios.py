"""Whole studies through the command line. Each costs seconds, so each makes several claims."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from studies import MODEL, TIMES, Tiny, decay

import stochcal
from stochcal.pipeline.folder import locked
from stochcal.pipeline.results import Results
from stochcal.problem import Problem
from stochcal.study.load import load_study

pytestmark = pytest.mark.slow


@pytest.mark.thorough
def test_a_run_is_made_once_and_gives_the_same_draws_on_any_cores_and_through_the_api(tmp_path):
    tiny = Tiny(tmp_path, design={"settings": 34})
    assert tiny.run("--cores", "2")[-3:] == ["predict", "figures", "report"]
    assert tiny.calls == 35  # One more than the settings, to see that it is deterministic.
    summary = pd.read_csv(tiny.results / "summary.csv", index_col="parameter")
    assert summary["median"].tolist() == pytest.approx([2, 0.3], rel=0.03)
    assert tiny.run("--cores", "1") == []

    draws = stochcal.load(tiny.results).draws
    pd.testing.assert_frame_equal(stochcal.run(tiny.file, cores=1).draws, draws, check_exact=True)

    calls = tiny.calls
    tiny.edit(sampler={"ess": 300})
    assert tiny.run("--", "calibrate") == ["calibrate", "converge"]

    observed = tiny.folder / "observed.csv"
    before = observed.stat()
    tiny.observe(decay(2.2, 0.3))
    os.utime(observed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert observed.stat().st_size == before.st_size
    assert tiny.run("--", "basis") == ["gather", "basis"]
    assert tiny.calls == calls


@pytest.mark.thorough
def test_batches_and_a_larger_budget_reuse_every_finished_run(tmp_path):
    simulator = {"python": "model.py:simulate", "batch": 8}
    tiny = Tiny(tmp_path, simulator=simulator, design={"settings": 8, "replicates": 2})
    stages = tiny.run("--cores", "2", "--", "simulate")
    assert stages == ["design", "probe", "simulate", "simulate", "gather"]
    assert tiny.calls == 16
    tiny.edit(simulator={"python": "model.py:simulate"}, design={"settings": 12, "replicates": 2})
    tiny.run("--", "simulate")
    assert tiny.calls == 24


def test_an_error_in_a_job_is_one_line_and_stops_the_runs_at_the_first(tmp_path):
    tiny = Tiny(tmp_path)
    tiny.observe(decay(2, 0.3), TIMES + 50)
    done = tiny.command("run", "--cores", "2")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("error: my study: ") and "51" in line
    assert tiny.calls == 1


def test_a_simulator_that_always_fails_shows_its_own_error(tmp_path):
    tiny = Tiny(tmp_path)
    (tiny.folder / "model.py").write_text(MODEL.replace('["level"]', '["lever"]'))
    (line,) = tiny.command("run").stderr.splitlines()
    assert "KeyError: 'lever'" in line


@pytest.mark.thorough
def test_a_study_that_does_not_converge_fails_and_keeps_its_draws(tmp_path):
    tiny = Tiny(tmp_path, sampler={"ess": 100_000, "max_draws": 50})
    done = tiny.command("run")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "did not converge" in line
    assert not (tiny.results / "report.html").exists()

    kept = shutil.move(tiny.results, tmp_path / "kept")
    shutil.rmtree(tiny.folder)
    assert list(stochcal.load(kept).draws) == ["level", "decay rate"]


def test_a_study_that_is_running_is_not_started_again(tmp_path):
    tiny = Tiny(tmp_path)
    with locked(tiny.results):
        (line,) = tiny.command("run").stderr.splitlines()
    assert "another process" in line and tiny.calls == 0


def test_runs_made_elsewhere_are_read_by_the_gathering_stage_alone(tmp_path):
    rates = np.linspace(0.1, 0.5, 12)
    tiny = Tiny(tmp_path)
    pd.DataFrame({"rate": rates}).to_csv(tiny.folder / "design.csv", index_label="run")
    runs = {run: pd.DataFrame({"t": TIMES, "value": decay(2, x)}) for run, x in enumerate(rates)}
    pd.concat(runs, names=["run"]).droplevel(1).to_csv(tiny.folder / "outputs.csv")
    keys = {"ensemble": {"design": "design.csv", "outputs": "outputs.csv"}}
    del tiny.keys["parameters"], tiny.keys["design"]
    tiny.edit(simulator=keys)
    tiny.run("--", "simulate")

    results = Results(tiny.results, Problem(load_study(tiny.file)))
    (tiny.folder / "outputs.csv").unlink()
    results.rely_on_gathered()
    assert results.problem.space.priors["rate"].support == (0.1, 0.5)


def test_waves_stop_by_themselves_in_batches_as_in_the_api_and_go_on_if_asked(tmp_path):
    tiny = Tiny(tmp_path, design={}, simulator={"python": "model.py:simulate", "batch": 20})
    jobs = tiny.run("--", "calibrate")
    calls, waves = tiny.calls, jobs.count("design")
    assert 30 < calls <= 51 and waves == (calls - 31) // 10 + 2 and jobs.count("simulate") == waves
    assert tiny.run("--", "calibrate") == []
    assert stochcal.load(tiny.results).draws.equals(stochcal.run(tiny.file).draws)

    tiny.edit(design={"tolerance": 0, "runs": calls + 10})
    before = tiny.calls
    assert tiny.run("--", "simulate")[-1] == "gather"
    assert 8 <= tiny.calls - before <= 10
