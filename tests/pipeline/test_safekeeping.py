"""No answer is another study's or an older one's, and no run is lost or paid for twice."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from studies import MODEL, PRIORS, TIMES, Tiny, decay

import stochcal
from stochcal.cli import main

pytestmark = pytest.mark.slow

SMALL = {"design": {"settings": 8, "replicates": 1}, "sampler": {"ess": 100}}


def level(folder):
    return pd.read_csv(folder / "summary.csv", index_col="parameter").loc["level", "median"]


def pair(tmp_path):
    for name, truth in (("A", 2), ("B", 2.5)):
        (tmp_path / name).mkdir()
        tiny = Tiny(tmp_path / name, **SMALL)
        tiny.observe(decay(truth, 0.3))
        yield tiny


@pytest.mark.thorough
def test_two_studies_of_one_name_keep_their_own_results_and_forget_their_own_runs(
    tmp_path, monkeypatch, capsys
):
    first, second = pair(tmp_path)
    monkeypatch.chdir(tmp_path)
    stochcal.run(first.file, results="results")
    assert main(["forget", str(second.file), "runs"]) == 1
    assert main(["forget", "nowhere/my study.yaml", "runs"]) == 1
    command = [sys.executable, "-m", "stochcal", "run", second.file, "--", "calibrate"]
    assert "results/a folder-my study" in subprocess.check_output(command, text=True)
    assert level(tmp_path / "results/my study") == pytest.approx(2, abs=0.1)
    assert level(tmp_path / "results/a folder-my study") == pytest.approx(2.5, abs=0.1)

    assert main(["forget", str(first.file), "runs"]) == 0
    assert not [*tmp_path.glob("results/my study/runs/*/*.nc")]
    assert main(["restore", str(first.file)]) == 0
    assert "restored the runs" in capsys.readouterr().out
    stochcal.run(first.file, results="results")
    assert (first.calls, second.calls) == (8, 8)


@pytest.mark.thorough
def test_a_new_name_another_starting_folder_or_a_constraint_repeats_one_run_at_most(tmp_path):
    tiny = Tiny(tmp_path, design={"settings": 32, "replicates": 1, "wave_size": 2})
    (tiny.folder / "model.py").write_text(f"{MODEL}\ndef allows(p):\n    return True\n")

    def calls_from(folder):
        folder.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "stochcal", "run", tiny.file, "--", "simulate"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return tiny.calls

    assert calls_from(tmp_path / "here") == 32
    tiny.observe(decay(2.5, 0.2))  # The last wave would now be aimed elsewhere.
    tiny.file = tiny.file.rename(tiny.folder / "renamed.yaml")
    assert calls_from(tmp_path / "there") == 32
    (tiny.folder / "model.py").write_text(f"{MODEL}\ndef allows(p):\n    return p['level'] > 1.1\n")
    tiny.edit(constraint="model.py:allows")
    assert calls_from(tmp_path / "there") == 33


@pytest.mark.thorough
def test_an_edited_data_file_moves_the_posterior_and_no_old_file_stays_beside_new_ones(tmp_path):
    tiny = Tiny(tmp_path, **SMALL)
    scaled = MODEL.replace(
        "value = ", 'value = float(Path(__file__).with_name("k").read_text()) * '
    )
    (tiny.folder / "model.py").write_text(scaled)
    (tiny.folder / "k").write_text("1")
    (tiny.folder / "plot.py").write_text("a = 1")
    tiny.run()
    (tiny.folder / "plot.py").write_text("a = 2")
    assert (tiny.run(), tiny.calls) == ([], 9)

    (tiny.folder / "k").write_text("0.8")
    tiny.run("--", "simulate")
    left = {path.name for path in tiny.results.glob("[!.]*")}
    assert left == {"runs", "waves", "logs", "previous", "ensemble.nc", "waves.nc"}
    assert level(tiny.results / "previous") == pytest.approx(2, abs=0.1)
    tiny.run("--", "calibrate")
    assert (level(tiny.results), tiny.calls) == (pytest.approx(2.5, abs=0.1), 17)


@pytest.mark.thorough
def test_a_file_that_the_constraint_reads_moves_the_posterior(tmp_path):
    tiny = Tiny(tmp_path, constraint="limit.py:allows", **SMALL)
    code = "LEAST = float(open(__file__.replace('.py', '.txt')).read())\n"
    (tiny.folder / "limit.py").write_text(f"{code}def allows(p): return p['level'] > LEAST")
    for least in (1, 2.1):
        (tiny.folder / "limit.txt").write_text(str(least))
        tiny.run("--", "calibrate")
    assert 2.1 < level(tiny.results) < 2.2
    assert (tiny.run("--", "calibrate"), tiny.calls) == ([], 8 + 1)


def test_unconverged_draws_are_not_written_beside_an_old_verdict(tmp_path):
    tiny = Tiny(tmp_path, **SMALL)
    stochcal.run(tiny.file).write(tmp_path / "out")
    tiny.edit(sampler={"ess": 100_000, "max_draws": 50})
    with pytest.raises(stochcal.NotConverged) as raised:
        stochcal.run(tiny.file)
    raised.value.result.write(tmp_path / "out")
    assert not (tmp_path / "out/converged.txt").exists()
    assert json.loads((tmp_path / "out/verdict.json").read_text())["status"] == "failure"


LAUNCHED = """#!/bin/sh
awk -v level=$1 -v rate=$2 'BEGIN {
    if (level > 2) exit 9
    print "t,value"; for (t = 1; t <= 8; t++) print t "," level * exp(-rate * t)
}' > "$3"
"""


@pytest.mark.thorough
def test_a_programs_failures_beside_the_posterior_fail_the_verdict_until_explained(tmp_path):
    simulator = {"command": "sh launch.sh {level} {decay rate} {output}"}
    tiny = Tiny(tmp_path, simulator=simulator, design={"settings": 50, "replicates": 1})
    (tiny.folder / "launch.sh").write_text(LAUNCHED)
    with pytest.raises(stochcal.Unreliable, match=r"status 9.*`failures: impossible`"):
        stochcal.run(tiny.file)
    for keys, code, status in (({}, 1, "failure"), ({"failures": "impossible"}, 0, "warning")):
        tiny.edit(simulator=simulator | keys)
        assert tiny.command("run").returncode == code
        assert json.loads((tiny.results / "verdict.json").read_text())["status"] == status


def calibrated(grid_of, **keys):
    calls = []

    def simulate(parameters, rng):
        calls.append(t := grid_of(parameters["level"]))
        return pd.DataFrame({"t": t, "value": decay(*parameters.values(), t)})

    observations = pd.DataFrame({"t": TIMES, "value": decay(2, 0.3), "sd": 0.05})
    keys |= {"parameters": PRIORS, "discrepancy": "none", "design": {"settings": 30}}
    try:
        return stochcal.run(simulator=simulate, observations=observations, **keys)
    except stochcal.StudyError as error:
        return str(error), len(calls)


@pytest.mark.parametrize(
    ("grid_of", "method"),
    [
        (lambda level: np.arange(1.0, 10 if level > 2 else 20), "emulator"),
        (lambda level: np.arange(1.0, 10 if level > 2 else 20), "direct"),
        (lambda level: np.arange(1.0, 8 + 3 * level), "emulator"),
        (lambda level: np.append(TIMES, 8 + level), "emulator"),
        (lambda level: np.arange(1.0, 9, 1 if level > 2 else 0.5), "emulator"),
        (lambda level: np.append(TIMES, 8 + 1e-15), "emulator"),
    ],
    ids=["ends early", "direct", "many lengths", "ends at an event", "coarser", "a tiny last step"],
)
@pytest.mark.thorough
def test_runs_that_cover_the_observations_all_count(grid_of, method):
    result = calibrated(grid_of, method=method, sampler={"ess": 400})
    slopes = np.column_stack([decay(1, 0.3), -TIMES * decay(2, 0.3)]) / 0.05
    sd = np.sqrt(np.linalg.inv(slopes.T @ slopes).diagonal())
    assert not result.ensemble.failures
    assert (abs(result.summary["mean"] - [2, 0.3]) < 0.2 * sd).all()
    assert result.summary["sd"].to_numpy() == pytest.approx(sd, rel=0.15)


def test_a_grid_that_depends_on_the_parameters_is_refused_at_the_second_setting():
    message, calls = calibrated(lambda level: np.linspace(0, 9 * level, 40))
    assert "on one grid" in message and calls == 3


@pytest.mark.thorough
def test_a_copy_of_the_whole_project_keeps_its_results_folder(tmp_path):
    tiny = Tiny(tmp_path, **SMALL)
    tiny.run("--", "simulate")
    tiny.folder = shutil.copytree(tiny.folder, tmp_path / "copy")
    assert (tiny.run("--", "simulate"), tiny.calls) == ([], 8)
