"""Stochastic simulators whose noise is far from Gaussian, with synthetic data."""

from functools import cache

import numpy as np
import pandas as pd

from benchmarks import harness
from stochcal.builtin.river.model import RiverModel
from stochcal.builtin.river.synthetic import MARKOV_TRUTH, markov_record
from stochcal.core.errors import StudyError

NAMES = ("chain", "reported", "ricker", "population", "markov_river")
PEOPLE = 1000
RATES = {"beta": {"low": 0.2, "high": 1}, "gamma": {"low": 0.05, "high": 0.4}}
DOSE = 4.5
"""In mg/kg, with hours and litres, as in the theophylline study."""
HOURS = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
SUBJECTS = [f"s{number:02}" for number in range(1, 13)]
KINETICS = {
    "ka": {"prior": "loguniform", "low": 0.5, "high": 4},
    "CL": {"prior": "loguniform", "low": 0.02, "high": 0.08},
    "V": {"prior": "loguniform", "low": 0.25, "high": 0.9},
    "ka_sd": {"low": 0.05, "high": 1.2},
    "CL_sd": {"low": 0.05, "high": 0.6},
    "V_sd": {"low": 0.05, "high": 0.6},
}
KINETICS_TRUTH = {"ka": 1.5, "CL": 0.04, "V": 0.46, "ka_sd": 0.65, "CL_sd": 0.27, "V_sd": 0.15}
ERROR_SD = 0.7
ERROR_PRIOR = {"prior": "loguniform", "low": 0.05, "high": 5}
LOGGER_SD = 0.07


def _epidemic(parameters: dict, rng: np.random.Generator, ill: int, days: int) -> np.ndarray:
    """A chain-binomial epidemic: each day's infections, and each day's recoveries."""
    susceptible, events = PEOPLE - ill, np.zeros((2, days))
    for day in range(days):
        new = rng.binomial(susceptible, -np.expm1(-parameters["beta"] * ill / PEOPLE))
        recovered = rng.binomial(ill, -np.expm1(-parameters["gamma"]))
        susceptible, ill, events[:, day] = (
            susceptible - new,
            ill + new - recovered,
            (new, recovered),
        )
    return events


def chain(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    infections, recoveries = _epidemic(parameters, rng, 1, 60)
    days = pd.DataFrame({"day": range(60), "infections": infections, "recoveries": recoveries})
    return days.melt("day", var_name="state")


def reported(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    mean = 0.3 * _epidemic(parameters, rng, 3, 40)[0]
    return pd.DataFrame({"day": range(40), "value": rng.negative_binomial(3, 3 / (3 + mean))})


def ricker(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    """Wood (2010)."""
    sizes = [1.0]
    for shock in rng.normal(0, parameters["sigma"], 50):
        sizes.append(sizes[-1] * np.exp(parameters["log_r"] - sizes[-1] + shock))
    counts = rng.poisson(parameters["phi"] * np.array(sizes[1:]))
    return pd.DataFrame({"step": range(50), "value": counts})


def population(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    """An oral dose in one compartment, in fresh subjects, with no measurement error."""
    ka, clearance, volume = (
        rng.lognormal(np.log(parameters[name]), parameters[f"{name}_sd"], (len(SUBJECTS), 1))
        for name in ("ka", "CL", "V")
    )
    ke = clearance / volume
    levels = DOSE * ka / (volume * (ka - ke)) * (np.exp(-ke * HOURS) - np.exp(-ka * HOURS))
    points = {"subject": np.repeat(SUBJECTS, len(HOURS)), "t": np.tile(HOURS, len(SUBJECTS))}
    return pd.DataFrame(points | {"value": levels.ravel()})


PROBLEMS = {
    "chain": (chain, RATES, {"beta": 0.5, "gamma": 0.2}),
    "reported": (reported, RATES, {"beta": 0.5, "gamma": 0.2}),
    "ricker": (
        ricker,
        {
            "log_r": {"low": 3, "high": 5},
            "sigma": {"low": 0.1, "high": 0.8},
            "phi": {"low": 4, "high": 20},
        },
        {"log_r": 3.8, "sigma": 0.3, "phi": 10},
    ),
}


def case(name: str, index: int) -> tuple[dict, dict[str, float]]:
    """A study's keys, and the truth behind its data: from the prior, unless `index` is 0."""
    rng = np.random.default_rng([index, *name.encode()])
    if name == "markov_river":
        return _river_case(index, rng)
    known = PROBLEMS | {"population": (population, KINETICS, KINETICS_TRUTH)}
    simulate, parameters, usual = known[name]
    while True:
        truth = {key: _draw(prior, rng) for key, prior in parameters.items()} if index else usual
        observations = simulate(truth, rng)
        if name != "chain" or observations.query("state == 'infections'")["value"].sum() >= 100:
            break
    if name == "population":
        observations["value"] = rng.normal(observations["value"], ERROR_SD)
    keys = {"simulator": {"python": simulate}, "parameters": parameters, "seed": index + 1}
    return keys | {"observations": observations}, dict(truth)


def _draw(prior: dict, rng: np.random.Generator) -> float:
    ends = prior["low"], prior["high"]
    if prior.get("prior") == "loguniform":
        return float(np.exp(rng.uniform(*np.log(ends))))
    return rng.uniform(*ends)


@cache
def _air() -> pd.DataFrame:
    return markov_record(years=1)[["date", "air_c"]].rename(columns={"air_c": "value"})


def _river_keys(truth: dict[str, float], rng: np.random.Generator) -> dict:
    water = RiverModel(_air(), markov=True, floored=True, k_varies=True)(truth, rng)
    observations = water[["date"]].assign(value=rng.normal(water["value"], LOGGER_SD))
    simulator = {"builtin": "river", "air": _air(), "weather": False}
    return {"simulator": simulator, "observations": observations, "method": "emulator"}


def _river_case(index: int, rng: np.random.Generator) -> tuple[dict, dict[str, float]]:
    """The default priors are scaled to a record, so every case takes those of the first."""
    first = _river_keys(MARKOV_TRUTH, np.random.default_rng(0))
    space = harness.study(first).space
    priors = {name: prior.model_dump(exclude_none=True) for name, prior in space.priors.items()}
    common = {"parameters": priors, "seed": index + 1}
    if index == 0:
        return first | common, dict(MARKOV_TRUTH)
    while True:
        truth = dict(zip(space.names, space.draw(1, rng)[0].tolist(), strict=True))
        if _is_accepted(keys := _river_keys(truth, rng) | common):
            return keys, truth


def _is_accepted(keys: dict) -> bool:
    """The river refuses a record that no water could have."""
    try:
        return not harness.study(keys).observations.empty
    except StudyError:
        return False
