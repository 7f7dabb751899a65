"""Tasks of sbibm with 1,000 runs, beside the sbi package's sequential NPE and NLE, on one core.

Run as `python -m benchmarks.sbi_peer [TASK ...]`.
"""

import os
import sys
import time

import numpy as np
import pandas as pd

from benchmarks import sbibm
from benchmarks.harness import posterior_draws, publish, study
from benchmarks.non_gaussian import PLAIN
from benchmarks.page import show
from benchmarks.peers import ask

TASKS, OBSERVATION = ("sir", "gaussian_mixture", "two_moons", "slcp"), 1


def ours(task: str) -> pd.DataFrame:
    keys = sbibm.case(task, OBSERVATION)
    return posterior_draws(study(keys, **PLAIN, error="none", sampler={"ess": 10_000}))


def theirs(task: str, method: str) -> pd.DataFrame:
    """Log-normal parameters are given to it as their logarithms."""
    (simulate, priors), rng = sbibm.TASKS[task], np.random.default_rng(OBSERVATION)
    table = pd.DataFrame(priors).T
    kind = table.pop("prior").iloc[0] if "prior" in table else "uniform"
    natural = np.exp if kind == "lognormal" else np.asarray
    first, second = table.to_numpy(float).T
    found = ask(
        "sbi",
        lambda theta: simulate(dict(zip(priors, natural(theta), strict=True)), rng)["value"],
        method=method,
        is_uniform=kind == "uniform",
        seed=OBSERVATION,
        first=first,
        second=second,
        data=sbibm.case(task, OBSERVATION)["observations"]["value"],
    )
    return pd.DataFrame(natural(found["draws"]), columns=list(priors))


def measure(task: str) -> dict[str, float]:
    row = {}
    for tool in ("stochcal", "NPE", "NLE"):
        start = time.perf_counter()
        draws = ours(task) if tool == "stochcal" else theirs(task, tool)
        row[f"{tool}: seconds"] = time.perf_counter() - start
        reference = sbibm.reference(task, OBSERVATION)
        row[f"{tool}: C2ST"] = sbibm.c2st(sbibm.to_reference(task, draws), reference)
    better = min("NPE", "NLE", key=lambda tool: row[f"{tool}: C2ST"])
    row["the better's seconds ÷ ours"] = row[f"{better}: seconds"] / row["stochcal: seconds"]
    print(task, row, flush=True)
    return row


def main(names: list[str]) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    tasks = pd.Index(names or TASKS, name="task")
    publish(table := pd.DataFrame(map(measure, tasks), tasks), "sbi_peer")
    if not names:
        show(table, "sbi_peer")


if __name__ == "__main__":
    main(sys.argv[1:])
