"""Run studies in memory, and find exact posteriors to judge them by."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from threadpoolctl import threadpool_limits

from benchmarks import problems
from benchmarks.distance import LEVELS, distances
from stochcal.analyses.checks import findings
from stochcal.api import make_ensemble
from stochcal.core.parallel import in_parallel
from stochcal.data.ensemble import Ensemble
from stochcal.inference.accuracy import assess
from stochcal.inference.calibrate import calibrate
from stochcal.inference.outcome import Outcome
from stochcal.inference.predict import predict
from stochcal.problem import Problem
from stochcal.sampling.chains import sample
from stochcal.sampling.population import log_prior
from stochcal.study.load import build_study
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.emulator.basis import basis

CONFIG = problems.ROOT / "config"
OUTPUT = problems.ROOT / "results" / "benchmarks"


def study(keys: dict, **changes: object) -> Problem:
    return Problem(build_study(keys | changes, CONFIG))


def paper_keys(name: str) -> dict:
    return YAML(typ="safe").load(CONFIG / f"{name}.yaml")


def posterior_draws(problem: Problem, ensemble: Ensemble | None = None) -> pd.DataFrame:
    ensemble = ensemble or make_ensemble(problem)
    return calibrate(problem, emulate(problem, ensemble, None)).table()


def assessed(problem: Problem, exact: pd.DataFrame) -> tuple[dict, pd.DataFrame]:
    """The study's true and estimated distances and its verdict; and its draws."""
    start, ensemble = time.process_time(), make_ensemble(problem)
    surrogate = emulate(problem, ensemble, bases := basis(problem, ensemble))
    draws = calibrate(problem, surrogate)
    accuracy, seconds = assess(problem, ensemble, surrogate, draws), time.process_time() - start
    validation, predictions = (
        surrogate.cross_validate(problem, ensemble),
        predict(problem, surrogate, draws),
    )
    found = findings(
        Outcome(problem, (), ensemble, bases, surrogate, validation, draws, accuracy, predictions)
    )
    row = {
        "runs": accuracy.runs,
        "distance": float(
            distances(draws.table(), exact.filter(problem.space.names), problem.space).mean()
        ),
        "estimate": accuracy.distance,
        "status": next((each.level for each in found if each.level != "note"), "passed"),
        "checks": " ".join(each.check for each in found if each.level != "note"),
        "seconds": seconds,
    }
    return row | accuracy.terms, draws.table()


def exact_quantiles(case: problems.Problem, ess: int = 20_000) -> pd.DataFrame:
    """From the exact likelihood, with no emulator."""
    space = study(case.study()).space
    draws = sample(
        lambda z: case.log_likelihood(space.from_normal(z)) + log_prior(z),
        len(space.names),
        np.random.default_rng(0),
        ess=ess,
        most_draws=20_000,
        readout=space.from_normal,
    ).draws
    return space.table(draws.reshape(-1, len(space.names))).quantile(LEVELS)


def on_all_cores(function: Callable, items: Iterable) -> list:
    with threadpool_limits(1):
        return in_parallel(function, list(items), int(os.environ.get("CORES", os.cpu_count())))


def publish(table: pd.DataFrame, name: str) -> Path:
    """Print a table, and keep it under results/."""
    OUTPUT.mkdir(parents=True, exist_ok=True)
    table.to_csv(OUTPUT / f"{name}.csv")
    print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
    return OUTPUT / f"{name}.csv"
