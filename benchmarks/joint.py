"""Effective draws per CPU second with `hyperparameters: joint`: `python -m benchmarks.joint`."""

import time

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import problems
from benchmarks.harness import publish, study
from benchmarks.page import show
from stochcal.api import make_ensemble
from stochcal.inference.calibrate import calibrate
from stochcal.inference.draws import require_convergence
from stochcal.surrogates.emulate import emulate


def measure(seed: int) -> dict[str, float]:
    keys = problems.benchmark().study(design={"waves": 1}, hyperparameters="joint")
    problem = study(keys, seed=seed)
    ensemble, start = make_ensemble(problem), time.process_time()
    draws = calibrate(problem, emulate(problem, ensemble, None))
    seconds = time.process_time() - start
    require_convergence(draws, problem.study.sampler.ess)
    rates = draws.summary["ess_bulk"] / seconds
    theta = rates[: len(problem.space.names)].min()
    return {"seconds": seconds, "slowest of θ, per second": theta, "slowest of all": rates.min()}


def main() -> None:
    with threadpool_limits(1):
        rows = pd.DataFrame(map(measure, range(1, 6)))
    table = rows.agg(["median", "min", "max"]).rename_axis("of 5 designs")
    publish(table, "joint")
    show(table, "joint")


if __name__ == "__main__":
    main()
