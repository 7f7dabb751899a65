"""One study is struck in each stage in turn, and must end as if nothing had happened."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from studies import MODEL, Tiny

import stochcal

pytestmark = pytest.mark.slow

# The stage, the file that is half written, and how many such files are let through first.
KILLS = [
    ("design", "*.design.nc", 0),
    ("simulate", "runs/*/*.nc", 5),
    ("design", "waves/1/design.csv", 0),
    ("gather", "gather.seconds", 0),
    ("basis", "basis.nc", 0),
    ("emulate", "emulator.nc", 0),
    ("calibrate", "summary.csv", 0),
    ("converge", "converged.txt", 0),
    ("predict", "predictions.csv", 0),
    ("figures", "*.png", 1),
    ("report", "verdict.json", 0),
]
# The stage, and the pages of the disk that are free as it starts.
FULL_DISKS = [
    ("design", 1),
    ("simulate", 5),
    ("gather", 2),
    ("basis", 2),
    ("emulate", 2),
    ("calibrate", 5),
    ("converge", 0),
    ("predict", 1),
    ("figures", 5),
    ("report", 5),
]


def start(tiny, *words, fault=None):
    environment = dict(os.environ)
    if fault:
        paths = [str(Path(__file__).with_name("faults")), os.environ.get("PYTHONPATH")]
        environment |= {"FAULT": json.dumps(fault), "PYTHONPATH": ":".join(filter(None, paths))}
    return subprocess.Popen(
        [sys.executable, "-m", "stochcal", "run", tiny.file.name, *words],
        cwd=tiny.folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def assert_same_results(tiny, whole):
    ours, theirs = (stochcal.load(each.results).draws for each in (tiny, whole))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    for name in ("summary.csv", "predictions.csv", "figures/predictions.png"):
        assert (tiny.results / name).read_bytes() == (whole.results / name).read_bytes()
    assert (tiny.results / "report.html").read_text().rstrip().endswith("</html>")


@pytest.mark.thorough
def test_a_study_killed_in_each_stage_repeats_one_run_and_ends_the_same(fresh, finished, tmp_path):
    tiny = fresh(tmp_path)
    tiny.edit(analyses=[])
    for stage, pattern, spared in KILLS:
        process = start(tiny, fault=[stage, "kill", pattern, spared])
        errors = process.communicate()[1]
        assert process.returncode == -signal.SIGKILL, (stage, errors)
    assert tiny.run() == ["report"]
    assert tiny.calls == 32 + 1
    assert_same_results(tiny, finished())


@pytest.mark.thorough
def test_an_analysis_that_was_killed_is_not_taken_for_finished(finished):
    tiny = finished()
    table = tiny.results / "analyses" / "sensitivity" / "sobol.csv"
    before = table.read_bytes()
    words = "--", "sensitivity", "--forcerun", "sensitivity_study"
    process = start(tiny, *words, fault=["sensitivity", "kill", "sensitivity.seconds", 0])
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert tiny.run() == ["sensitivity", "page", "report"]
    assert table.read_bytes() == before


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.thorough
def test_a_disk_that_fills_in_each_stage_is_named_and_loses_one_run(fresh, finished, small_disk):
    tiny, ballast = fresh(small_disk), small_disk / "ballast"
    tiny.edit(analyses=[])
    (tiny.folder / "calls").write_text(".")  # The counter needs its page before the disk fills.
    for stage, pages in FULL_DISKS:
        process = start(tiny, fault=[stage, "fill", str(ballast), pages])
        errors = process.communicate()[1].splitlines()
        assert process.returncode == 1, stage
        assert len(errors) == 1 and "No space left" in errors[0], (stage, errors)
        ballast.unlink()
    assert tiny.run() == ["report"]
    assert tiny.calls == 1 + 32 + 1
    assert_same_results(tiny, finished())


WAITING = MODEL.replace(
    "    t = ",
    """    while not Path(__file__).with_name("go").exists():
        __import__("time").sleep(0.05)
    t = """,
)


def wait_for_calls(tiny, count, *processes):
    while tiny.calls < count:
        assert all(process.poll() is None for process in processes)
        time.sleep(0.05)


@pytest.mark.thorough
def test_two_studies_run_at_once_from_one_folder_and_neither_can_be_started_twice(tmp_path):
    tiny = Tiny(tmp_path, design={"settings": 4, "replicates": 1})
    (tiny.folder / "model.py").write_text(WAITING)
    first_file = tiny.file
    first = start(tiny, "--", "simulate")
    tiny.file = tiny.folder / "other.yaml"
    tiny.edit(seed=2)
    second = start(tiny, "--", "simulate")
    try:
        wait_for_calls(tiny, 2, first, second)
        (line,) = tiny.command("run").stderr.splitlines()
    finally:
        (tiny.folder / "go").touch()
        for process in (first, second):
            process.communicate()
    assert "another process is at work in results/other" in line
    assert first.returncode == second.returncode == 0 and tiny.calls == 8
    for file in (tiny.file, first_file):
        tiny.file = file
        assert "Nothing to be done" in tiny.command("run", "--", "simulate").stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("whom", ["the command", "snakemake"])
@pytest.mark.thorough
def test_a_stopped_command_leaves_nothing_running_and_no_lock(tmp_path, stop, whom):
    tiny = Tiny(tmp_path, design={"settings": 4, "replicates": 1})
    (tiny.folder / "model.py").write_text(WAITING)
    process = start(tiny, "--", "simulate")
    try:
        wait_for_calls(tiny, 1, process)
        family = psutil.Process(process.pid).children(recursive=True)
        snakemake = next(each for each in family if "snakemake" in each.cmdline())
        os.kill(process.pid if whom == "the command" else snakemake.pid, stop)
        process.communicate(timeout=60)
        alive = psutil.wait_procs(family, timeout=3)[1]
        assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    finally:
        (tiny.folder / "go").touch()
    assert process.returncode and tiny.calls == 1
    assert tiny.run("--", "simulate")[-2:] == ["simulate", "gather"] and tiny.calls == 5
