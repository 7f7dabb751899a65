"""From nothing to the report with the default design, beside PyVBMC, all on one core.

Run as `python -m benchmarks.default_path [PROBLEM ...]`.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import stochcal
from benchmarks import deterministic
from benchmarks.distance import distances
from benchmarks.harness import publish, study
from benchmarks.page import show
from benchmarks.peers import ask
from benchmarks.problems import ROOT
from benchmarks.timing import STOCHCAL, timed

PROBLEMS, SEEDS = ("benchmark", "pulse", "wide6", "epidemic"), (1, 2)
MODEL = "from benchmarks.{} import {}\nsimulate = {}.simulate\n"
INTERFACES = {
    "API": [sys.executable, "-c", "import stochcal; stochcal.run('study.yaml').write('written')"],
    "`stochcal run`": [*STOCHCAL, "run", "study.yaml"],
}


def model(name: str) -> str:
    if name.startswith("wide"):
        return MODEL.format("hard", "wide", f"wide({name[4:]})")
    return MODEL.format("problems", name, f"{name}()")


def pyvbmc(name: str, seed: int) -> dict:
    case, space = deterministic.problem(name), study(deterministic.keys(name)).space

    def log_likelihood(unit: np.ndarray) -> float:
        # It refuses the infinite value of a run that blows up.
        return max(case.log_likelihood(space.from_cube(unit[None]))[0], -1e6)

    theirs = ask("pyvbmc", log_likelihood, count=len(space.names), seed=seed)
    draws = space.table(space.from_cube(theirs["draws"]))
    distance = distances(draws, deterministic.exact(name), space).mean()
    return {"runs": int(theirs["runs"]), "distance": distance}


def measure(name: str, seed: int) -> dict[str, float]:
    keys, environment = deterministic.keys(name), os.environ | {"PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "model.py").write_text(model(name))
        keys["observations"].to_csv(folder / "observations.csv", index=False)
        files = {"simulator": {"python": "model.py:simulate"}, "observations": "observations.csv"}
        (folder / "study.yaml").write_text(json.dumps(keys | files | {"seed": seed}))
        row = {key: timed(own, folder, environment).seconds for key, own in INTERFACES.items()}
        result = stochcal.load(folder / "results" / "study")
        row["runs"] = len(result.ensemble.values)
        exact, space = deterministic.exact(name), study(keys).space
        row["distance"] = distances(result.draws, exact, space).mean()
    start, theirs = time.perf_counter(), pyvbmc(name, seed)
    row["PyVBMC"] = time.perf_counter() - start
    return row | {"its runs": theirs["runs"], "its distance": theirs["distance"]}


def main(names: list[str]) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cases = pd.MultiIndex.from_product([names or PROBLEMS, SEEDS], names=["problem", "seed"])
    table = pd.DataFrame([measure(*case) for case in cases], cases)
    for interface in INTERFACES:
        table[f"÷ {interface}"] = table["PyVBMC"] / table[interface]
    publish(table, "default_path")
    if not names:
        show(table, "default_path")


if __name__ == "__main__":
    main(sys.argv[1:])
