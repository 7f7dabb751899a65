"""Scenarios and predictions from mid-series, against exact forecasts. The data are synthetic.

Run as `python -m benchmarks.forecasts [MODEL[:SETS] ...]`. The exact forecasts start
from the hidden state given the data, at draws of the exact posterior.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.distance import LEVELS
from benchmarks.harness import on_all_cores, publish, study
from benchmarks.stochastic import PEOPLE, RATES
from stochcal.api import make_ensemble
from stochcal.inference.calibrate import calibrate
from stochcal.inference.forecast import forecast
from stochcal.inference.predict import predictive_draws
from stochcal.inference.scenario_runs import ScenarioRuns
from stochcal.simulators.simulation import Simulation
from stochcal.surrogates.emulate import emulate

SEEN, DAYS, ERROR, SHOCK, SPREAD, EXACT_DRAWS = 20, 40, 0.3, 0.5, 0.3, 4000
SCENARIOS = {"open": {"cut": 0}, "closed": {"cut": 0.4}}


def onwards(state: np.ndarray, p: dict, shocks: np.ndarray, first: int) -> np.ndarray:
    """x′ = memory x + inflow + shock. From day `SEEN`, both memory and inflow are cut."""
    path = []
    for day, shock in enumerate(shocks, first):
        kept = 1 - p["cut"] * (day >= SEEN)
        path.append(state := kept * (p["memory"] * state + p["inflow"]) + SHOCK * shock)
    return np.array(path)


def linear(p: dict, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {"day": range(p["days"]), "value": onwards(0, p, rng.standard_normal(p["days"]), 0)}
    )


def linear_case(rng: np.random.Generator) -> tuple[dict, np.ndarray]:
    """A study's keys, and the exact forecast: scenarios × days × draws."""

    def prior(count: int) -> dict:
        return {"memory": rng.uniform(0.6, 0.95, count), "inflow": rng.uniform(0, 1, count)}

    truth, shocks = {name: own[0] for name, own in prior(1).items()}, rng.standard_normal(SEEN)
    observed, theta = rng.normal(onwards(0, truth | {"cut": 0}, shocks, 0), ERROR), prior(200_000)
    mean = variance = log_likelihood = 0
    for value in observed:  # Kalman's filter.
        mean, variance = (
            theta["memory"] * mean + theta["inflow"],
            theta["memory"] ** 2 * variance + SHOCK**2,
        )
        log_likelihood += stats.norm.logpdf(value, mean, np.sqrt(variance + ERROR**2))
        gain = variance / (variance + ERROR**2)
        mean, variance = mean + gain * (value - mean), (1 - gain) * variance
    at = rng.choice(len(mean), EXACT_DRAWS, p=special.softmax(log_likelihood))
    state, drawn = rng.normal(mean[at], np.sqrt(variance[at])), {k: v[at] for k, v in theta.items()}
    later = rng.standard_normal((DAYS - SEEN, EXACT_DRAWS))
    keys = {
        "simulator": linear,
        "observations": pd.DataFrame({"day": range(SEEN), "value": observed, "sd": ERROR}),
        "parameters": {"memory": {"low": 0.6, "high": 0.95}, "inflow": {"low": 0, "high": 1}},
        "design": {"settings": 60, "replicates": 8, "waves": 2},
    }
    return keys, np.array([onwards(state, drawn | {"cut": c}, later, SEEN) for c in (0, 0.4)])


def logistic(rate: np.ndarray, size: np.ndarray, cut: float, days: int) -> np.ndarray:
    """Days × draws. From day `SEEN`, the rate is cut."""
    day = np.arange(days)[:, None]
    return size / (1 + (size - 1) * np.exp(-rate * (day - cut * np.maximum(day - SEEN + 1, 0))))


def growth(p: dict, rng: np.random.Generator) -> pd.DataFrame:
    """Each run is a smooth curve, with a rate and a final size of its own."""
    rate, size = rng.lognormal(np.log([p["rate"], p["size"]]), SPREAD)
    values = logistic(rate, size, p["cut"], p["days"])[:, 0]
    return pd.DataFrame({"day": range(p["days"]), "value": values})


def growth_case(rng: np.random.Generator) -> tuple[dict, np.ndarray]:
    """As for `linear_case`, by importance sampling."""
    priors = {"rate": {"low": 0.12, "high": 0.36}, "size": {"low": 20, "high": 60}}
    rate, size = (
        rng.lognormal(np.log(rng.uniform(*own.values(), 300_000)), SPREAD)
        for own in priors.values()
    )
    curves, sd = logistic(rate, size, 0, SEEN), 1.5
    observed = rng.normal(curves[:, 0], sd)
    misfits = (((curves - observed[:, None]) / sd) ** 2).sum(axis=0)
    at = rng.choice(len(rate), EXACT_DRAWS, p=special.softmax(-misfits / 2))
    keys = {
        "simulator": growth,
        "observations": pd.DataFrame({"day": range(SEEN), "value": observed, "sd": sd}),
        "parameters": priors,
        "design": {"settings": 60, "replicates": 8, "waves": 2},
    }
    return keys, np.array([logistic(rate[at], size[at], c, DAYS)[SEEN:] for c in (0, 0.4)])


