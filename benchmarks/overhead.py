"""What the commands cost with next to nothing to compute: `python -m benchmarks.overhead`."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import publish
from benchmarks.page import show
from benchmarks.timing import STOCHCAL, timed

RUN = ["run", "study.yaml", "--cores", "2"]


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)

        def seconds(words: list[str], tries: int = 1, **environment: str) -> float:
            costs = (
                timed([*STOCHCAL, *words], folder, os.environ | environment) for _ in range(tries)
            )
            return min(cost.seconds for cost in costs)

        rows = {"`stochcal --help`": seconds(["--help"], 3)}
        initial = seconds(["init", "coffee"])
        folder /= "coffee"
        rows["`stochcal check`"] = seconds(["check", "study.yaml"], 3)
        uncompiled = seconds([*RUN, "--results", "first"], NUMBA_CACHE_DIR=str(folder / "empty"))
        rows["`init`, and its study to the report"] = initial + seconds(RUN)
        rows["The same, first time after installing"] = initial + uncompiled
        rows["`stochcal run` with nothing to do"] = seconds(RUN, 3)
    table = pd.Series(rows).rename_axis("command").to_frame("seconds")
    publish(table, "overhead")
    show(table.round(2), "overhead")


if __name__ == "__main__":
    main()
