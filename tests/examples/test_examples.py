import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stochcal

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_recovers(summary, folder):
    """Within three sds, by a posterior far narrower than any of the priors."""
    truth = pd.Series(json.loads((folder / "observations.truth.json").read_text()))
    found = summary.set_index("parameter").loc[truth.index]
    assert (abs(found["mean"] - truth) < 3 * found["sd"]).all(), found
    assert (found["sd"] < 0.1 * truth).all(), found


def python(*words, cwd):
    done = subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(("name", "warnings"), [("epidemic", ["distance"]), ("tracer", [])])
@pytest.mark.thorough
def test_an_example_recovers_its_truth(name, warnings, tmp_path):
    result = stochcal.run(EXAMPLES / name / f"{name}.yaml", results=tmp_path)
    assert_recovers(result.summary, EXAMPLES / name)
    findings = json.loads((tmp_path / name / "verdict.json").read_text())["findings"]
    raised = [(each["check"], each["level"]) for each in findings if each["level"] != "note"]
    assert raised == [(check, "warning") for check in warnings], findings


@pytest.mark.parametrize("name", ["limit", pytest.param("subjects", marks=pytest.mark.thorough)])
def test_an_example_of_another_kind_holds_its_truth_and_passes(name, tmp_path):
    result = stochcal.run(EXAMPLES / name / f"{name}.yaml", results=tmp_path)
    truth = pd.Series(json.loads((EXAMPLES / name / "observations.truth.json").read_text()))
    found = result.summary.set_index("parameter").loc[truth.index]
    assert (abs(found["mean"] - truth) < 3 * found["sd"]).all(), found
    verdict = json.loads((tmp_path / name / "verdict.json").read_text())
    assert verdict["status"] == "passed", verdict["findings"]


@pytest.mark.thorough
def test_the_outbreak_is_recovered_and_forecast(tmp_path):
    folder = EXAMPLES / "outbreak"
    result = stochcal.run(folder / "outbreak.yaml", results=tmp_path, cores=2)
    truth = pd.Series(json.loads((folder / "observations.truth.json").read_text()))
    found = result.summary.set_index("parameter")
    assert truth.between(found["lower"], found["upper"]).all(), found
    verdict = json.loads((tmp_path / "outbreak/verdict.json").read_text())
    assert [each["check"] for each in verdict["findings"] if each["level"] != "note"] == [
        "distance"
    ]
    assert verdict["distance"] < 0.5
    later = runpy.run_path(str(EXAMPLES / "regenerate.py"))["true_run"]("outbreak")["cases"][40:]
    bands = result.predictions.query("quantity == 'observation' and day > 40")
    assert later.between(bands["lower"].to_numpy(), bands["upper"].to_numpy()).mean() > 0.8


@pytest.mark.thorough
def test_the_program_is_calibrated_by_the_command_and_reloaded_in_a_new_process(tmp_path):
    folder = shutil.copytree(EXAMPLES / "wall", tmp_path / "my wall")
    python("-m", "stochcal", "run", folder / "wall.yaml", cwd=tmp_path)
    assert_recovers(pd.read_csv(tmp_path / "results/wall/summary.csv"), folder)
    shutil.rmtree(folder)
    code = (
        "import stochcal; table = stochcal.load('results/wall').simulator_at("
        "{'conductivity': 1, 'heat capacity': 2e6}, {'depth': 0, 'minute': 32.5});"
        "print(table['mean'].item())"
    )
    surface = 20 + 2 * 500 * np.sqrt(32.5 * 60 / (np.pi * 2e6))
    assert float(python("-c", code, cwd=tmp_path)) == pytest.approx(surface, abs=0.1)


def test_the_next_settings_are_run_appended_and_taken_in(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples") / "tracer"
    python("-m", "stochcal", "next", "tracer.yaml", cwd=folder)
    new = pd.read_csv(folder / "results/tracer/next.csv")
    design, outputs = folder / "runs/design.csv", folder / "runs/outputs.csv"
    pd.concat([pd.read_csv(design), new]).to_csv(design, index=False)
    plume = runpy.run_path(str(EXAMPLES / "regenerate.py"))["plume"]
    rows = new.drop(columns="wave").set_index("run").iterrows()
    pd.concat({run: plume(**row) for run, row in rows}).to_csv(outputs, mode="a", header=False)
    result = stochcal.run(folder / "tracer.yaml")
    assert np.bincount(result.ensemble.wave).tolist() == [40, 10]
    assert_recovers(result.summary, folder)


def test_the_script_gives_the_data_that_are_kept(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples")
    files = [
        file.relative_to(copy) for file in copy.glob("*/**/*.csv") if "results" not in file.parts
    ]
    for file in files:
        (copy / file).write_text("")
    python(copy / "regenerate.py", cwd=tmp_path)
    assert len(files) == 10
    for file in files:
        pd.testing.assert_frame_equal(pd.read_csv(copy / file), pd.read_csv(EXAMPLES / file))
