"""The manual's page on decisions, and scenarios as a cached stage."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


def test_the_page_leads_from_counts_to_a_choice(tmp_path):
    folder = shutil.copytree(ROOT / "examples/counts", tmp_path / "examples/counts")
    page = (ROOT / "docs/decisions.md").read_text(encoding="utf-8")

    def stochcal(words):
        line = [sys.executable, "-m", "stochcal", *shlex.split(words)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    commands = re.findall(r"^    stochcal (.*)", page, re.MULTILINE)
    printed = [*map(stochcal, commands)]
    assert re.search(r"log_bayes_factor +0\.00 +-\d", printed[-1])
    results = tmp_path / "results/counts"
    truth = pd.read_csv(results / "summary.csv", index_col="parameter").loc["R0"]
    assert truth["lower"] < 1.65 < truth["upper"]
    differences = pd.read_csv(results / "analyses/scenarios/differences.csv", index_col=[0, 1, 2])
    chances = differences["positive"].sort_index()["vaccination", "closure"]
    assert chances["peak"] > 0.99 and chances["total cases"] < 0.2
    assert all(title in (results / "report.html").read_text() for title in ("History", "measure"))

    with (folder / "counts.yaml").open("a") as study:
        study.write("  both: {days: 150, contacts cut: 0.25, daily vaccinations: 400}\n")
    stages = re.findall(r"^counts: (\w+)", stochcal(commands[1]), re.MULTILINE)
    assert set(stages) == {"scenarios", "page", "report"}
    assert pd.read_csv(results / "scenarios.csv")["scenario"].nunique() == 4