def epidemic(
    susceptible: int, ill: int, p: dict, days: range, rng: np.random.Generator
) -> np.ndarray:
    """Days × (infections, recoveries). From day `SEEN`, contacts are cut."""
    events = []
    for day in days:
        force = p["beta"] * (1 - p["cut"] * (day >= SEEN)) * ill / PEOPLE
        new, recovered = (
            rng.binomial(susceptible, -np.expm1(-force)),
            rng.binomial(ill, -np.expm1(-p["gamma"])),
        )
        susceptible, ill = susceptible - new, ill + new - recovered
        events.append((new, recovered))
    return np.array(events)


def chain(p: dict, rng: np.random.Generator) -> pd.DataFrame:
    events = epidemic(PEOPLE - 1, 1, p, range(p["days"]), rng)
    return pd.DataFrame(
        {"day": range(p["days"]), "infections": events[:, 0], "recoveries": events[:, 1]}
    )


def chain_case(rng: np.random.Generator) -> tuple[dict, np.ndarray]:
    """As for `linear_case`, of the infections in an outbreak that is still growing."""
    while True:
        truth = {name: rng.uniform(own["low"], own["high"]) for name, own in RATES.items()} | {
            "cut": 0
        }
        seen = epidemic(PEOPLE - 1, 1, truth, range(SEEN), rng)
        if 40 <= seen[:, 0].sum() <= 500:
            break
    susceptible = PEOPLE - 1 - np.append(0, seen[:, 0].cumsum())
    ill = 1 + np.append(0, (seen[:, 0] - seen[:, 1]).cumsum())
    theta = {}
    for (name, own), count, size, exposure in zip(
        RATES.items(), seen.T, (susceptible, ill), (ill / PEOPLE, 1 + 0 * ill), strict=True
    ):
        rates = np.linspace(own["low"], own["high"], 4000)
        chances = -np.expm1(-rates[:, None] * exposure[:-1])
        theta[name] = rng.choice(
            rates,
            EXACT_DRAWS,
            p=special.softmax(stats.binom.logpmf(count, size[:-1], chances).sum(axis=1)),
        )

    # One generator for each draw, which its two scenarios share, as the simulator's do.
    def future(draw: int, cut: float) -> np.ndarray:
        p = {name: own[draw] for name, own in theta.items()} | {"cut": cut}
        return epidemic(susceptible[-1], ill[-1], p, range(SEEN, DAYS), np.random.default_rng(draw))

    futures = np.array(
        [[future(draw, cut)[:, 0] for draw in range(EXACT_DRAWS)] for cut in (0, 0.4)]
    )
    keys = {
        "simulator": chain,
        "observations": pd.DataFrame(
            {"day": range(SEEN), "infections": seen[:, 0], "recoveries": seen[:, 1]}
        ),
        "parameters": RATES,
        "error": "none",
    }
    return keys, futures.mT


CASES = {"linear": linear_case, "growth": growth_case, "chain": chain_case}


def ours(keys: dict, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the first state: scenarios × days × draws, and the predicted field, days × draws."""
    parameters = keys["parameters"] | {"days": DAYS, "cut": 0}
    problem = study(keys, parameters=parameters, scenarios=SCENARIOS, discrepancy="none", seed=seed)
    surrogate = emulate(problem, ensemble := make_ensemble(problem))
    draws, simulation = (
        calibrate(problem, surrogate),
        Simulation(problem.study.simulator, seed, None),
    )
    fields = forecast(ScenarioRuns(problem, ensemble, draws, simulation), surrogate)[0].values()
    predicted = predictive_draws(problem, surrogate, draws, ensemble.grid[SEEN:DAYS])["field"]
    return np.array([own.values[SEEN:DAYS] for (own,) in fields]), predicted


def scores(found: np.ndarray, predicted: np.ndarray, exact: np.ndarray) -> dict:
    """Of the first scenario, the second less the first, and the prediction. Ties go at random."""
    row, pairs = (
        {},
        {
            "forecast": (found[0], exact[0]),
            "difference": (found[1] - found[0], exact[1] - exact[0]),
            "prediction": (predicted, exact[0]),
        },
    )
    for name, (own, theirs) in pairs.items():
        gaps = np.abs(np.quantile(own, LEVELS, axis=1) - np.quantile(theirs, LEVELS, axis=1)).mean(
            0
        )
        row |= {
            f"{name}, {step}": gaps[at] / theirs[at].std()
            for step, at in (("first", 0), ("last", -1))
        }
        # The share of the exact futures that the band holds is its coverage, given these data.
        own, theirs = (np.sort(x + np.linspace(0, 1e-6, x.shape[1])) for x in (own, theirs))
        ranks = np.array([*map(np.searchsorted, own, theirs, strict=True)]) / own.shape[1]
        row[f"{name}, covered"] = np.mean(np.abs(ranks - 0.5) < 0.45)
    return row


def measure(task: tuple[str, int]) -> dict:
    keys, exact = CASES[task[0]](np.random.default_rng(task[1]))
    row = scores(*ours(keys, task[1]), exact)
    print(task, {name: round(float(value), 2) for name, value in row.items()}, flush=True)
    return row


if __name__ == "__main__":
    asked = (word.partition(":") for word in sys.argv[1:] or CASES)
    tasks = [(name, seed) for name, _, sets in asked for seed in range(1, int(sets or 5) + 1)]
    rows = pd.DataFrame(on_all_cores(measure, tasks), pd.MultiIndex.from_tuples(tasks))
    publish(rows.groupby(level=0, sort=False).agg(["median", "min", "max"]).T, "forecasts")
