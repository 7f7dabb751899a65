"""Studies of several experiments with hierarchical priors, against direct samplers.

Run as `python -m benchmarks.subjects [schools] [subjects]`.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy import special, stats

import stochcal
from benchmarks import stochastic
from benchmarks.distance import LEVELS
from benchmarks.harness import on_all_cores, publish
from benchmarks.stochastic_exact import exact

# Rubin (1981).
EFFECTS, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
TIMES = np.concatenate([[0], stochastic.HOURS])


def gap(ours: pd.Series, theirs: np.ndarray) -> float:
    return float(np.abs(ours.quantile(LEVELS) - theirs).mean() / theirs.std())


def schools_keys() -> dict:
    effect = {
        "prior": "normal",
        "mean": {"prior": "normal", "mean": 0, "sd": 5},
        "sd": {"prior": "cauchy", "location": 0, "scale": 5, "low": 0},
        "per": "experiment",
    }
    return {
        "simulator": lambda p, _: p["effect"],
        "observations": pd.DataFrame({"experiment": [*"ABCDEFGH"], "value": EFFECTS, "sd": ERRORS}),
        "parameters": {"effect": effect},
        "discrepancy": "none",
    }


def schools_exact() -> tuple[dict[str, np.ndarray], float]:
    """By quadrature, with the effects integrated out: quantiles, and the log evidence."""
    levels = (np.arange(1000) + 0.5) / 1000
    mean, sd = np.meshgrid(stats.norm(0, 5).ppf(levels), stats.halfcauchy(0, 5).ppf(levels))
    logs = stats.norm.logpdf(EFFECTS, mean[..., None], np.hypot(sd[..., None], ERRORS)).sum(axis=2)
    quantiles = {
        name: np.quantile(own, LEVELS, weights=special.softmax(logs), method="inverted_cdf")
        for name, own in (("effect_mean", mean), ("effect_sd", sd))
    }
    return quantiles, float(special.logsumexp(logs) - np.log(logs.size))


def schools(seed: int) -> dict:
    start, (theirs, evidence) = time.process_time(), schools_exact()
    result = stochcal.run(**schools_keys(), seed=seed)
    return {
        "runs": len(result.ensemble.values),
        "seconds": time.process_time() - start,
        **{name: gap(result.draws[name], own) for name, own in theirs.items()},
        "log sd": gap(np.log(result.draws["effect_sd"]), np.log(theirs["effect_sd"])),
        "evidence": result.log_evidence[0] - evidence,
    }


def one_compartment(p: dict, rng: object) -> pd.DataFrame:
    ka, ke = p["ka"], p["CL"] / p["V"]
    shape = (np.exp(-ke * TIMES) - np.exp(-ka * TIMES)) / (ka - ke)
    return pd.DataFrame({"t": TIMES, "value": stochastic.DOSE * ka / p["V"] * shape})


def subjects(index: int) -> dict:
    """The data of `population`, with a run for one subject at a time."""
    names, kinetics = ("ka", "CL", "V"), stochastic.KINETICS
    parameters = {
        name: {
            "prior": "lognormal",
            "mu": {end: float(np.log(kinetics[name][end])) for end in ("low", "high")},
            "sigma": kinetics[f"{name}_sd"],
            "per": "experiment",
        }
        for name in names
    }
    observed = stochastic.case("population", index)[0]["observations"]
    theirs, start = exact("population", index), time.process_time()
    result = stochcal.run(
        simulator=one_compartment,
        observations=observed.rename(columns={"subject": "experiment"}),
        parameters=parameters,
        discrepancy="none",
        error={"sd": stochastic.ERROR_PRIOR},
        seed=index,
    )
    gaps = [gap(result.draws[f"{name}_mu"], np.log(theirs[name].to_numpy())) for name in names]
    gaps += [gap(result.draws[f"{name}_sigma"], theirs[f"{name}_sd"].to_numpy()) for name in names]
    row = {"runs": len(result.ensemble.values), "seconds": time.process_time() - start}
    row |= {"estimate": result.distance, "distance": np.mean(gaps), "largest": max(gaps)}
    print(index, row, flush=True)
    return row


if __name__ == "__main__":
    for name in sys.argv[1:] or ("schools", "subjects"):
        rows = on_all_cores({"schools": schools, "subjects": subjects}[name], range(1, 4))
        publish(pd.DataFrame(rows, range(1, 4)), f"experiments_{name}")
