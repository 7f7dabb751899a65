"""How often 90% intervals hold synthetic truths drawn from the priors.

Run as `python -m benchmarks.coverage [CASE ...]`.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import kinds, problems
from benchmarks.harness import on_all_cores, paper_keys, publish, study
from stochcal.analyses.validate import (
    Synthetic,
    coverage,
    ranks,
    shared_ensemble,
    synthetic_problems,
)
from stochcal.api import make_ensemble
from stochcal.data.ensemble import Ensemble
from stochcal.sampling.chains import sample
from stochcal.sampling.population import log_prior

TRUTHS, COUNTS = 200, ("poisson", "negative_binomial")


def keys_of(name: str) -> dict:
    if name == "river":
        return paper_keys("river") | {"discrepancy": "none"}
    if name == "mean":
        return problems.noisy().study(observed="mean")
    if name in COUNTS:
        return {
            "simulator": lambda p, _: pd.DataFrame({"t": kinds.T, "value": 15 * kinds.decay(p)}),
            "parameters": kinds.RANGES,
            "observations": pd.DataFrame({"t": kinds.T, "value": range(24, 0, -2)}),
            "error": {"family": name},
        }
    if name == "discrepancy":
        case = replace(problems.noisy(), noise_sd=None)
        return case.study(
            parameters={name: case.parameters[name] for name in ("rate", "capacity")},
            simulator={"python": lambda p, rng: case.simulate(p | {"volatility": 0}, rng)},
            observations=case.observations.drop(columns="sd"),
            error={"precision": {"prior": "gamma", "shape": 5, "rate": 0.1}},
            discrepancy={
                "kind": "both",
                "kappa": {"prior": "normal", "mean": 1, "sd": 0.1},
                "precision": {"prior": "gamma", "shape": 5, "rate": 1},
                "length": {"prior": "loguniform", "low": 1, "high": 6},
            },
        )
    return getattr(problems, name)().study()


def exact_widths(name: str, case: Synthetic, ensemble: Ensemble) -> pd.Series:
    if name == "river":
        table = ranks(case.variant(method="direct"), ensemble)
        return table["upper"] - table["lower"]
    problem, space = problems.noisy(), case.space
    problem = replace(problem, observations=problem.observations.assign(value=case.values))
    draws = sample(
        lambda z: problem.log_likelihood(space.from_normal(z)) + log_prior(z),
        len(space.names),
        case.random("exact"),
        ess=100,
        most_draws=200,
        readout=space.from_normal,
    ).draws
    return pd.Series(np.ptp(np.quantile(draws, [0.05, 0.95], axis=(0, 1)), axis=0), space.names)


def measure(name: str) -> pd.DataFrame:
    if name == "waves":
        problem = study(keys_of("benchmark"), validation={"truths": 100, "waves": True})
        cases = synthetic_problems(problem, shared_ensemble(problem).grid)
        table = pd.concat(on_all_cores(lambda case: ranks(case, make_ensemble(case)), cases))
        return coverage(table)[["90% intervals"]].set_axis(["emulator"], axis=1)
    problem = study(keys_of(name), validation={"truths": TRUTHS, "replicates": 1000})
    ensemble = shared_ensemble(problem)
    cases = synthetic_problems(problem, ensemble.grid)
    found = {
        method: pd.concat(
            on_all_cores(lambda case, m=method: ranks(case.variant(method=m), ensemble), cases)
        )
        for method in ("emulator", "published")[: 1 if name in COUNTS else 2]
    }
    columns = {method: coverage(table)["90% intervals"] for method, table in found.items()}
    if name in ("river", "noisy"):
        exact = pd.concat(on_all_cores(lambda case: exact_widths(name, case, ensemble), cases))
        ratios = (found["emulator"]["upper"] - found["emulator"]["lower"]) / exact.to_numpy()
        columns["width / exact"] = ratios.groupby("parameter").median()
    return pd.DataFrame(columns)


if __name__ == "__main__":
    for name in sys.argv[1:] or [
        "benchmark",
        "river",
        "noisy",
        "mean",
        "discrepancy",
        "waves",
        *COUNTS,
    ]:
        table = measure(name)
        publish(pd.concat([table, table.mean().to_frame("(mean)").T]), f"coverage_{name}")
