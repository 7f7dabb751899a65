"""Distance from the exact posterior, with waves and in one shot.

Run as `python -m benchmarks.waves [PROBLEM ...]`.
"""

import sys
import time
from functools import partial
from itertools import product

import pandas as pd

from benchmarks import problems
from benchmarks.distance import distances, reference
from benchmarks.harness import (
    exact_quantiles,
    on_all_cores,
    paper_keys,
    posterior_draws,
    publish,
    study,
)

SEEDS = range(1, 6)
ESS = {"ess": 10_000}
LECTURE_PRIORS = {
    **{name: {"prior": "chi2", "df": 1} for name in ("k1", "k2", "k3", "k4")},
    "tau": {"prior": "chi2", "df": 6},
    "x1_0": {"prior": "normal", "mean": 200, "sd": 40},
}


def case(name: str) -> tuple[dict, pd.DataFrame, list[dict]]:
    """A study's keys, its exact quantiles, and the designs to try."""
    both = [{"waves": 1}, {"settings": 100}]
    if name == "benchmark":
        return (
            problems.benchmark().study(),
            reference("benchmark_posterior"),
            [*both, {"settings": 50}],
        )
    if name.startswith("jakstat"):
        keys, exact = (
            paper_keys("jakstat"),
            reference("jakstat_posterior").filter(regex="^k.$|tau|x1"),
        )
        if name == "jakstat":
            return keys, exact, [design | {"replicates": 10} for design in both]
        return keys | {"parameters": LECTURE_PRIORS}, exact, [{"settings": 300, "replicates": 2}]
    problem = getattr(problems, name)()
    return problem.study(), exact_quantiles(problem), both


def measure(name: str, keys: dict, exact: pd.DataFrame, task: tuple[dict, int]) -> dict:
    start, (design, seed) = time.process_time(), task
    problem = study(keys, design=design, seed=seed, sampler=ESS)
    distance = distances(posterior_draws(problem), exact, problem.space).mean()
    return {
        "problem": name,
        "design": "one shot" if design.get("waves") == 1 else "waves",
        "settings": problem.study.budget.most_rows(),
        "distance": distance,
        "seconds": time.process_time() - start,
    }


def main(names: list[str]) -> None:
    for name in names:
        keys, exact, designs = case(name)
        rows = on_all_cores(partial(measure, name, keys, exact), product(designs, SEEDS))
        rows = pd.DataFrame(rows).groupby(["problem", "design", "settings"])
        table = (
            rows["distance"].agg(["median", "min", "max"]).assign(seconds=rows["seconds"].median())
        )
        publish(table, f"waves_{name}")


if __name__ == "__main__":
    every = ["benchmark", "bimodal", "spectrum", "noisy", "pulse", "jakstat", "jakstat_from_priors"]
    main(sys.argv[1:] or every)
