"""Studies through the Slurm profile on a real cluster of one node, against local runs."""

import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from studies import MODEL, Tiny

import stochcal
from stochcal.pipeline.launcher import ROOT

pytestmark = pytest.mark.slow


def jobs(more="%C|%m|%l|%T"):
    """What the cluster has been asked so far: each job's rule, CPUs, memory, time and state."""
    command = ["squeue", "--noheader", "--states=all", f"--format=%k|{more}"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = (line.split("|") for line in lines.splitlines())
    return Counter(
        (name.removeprefix("rule_").split("_wildcards")[0], *rest) for name, *rest in rows
    )


def assert_same_results(ours, theirs):
    draws = [stochcal.load(folder).draws for folder in (ours, theirs)]
    pd.testing.assert_frame_equal(*draws, check_exact=True)
    tables = ["summary.csv", "predictions.csv"]
    for name in [*tables, *(f.relative_to(theirs) for f in theirs.glob("analyses/*/*.csv"))]:
        assert (ours / name).read_bytes() == (theirs / name).read_bytes(), name


def test_a_users_study_runs_in_batches_with_its_resources_and_gives_the_local_results(tmp_path):
    resources = {"threads": 2, "mem_mb": 900, "runtime": 1}
    tiny = Tiny(
        tmp_path, simulator={"python": "model.py:simulate", "batch": 8, "resources": resources}
    )
    before = jobs()
    tiny.run("--", "--profile", "slurm")
    assert tiny.calls == 16
    assert jobs() - before == {
        ("design_wave", "1", "4000M", "1:00:00", "COMPLETED"): 1,
        ("probe_study", "2", "900M", "2:00", "COMPLETED"): 1,
        ("simulate_batch", "2", "900M", "8:00", "COMPLETED"): 2,
        ("gather_study", "1", "4000M", "1:00:00", "COMPLETED"): 1,
        ("basis_study", "1", "4000M", "1:00:00", "COMPLETED"): 1,
        ("emulate_study", "1", "4000M", "2:00:00", "COMPLETED"): 1,
        ("calibrate_study", "1", "4000M", "4:00:00", "COMPLETED"): 1,
        ("assess_study", "1", "4000M", "4:00:00", "COMPLETED"): 1,
        ("predict_study", "1", "4000M", "1:00:00", "COMPLETED"): 1,
    }
    assert tiny.run() == []
    tiny.run("--results", "local")
    assert_same_results(tiny.results, tiny.folder / "local" / "my study")


def test_a_thousand_short_runs_are_one_job_with_the_probes_tasks_and_gpu(tmp_path):
    resources = {"tasks": 2, "gpus": 1, "other": {"slurm_partition": "urgent"}}
    simulator = {"python": "model.py:simulate", "resources": resources}
    tiny = Tiny(tmp_path, simulator=simulator, design={"settings": 1000, "waves": 1})
    before = jobs("%C|%P|%T")
    tiny.run("--", "simulate", "--profile", "slurm")
    assert tiny.calls == 1000 + 1
    assert jobs("%C|%P|%T") - before == {
        ("design_wave", "1", "main", "COMPLETED"): 1,
        ("probe_study", "2", "urgent", "COMPLETED"): 1,
        ("simulate_batch", "2", "urgent", "COMPLETED"): 1,
        ("gather_study", "1", "main", "COMPLETED"): 1,
    }
    shown = subprocess.check_output(["scontrol", "show", "job", "--oneliner"], text=True)
    assert all(
        "gres:gpu:1" in job or "gpu=1" in job for job in shown.splitlines() if "urgent" in job
    )


def test_a_preempted_job_is_made_again_under_a_sites_own_profile(tmp_path):
    tiny = Tiny(tmp_path, design={"settings": 8, "replicates": 1})
    urgent = "sbatch --partition=urgent --ntasks=12 --output=/dev/null --wrap=true; sleep 100"
    stop = f"""    if Path(__file__).with_name("calls").stat().st_size == 5:
        __import__("os").system({urgent!r})
    t = """
    (tiny.folder / "model.py").write_text(MODEL.replace("    t = ", stop))
    (site := tmp_path / "site").mkdir()
    (site / "config.yaml").write_text(
        "executor: slurm\njobs: 5\nslurm-init-seconds-before-status-checks: 3\n"
    )
    before = jobs("%T")
    tiny.run("--", "simulate", "--workflow-profile", str(site))
    made = jobs("%T") - before
    assert made["simulate_batch", "PREEMPTED"] == made["simulate_batch", "COMPLETED"] == 1
    assert tiny.calls == 8 + 1


def test_a_job_that_leaves_the_queue_unseen_is_judged_by_its_files(tmp_path):
    settings = Path("/etc/slurm/slurm.conf")
    usual, tiny = settings.read_text(), Tiny(tmp_path, design={"settings": 8, "replicates": 1})
    settings.write_text(usual.replace("MinJobAge=3600", "MinJobAge=2"))
    subprocess.run(["scontrol", "reconfigure"], check=True)
    try:
        tiny.run("--", "design", "--profile=slurm", "--slurm-init-seconds-before-status-checks=75")
    finally:
        settings.write_text(usual)
        subprocess.run(["scontrol", "reconfigure"], check=True)
    assert (tiny.results / "waves/0/design.csv").exists()


def test_the_default_studies_give_the_same_results_through_slurm_as_locally(tmp_path):
    for name in ("workflow", "scripts", "profiles", "config", "resources"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / name, tmp_path)

    before = jobs()
    runs = [
        subprocess.Popen([sys.executable, "-m", "snakemake", *words], cwd=tmp_path)
        for words in (
            ["--profile", "profiles/slurm"],
            ["--cores", "2", "--config", "results=local"],
        )
    ]
    assert [run.wait() for run in runs] == [0, 0]

    submitted = jobs() - before
    assert {job[-1] for job in submitted} == {"COMPLETED"}
    studies = [file.parent.name for file in tmp_path.glob("local/*/summary.csv")]
    assert {"jakstat", "river"} <= set(studies)
    assert sum(n for job, n in submitted.items() if job[0] == "calibrate_study") == len(studies)
    for study in studies:
        assert_same_results(tmp_path / "results" / study, tmp_path / "local" / study)
    assert (tmp_path / "results" / "report.html").exists()
