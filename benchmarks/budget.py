"""Distance from the exact posterior against the number of runs, beside surmise.

Run as `python -m benchmarks.budget`.

surmise has no design of its own, so its sequential one is made here: the smallest hypercube, then a
stage up to each next budget, drawn from its posterior so far at the power 0.5. Its distances come
from an importance sample of its posterior, so that short chains do not count against it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks import problems
from benchmarks.distance import distances, reference
from benchmarks.harness import posterior_draws, publish, study
from benchmarks.peers.calibration import Calibration, Runs, surmise
from benchmarks.peers.plots import save
from benchmarks.speed import CASES
from stochcal.api import make_ensemble
from stochcal.figures.style import BLUE, ORANGE, styled
from stochcal.problem import Problem

BUDGETS = (30, 50, 100, 200, 300)
SEEDS = range(1, 6)
LENGTH, POWER = 100, 0.5
# At 100 runs in one shot, the chains are as long as in the speed benchmark.
LENGTHS = {100: CASES["benchmark"][1]}
CASE = problems.benchmark()
LINES = {
    "stochcal, waves": (BLUE, "o-"),
    "stochcal, one shot": (BLUE, "s--"),
    "surmise, sequential": (ORANGE, "o-"),
    "surmise, one shot": (ORANGE, "s--"),
}


def with_design(seed: int, **design: int) -> Problem:
    return study(CASE.study(), design=design, seed=seed, sampler={"ess": 10_000})


def extended(runs: Runs, fit: Calibration, count: int, rng: np.random.Generator) -> Runs:
    """With `count` more runs from the tempered posterior, less those that blow up."""
    chosen = rng.choice(len(fit.points), count, replace=False, p=fit.weights(POWER))
    settings = fit.points.to_numpy()[chosen]
    outputs = np.array([CASE.mean(theta) for theta in settings])
    finite = np.isfinite(outputs).all(axis=1)
    return Runs(
        np.vstack([runs.settings, settings[finite]]), np.vstack([runs.outputs, outputs[finite]])
    )


def surmise_in_stages(seed: int) -> Iterator[Calibration]:
    """A fit at each budget."""
    problem, rng = with_design(seed, settings=BUDGETS[0], waves=1), np.random.default_rng(seed)
    runs = Runs.of(problem, make_ensemble(problem))
    yield (fit := surmise(problem, runs, LENGTH))
    for count in np.diff(BUDGETS):
        runs = extended(runs, fit, count, rng)
        yield (fit := surmise(problem, runs, LENGTH))


def measure(seed: int) -> Iterator[dict]:
    exact = reference("benchmark_posterior")
    for budget, staged in zip(BUDGETS, surmise_in_stages(seed), strict=True):
        problem = with_design(seed, settings=budget, waves=1)
        ensemble = make_ensemble(problem)
        one_shot = surmise(problem, Runs.of(problem, ensemble), LENGTHS.get(budget, LENGTH))
        found = {
            "stochcal, waves": (posterior_draws(with_design(seed, settings=budget)), np.nan),
            "stochcal, one shot": (posterior_draws(problem, ensemble), np.nan),
            "surmise, sequential": (staged.resampled(), staged.weights_ess),
            "surmise, one shot": (one_shot.resampled(), one_shot.weights_ess),
        }
        for tool, (draws, ess) in found.items():
            distance = distances(draws, exact, problem.space).mean()
            yield {"tool": tool, "runs": budget, "distance": distance, "ess": ess}


@styled()
def plot(table: pd.DataFrame) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for tool, (colour, line) in LINES.items():
        rows = table.loc[tool]
        axes.fill_between(rows.index, rows["min"], rows["max"], color=colour, alpha=0.1, lw=0)
        axes.loglog(rows["median"], line, color=colour, markersize=4, label=tool)
    axes.set_xticks(BUDGETS, map(str, BUDGETS))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="simulator runs", ylabel="distance from the exact posterior (sds)")
    axes.set_title(f"JAK-STAT benchmark: median and range over {table['count'].min()} seeds")
    figure.legend(loc="outside lower center", ncols=2)
    save(figure, "budget")


def main() -> None:
    rows: list[dict] = []
    for seed in SEEDS:  # It takes long, so each seed updates the table and the plot.
        with threadpool_limits(1):
            rows += measure(seed)
        groups = pd.DataFrame(rows).groupby(["tool", "runs"])
        table = groups["distance"].agg(["median", "min", "max", "count"])
        publish(table.assign(importance_ess=groups["ess"].median()), "budget")
        plot(table)


if __name__ == "__main__":
    main()
