"""The generic cluster profile, with a `qsub` that runs each job here and notes what it asked."""

import os
import sys

import pytest
from studies import MODEL, Tiny

from stochcal.api import make_ensemble
from stochcal.core import storage
from stochcal.problem import Problem
from stochcal.study.load import load_study

pytestmark = pytest.mark.slow

QSUB = """#!/bin/sh
echo "$(grep -o '"rule": "[a-z_]*"' "$4" | cut -d '"' -f 4) $3" >> submitted
sh "$4" > /dev/null 2>&1
echo $$
"""
KILLED_ONCE = MODEL.replace(
    "    t = ",
    """    if Path(__file__).with_name("calls").stat().st_size == 3:
        __import__("signal").raise_signal(9)
    t = """,
)


@pytest.fixture
def qsub(tmp_path, monkeypatch):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic", reason="the `cluster` extra")
    if " " in sys.executable:
        pytest.skip("Snakemake's cluster jobs cannot start a Python whose path has a space")
    (tmp_path / "qsub").write_text(QSUB)
    (tmp_path / "qsub").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.mark.thorough
def test_waves_stop_by_themselves_on_a_cluster_with_the_runs_of_the_api(tmp_path, qsub):
    simulator = {"python": "model.py:simulate", "batch": 20, "resources": {"runtime": 2}}
    tiny = Tiny(tmp_path, simulator=simulator, design={})
    tiny.run("--", "simulate", "--profile=cluster", "--seconds-between-status-checks", "1")
    calls, ensemble = tiny.calls, storage.load(tiny.results / "ensemble.nc")
    assert calls == len(ensemble.values) + 1 <= 51
    assert tiny.run("--", "simulate") == [] and tiny.calls == calls
    assert ensemble.settings.equals(make_ensemble(Problem(load_study(tiny.file))).settings)


@pytest.mark.thorough
def test_a_cluster_gets_batches_with_their_resources_and_a_killed_job_is_retried(tmp_path, qsub):
    resources = {"threads": 3, "mem_mb": 700, "runtime": 2}
    simulator = {"python": "model.py:simulate", "batch": 4, "resources": resources}
    tiny = Tiny(tmp_path, simulator=simulator, design={"settings": 8, "replicates": 1})
    (tiny.folder / "model.py").write_text(KILLED_ONCE)

    tiny.run("--", "simulate", "--profile=cluster", "--seconds-between-status-checks", "1")
    assert (tiny.folder / "submitted").read_text().splitlines() == [
        "design_wave nodes=1:ppn=1,mem=4000mb,walltime=0:60:00",
        "probe_study nodes=1:ppn=3,mem=700mb,walltime=0:4:00",
        *3 * ["simulate_batch nodes=1:ppn=3,mem=700mb,walltime=0:8:00"],
        "gather_study nodes=1:ppn=1,mem=4000mb,walltime=0:60:00",
    ]
    assert tiny.calls == 8 + 1
    assert tiny.run("--", "simulate") == []


@pytest.mark.parametrize("size", [{}, pytest.param({"wave_size": 10}, marks=pytest.mark.thorough)])
def test_a_long_chain_of_waves_is_planned(tmp_path, size):
    tiny = Tiny(tmp_path, design={"settings": 3000, "replicates": 1, **size})
    done = tiny.command("run", "--", "--dry-run", "--quiet", "rules")
    assert done.returncode == 0, done.stderr[-2000:]
    assert tiny.calls == 0


def test_a_python_that_cluster_jobs_cannot_start_is_refused_before_any_job(tmp_path, monkeypatch):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic", reason="the `cluster` extra")
    (tmp_path / "my env").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "my env" / "bin" / "python"))
    tiny = Tiny(tmp_path)
    done = tiny.command("run", "--", "--profile=cluster")
    assert done.returncode == 1 and "path has no space" in done.stderr
    assert tiny.calls == 0


@pytest.mark.thorough
def test_a_cluster_sizes_each_waves_job_by_the_probe(tmp_path, qsub):
    simulator = {"python": "model.py:simulate", "resources": {"runtime": 1}}
    tiny = Tiny(tmp_path, simulator=simulator, design={"settings": 40})
    tiny.run("--", "simulate", "--profile=cluster", "--seconds-between-status-checks", "1")
    jobs = (tiny.folder / "submitted").read_text().splitlines()
    assert [job.split(":")[-2] for job in jobs if job[:3] in ("pro", "sim")] == ["3", "30", "10"]
    assert tiny.calls == 40 + 1


@pytest.mark.thorough
def test_a_cluster_makes_the_scenarios_runs_in_batches(tmp_path, qsub):
    simulator = {"python": "model.py:simulate", "batch": 20, "resources": {"runtime": 2}}
    tiny = Tiny(tmp_path, simulator=simulator, scenarios={"high": {"level": 3}}, scenario_runs=50)
    tiny.run("--", "scenarios", "--profile=cluster", "--seconds-between-status-checks", "1")
    # They leave room for the runs that a random simulator would need besides.
    assert (tiny.folder / "submitted").read_text().count("scenario_batch") == 2 * 50 // 20
    assert tiny.calls == 16 + 50
    assert tiny.run("--", "scenarios") == []
