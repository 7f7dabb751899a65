"""`stochcal check`: validate a study, and describe it."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from stochcal.data.tables.names import CENSORED, listed
from stochcal.data.tables.unused import unused_columns
from stochcal.inference.campaign import Campaign
from stochcal.pipeline.folder import locked
from stochcal.pipeline.ownership import claim
from stochcal.pipeline.stores import likely_store, open_store
from stochcal.pipeline.table import check_analyses
from stochcal.problem import Problem
from stochcal.problem.suitability import check_inputs, check_output


def check(problem: Problem, file: Path, folder: Path, try_one: bool = False) -> Iterator[str]:
    """Validate a study, and describe it line by line. A trial run is kept in `folder` for later."""
    check_analyses(problem.study)
    check_inputs(problem)
    observations, names = problem.observations, problem.space.reported
    yield f"parameters: {len(names)} ({', '.join(names)})"
    yield f"observations: {len(observations):,}, in {observations['state'].nunique()} state(s)"
    if (inputs := problem.inputs) is not None:
        yield f"experiments: {len(inputs)} with observations; known inputs: {listed(inputs)}"
    if CENSORED in observations:
        yield f"censored: {np.count_nonzero(observations[CENSORED]):,} of the observations"
    yield from problem.hooks.describe()
    if not problem.study.runnable:
        ensemble = Campaign(problem).ensemble()
        yield _describe_grid(problem, problem.prepare(ensemble).grid)
        counts = f"{len(ensemble.values):,} at {len(ensemble.settings):,} settings"
        yield f"runs: {counts}, and {len(ensemble.failures):,} that failed"
        if ensemble.is_scattered:
            points, method = np.count_nonzero(ensemble.counts), problem.method_for(ensemble)
            yield f"scattered: {points:,} distinct points, for `method: {method}`"
        return
    campaign = Campaign(problem, likely_store(problem.study, folder))
    if start := campaign.start:
        yield f"start: {len(start.ensemble.values):,} finished runs, which are not counted"
    kept = len(campaign.ledger)
    yield _count_runs(problem) + (f"; {kept:,} settings are already chosen" if kept else "")
    if count := len(problem.study.scenarios):
        each = _by_kind(problem.study.runs_of_a_scenario)
        yield f"scenarios: {count}, with further runs for each: {each}"
    if try_one:
        with locked(folder):
            claim(folder, file)
            campaign = Campaign(problem, open_store(problem.study, folder))
            campaign.first_settings  # noqa: B018
            began = time.monotonic()
            *failed, run = campaign.first_runs()
        assert run.output is not None
        after = f", after {len(failed)} that failed" if failed else ""
        seconds = time.monotonic() - began
        yield f"one run: {len(run.output):,} rows that suit the study, in {seconds:.1f} s{after}"
        yield _describe_grid(problem, check_output(problem.per_run, run.output))


def _describe_grid(problem: Problem, grid: pd.DataFrame) -> str:
    unused = unused_columns(problem.per_run.observations, grid)
    return (
        f"outputs: {len(grid):,}, in {grid['state'].nunique()} state(s); "
        f"coordinates: {listed(grid.columns[1:])}"
        + (f"; columns of the observations that play no part: {listed(unused)}" if unused else "")
    )


def _by_kind(runs: Callable[[bool], int]) -> str:
    """`runs` is told whether the simulator is random, which is not known yet."""
    fewest, most = runs(False), runs(True)
    return f"{fewest:,} if the simulator is deterministic, else " * (fewest != most) + f"{most:,}"


def _count_runs(problem: Problem) -> str:
    design, budget = problem.study.design, problem.budget
    count = _by_kind(budget.most_runs)
    stop = f"; waves stop once the estimated distance is under {budget.tolerance:g}"
    if budget.counts_runs:
        return f"runs: at most {count}" + stop * budget.is_open_ended
    plan = f"{budget.most_rows():,} settings in {len(budget.wave_sizes())} wave(s)"
    plan += f", {design.replicates} each" * bool(design.replicates)
    return (
        f"runs: at most {count} ({plan}){stop}"
        if budget.is_open_ended
        else f"runs: {count} ({plan})"
    )
