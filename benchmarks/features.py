"""Wall seconds from nothing to the report on one core, for each feature through each interface.

Run as `python -m benchmarks.features [FEATURE ...]`.
"""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.feature_studies import FEATURES, SIZES, write_study
from benchmarks.harness import on_all_cores, publish
from benchmarks.page import show
from benchmarks.problems import ROOT
from benchmarks.timing import SNAKEMAKE, STAGES, STOCHCAL, stage_seconds, timed

PLAINEST = next(iter(FEATURES))
API = "import stochcal; stochcal.run('study.yaml', results='results', cores=1)"
INTERFACES = {
    "snakemake": [
        *SNAKEMAKE,
        *("--snakefile", ROOT / "Snakefile", "--workflow-profile", ROOT / "profiles/default"),
        *("--cores", "1", "--config", "studies=./study.yaml"),
    ],
    "run": [*STOCHCAL, "run", "study.yaml", "--cores", "1"],
    "API": [sys.executable, "-c", API],
}


def measure(case: tuple[str, str]) -> dict[str, float]:
    """The interfaces run the same stages, so only one large study goes through all three."""
    (feature, label), row = case, {}
    with tempfile.TemporaryDirectory() as temporary:
        write_study(folder := Path(temporary), feature, label)
        for interface in INTERFACES if label == "small" or feature == PLAINEST else ["run"]:
            shutil.rmtree(folder / "results", ignore_errors=True)
            row[interface] = timed(INTERFACES[interface], folder).seconds
        row |= stage_seconds(folder / "results" / "study")
    print(*case, {name: round(seconds, 1) for name, seconds in row.items()}, flush=True)
    return row


def main(features: list[str]) -> None:
    cases = [*product(features or FEATURES, SIZES)]
    rows = dict(zip(cases, on_all_cores(measure, cases), strict=True))
    table = pd.DataFrame.from_dict(rows, "index").rename_axis(["feature", "size"])
    publish(table, "features")
    if not features:
        show(table[[*INTERFACES, *STAGES]].round(1), "features")


if __name__ == "__main__":
    main(sys.argv[1:])
