"""The hardest studies through the API, from nothing to the report, on two idle cores.

Run as `python -m benchmarks.two_cores [STUDY ...]`.
"""

import sys
import tempfile
import time
import warnings

import pandas as pd

import stochcal
from benchmarks import deterministic, stochastic
from benchmarks.harness import publish
from benchmarks.non_gaussian import plain
from benchmarks.page import show

STUDIES = ("wide10", "wide40", "hymod", *stochastic.NAMES)
RUNS_A_PARAMETER = 5


def keys(name: str) -> dict:
    if name in stochastic.NAMES:
        return stochastic.case(name, 1)[0] | plain(name)
    own = deterministic.keys(name)
    fixed = {"design": {"settings": RUNS_A_PARAMETER * len(own["parameters"])}}
    return own | fixed if name.startswith("wide") else own


def measure(name: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        own, start = keys(name), time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=stochcal.Inaccurate):
            result = stochcal.run(**own, cores=2)
        posterior = time.perf_counter() - start
        result.write(folder)
    return {
        "runs": len(result.ensemble.values),
        "to the posterior": posterior,
        "to the report": time.perf_counter() - start,
    }


def main(names: list[str]) -> None:
    measure("wide4")  # For the imports.
    table = pd.DataFrame.from_dict({name: measure(name) for name in names or STUDIES}, "index")
    publish(table.rename_axis("study"), "two_cores")
    if not names:
        show(table.rename_axis("study"), "two_cores")


if __name__ == "__main__":
    main(sys.argv[1:])
