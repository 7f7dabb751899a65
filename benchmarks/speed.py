"""CPU time on one thread to a bulk ESS of 4,000 for every parameter, beside surmise.

Run as `python -m benchmarks.speed [PROBLEM ...]`.

Both tools get the same runs, placed in one shot. Fit and warm-up count; imports and the simulator
do not. stochcal runs until its bulk and tail ESS reach 4,000 and R-hat is under 1.01. surmise runs
chains of a fixed length, and its sampling time alone is scaled to that bulk ESS.
"""

import sys
import time

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks import al5083, problems
from benchmarks.distance import LEVELS, distances, reference
from benchmarks.harness import exact_quantiles, publish, study
from benchmarks.page import show
from benchmarks.peers.calibration import Runs, surmise
from stochcal.api import make_ensemble
from stochcal.data.ensemble import Ensemble
from stochcal.inference.calibrate import calibrate
from stochcal.inference.draws import Draws, require_convergence
from stochcal.problem import Problem
from stochcal.surrogates.emulate import emulate

ESS = 4000
# The number of seeds, which draw new designs where the simulator can be run,
# and the length of surmise's chains.
CASES = {"benchmark": (5, 500), "pulse": (3, 200), "spectrum": (1, 200)}
CASES |= {"al5083": (1, 200), "al5083, gaussian": (1, 200)}


def case(name: str) -> tuple[dict, pd.DataFrame | None]:
    """A study's keys, and its exact quantiles where they are known."""
    if name.startswith("al5083"):
        family = {"family": "gaussian"} if name.endswith("gaussian") else {}
        return al5083.keys() | {"discrepancy": "none"} | family, None
    problem = getattr(problems, name)()
    exact = reference("benchmark_posterior") if name == "benchmark" else exact_quantiles(problem)
    return problem.study(design={"waves": 1}), exact


def mixing(draws: Draws) -> dict[str, float]:
    """ArviZ takes chains to be independent, and surmise's swap states at every step.

    `pooled_ess` does not: it comes from the autocorrelation of the mean over the chains.
    """
    ranks = stats.rankdata(draws.table(), axis=0).reshape(draws.values.shape)
    mean = ranks.mean(axis=0, keepdims=True)
    steps = array_stats.ess(mean, method="mean", chain_axis=0, draw_axis=1)
    return {
        "ess": draws.summary["ess_bulk"].min(),
        "pooled_ess": (steps * ranks.var(axis=(0, 1)) / mean.var(axis=(0, 1))).min(),
        "r_hat": draws.summary["r_hat"].max(),
    }


def ours(problem: Problem, ensemble: Ensemble) -> tuple[dict, pd.DataFrame]:
    start = time.process_time()
    emulator = emulate(problem, ensemble, None)
    fitted = time.process_time()
    draws = calibrate(problem, emulator)
    seconds = {"seconds": time.process_time() - start, "fit": fitted - start}
    require_convergence(draws, ESS)
    return seconds | mixing(draws), draws.table()


def theirs(problem: Problem, ensemble: Ensemble, length: int) -> tuple[dict, pd.DataFrame]:
    fit = surmise(problem, Runs.of(problem, ensemble), length)
    row = fit.seconds | mixing(fit.chains) | {"importance_ess": fit.weights_ess}
    seconds = row["fit"] + row["warm_up"] + row["sampling"] * ESS / row["ess"]
    return row | {"seconds": seconds}, fit.resampled()


def compare(name: str) -> pd.DataFrame:
    """A row per design and tool."""
    (keys, exact), (designs, length), rows = case(name), CASES[name], []
    for seed in range(1, designs + 1):
        problem = study(keys, seed=seed, sampler={"ess": ESS})
        ensemble = make_ensemble(problem)
        found = {"stochcal": ours(problem, ensemble), "surmise": theirs(problem, ensemble, length)}
        own, own_draws = found["stochcal"]
        for tool, (row, draws) in found.items():
            apart = distances(draws, own_draws.quantile(LEVELS), problem.space).mean()
            distance = np.nan if exact is None else distances(draws, exact, problem.space).mean()
            ratio = row["seconds"] / own["seconds"]
            measured = {"ratio": ratio, "distance": distance, "from_stochcal": apart}
            rows.append({"seed": seed, "tool": tool} | row | measured)
    return pd.DataFrame(rows).set_index(["tool", "seed"]).sort_index()


def summary(rows: pd.DataFrame) -> dict[str, float]:
    ours, theirs = rows.loc["stochcal"], rows.loc["surmise"]
    return {
        "seeds": len(ours),
        "stochcal": ours["seconds"].median(),
        "its slowest": ours["seconds"].max(),
        "surmise": theirs["seconds"].median(),
        "ratio": theirs["seconds"].median() / ours["seconds"].median(),
        "stochcal's distance": ours["distance"].median(),
        "surmise's distance": theirs["distance"].median(),
        "surmise's worst R-hat": f"{theirs['r_hat'].max():.2f}",
    }


def main(names: list[str]) -> None:
    found = {}
    with threadpool_limits(1):
        # An untimed pass, for the imports and compiled code that load on first use.
        first = study(problems.benchmark().study(design={"waves": 1}), sampler={"ess": ESS})
        ours(first, make_ensemble(first))
        for name in names or CASES:
            publish(rows := compare(name), f"speed_{name}")
            found[name] = summary(rows)
    if not names:
        show(pd.DataFrame.from_dict(found, "index").rename_axis("problem"), "speed")


if __name__ == "__main__":
    main(sys.argv[1:])
