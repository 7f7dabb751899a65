"""The sampler without each of its mechanisms in turn, and beside nautilus.

Run as `python -m benchmarks.sampler [ablation] [nautilus]`.
"""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import deterministic
from benchmarks.densities import DENSITIES
from benchmarks.harness import on_all_cores, publish, study
from benchmarks.peers import ask
from stochcal.api import make_ensemble
from stochcal.inference.posterior import Posterior
from stochcal.sampling import chains, modes, population, proposer, reparameterisation
from stochcal.sampling.diagnostics import diagnose
from stochcal.surrogates.emulate import emulate

ESS, SEEDS, MOST_EVALUATIONS = 1000, range(2), 400_000
EMULATED = {"benchmark": 30, "bimodal": 30, "spectrum": 40}
WITHOUT = {
    "nothing": None,
    "catching up": (population, "_MOST_CATCH_UPS", 1),
    "climbs": (modes, "_CLIMBS", 0),
    "shear": (reparameterisation, "_MOST_LEFT", 0),
    "normal marginals": (reparameterisation, "_MOST_EXPLAINED", -1),
    "defensive arms": (proposer, "_ELONGATION", 0),
    "defensive share": (proposer, "_DEFENSIVE_SHARE", 1e-9),
    "patch": (proposer, "_PATCH_SHARE", 1e-9),
    "further rounds": (proposer, "_MOST_ROUNDS", 1),
    "restarts": (chains, "_ATTEMPTS", ((3, 0, np.inf),)),
}


class TooDear(Exception):
    pass


def measure(name: str, log: Callable, dimension: int, seed: int, **options: object) -> dict:
    """A run is wrong if it gives up, or misses its region's probability by five standard errors."""
    start, count, known = time.process_time(), 0, DENSITIES.get(name)

    def counted(z: np.ndarray) -> np.ndarray:
        nonlocal count
        if (count := count + len(z)) > MOST_EVALUATIONS:
            raise TooDear
        return log(z)

    try:
        rng = np.random.default_rng(seed)
        found = chains.sample(counted, dimension, rng, ess=ESS, most_draws=20_000, **options)
    except TooDear:
        return {"seconds": time.process_time() - start, "evaluations": count, "wrong": True}
    row = {"seconds": time.process_time() - start, "evaluations": count}
    is_wrong = diagnose(found.draws).shortfall(ESS).max() > 1 or not found.teams_agree
    if known:
        share = known.region(np.vstack(found.draws)).mean()
        is_wrong |= _is_off(share, name)
        row |= {"evidence error": abs(found.log_evidence)}
    return row | {"wrong": is_wrong}


def _is_off(share: float, name: str) -> bool:
    exact = DENSITIES[name].probability
    return abs(share - exact) > 5 * np.sqrt(exact * (1 - exact) / (2 * ESS))


def ablation() -> pd.DataFrame:
    cases = {
        name: (own.log, own.dimension, None) for name, own in DENSITIES.items() if name != "needle"
    }
    for name, settings in EMULATED.items():
        problem = study(deterministic.keys(name), design={"settings": settings, "waves": 1})
        posterior = Posterior(problem, emulator := emulate(problem, make_ensemble(problem)))
        cases[name] = posterior, posterior.dimension, posterior.to_normal(emulator.settings)

    def one(task: tuple[str, str, int]) -> dict:
        without, name, seed = task
        log, dimension, starts = cases[name]
        with patch.object(*WITHOUT[without]) if WITHOUT[without] else nullcontext():
            return measure(name, log, dimension, seed, mode_starts=starts)

    tasks = pd.MultiIndex.from_product(
        [WITHOUT, cases, SEEDS], names=["without", "density", "seed"]
    )
    rows = pd.DataFrame(on_all_cores(one, tasks), tasks)
    publish(
        rows.groupby(level=[0, 1], sort=False)["evaluations"].mean().unstack() // 1000,
        "sampler_each",
    )
    publish(rows.groupby(level=[0, 1], sort=False)["wrong"].sum().unstack(), "sampler_wrong")
    costs = np.exp(np.log(rows[["seconds", "evaluations"]]).groupby(level=0, sort=False).mean())
    return (costs / costs.iloc[0]).assign(wrong=rows["wrong"].groupby(level=0).sum())


def beside_nautilus() -> pd.DataFrame:
    def one(task: tuple[str, str]) -> dict:
        name, tool = task
        own = DENSITIES[name]
        if tool == "stochcal":
            return measure(
                name, own.log, own.dimension, 0, scanned=own.dimension * (name == "needle")
            )
        theirs = ask("nautilus", name=name, ess=ESS)
        return {
            "seconds": float(theirs["seconds"]),
            "evaluations": int(theirs["evaluations"]),
            "evidence error": abs(float(theirs["log_evidence"])),
            "wrong": _is_off(float(theirs["share"]), name),
            "finished": bool(theirs["finished"]),
        }

    tasks = [*product(DENSITIES, ["stochcal", "nautilus"])]
    return pd.DataFrame(on_all_cores(one, tasks), pd.MultiIndex.from_tuples(tasks))


if __name__ == "__main__":
    parts = {"ablation": ablation, "nautilus": beside_nautilus}
    for part in sys.argv[1:] or parts:
        publish(parts[part](), f"sampler_{part}")
