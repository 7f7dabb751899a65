"""Deterministic simulators that need many runs: two on real data, and a synthetic one."""

from functools import cache

import numpy as np
import pandas as pd
from numba import njit

from benchmarks.distance import LEVELS, shared_folder
from benchmarks.peers import package_file
from benchmarks.problems import Problem, points, ranges

_STEPS_A_YEAR = 50
# From millimetres a day over the catchment's 1.783 km², to litres a second.
_LITRES = 1.783e6 / 86_400


@njit
def _lotka_volterra(theta: np.ndarray, years: int) -> np.ndarray:
    """Classical Runge-Kutta on the logs of prey and predators."""
    alpha, beta, gamma, delta = theta[:4]

    def slope(logs: np.ndarray) -> np.ndarray:
        return np.array([alpha - beta * np.exp(logs[1]), delta * np.exp(logs[0]) - gamma])

    found, logs, step = np.empty((2, years)), np.log(theta[4:]), 1 / _STEPS_A_YEAR
    for year in range(years):
        found[:, year] = np.exp(logs)
        for _ in range(_STEPS_A_YEAR):
            first = slope(logs)
            second = slope(logs + step / 2 * first)
            third = slope(logs + step / 2 * second)
            logs = logs + step / 6 * (first + 2 * second + 2 * third + slope(logs + step * third))
    return found


def pelts() -> dict:
    """Hares and lynxes, 1900-20, with the priors of posteriordb's model."""
    record = pd.read_csv(shared_folder() / "data" / "posteriordb" / "pelts.csv")
    observations = record.melt("t", var_name="state")
    rate, meeting = (
        {"prior": "normal", "mean": mean, "sd": sd, "low": 0}
        for mean, sd in ((1, 0.5), (0.05,) * 2)
    )
    start = {"prior": "lognormal", "mu": float(np.log(10)), "sigma": 1}
    parameters = {"alpha": rate, "beta": meeting, "gamma": rate, "delta": meeting}
    parameters |= {"hare0": start, "lynx0": start}

    def simulate(given: dict, rng: object) -> pd.DataFrame:
        theta = np.array([given[name] for name in parameters])
        return observations.assign(value=_lotka_volterra(theta, len(record)).ravel())

    return {
        "simulator": {"python": simulate},
        "parameters": parameters,
        "observations": observations,
        "transform": "log",
        "discrepancy": "none",
        "error": {"sd": {"prior": "lognormal", "mu": -1, "sigma": 1}},
    }


def pelts_reference() -> pd.DataFrame:
    draws = pd.read_csv(shared_folder() / "data" / "posteriordb" / "pelts_reference.csv.gz")
    return draws.filter(regex="^(?!sd_)").quantile(LEVELS)


@njit
def discharge(theta: np.ndarray, rain: np.ndarray, demand: np.ndarray) -> np.ndarray:
    """HYMOD: soil stores of Pareto depths, which spill into one slow tank and three quick ones."""
    deepest, shape, quick_share, slow_rate, quick_rate = theta
    capacity, moisture, tanks = deepest / (shape + 1), 0.0, np.zeros(4)
    flow = np.empty(len(rain))
    for day in range(len(rain)):
        level = 1 - abs(1 - moisture / capacity) ** (1 / (shape + 1))
        wetted = capacity * (1 - (1 - min(level + rain[day] / deepest, 1)) ** (shape + 1))
        spilt = max(rain[day] - (wetted - moisture), 0)
        moisture = max(wetted * (1 - demand[day] / capacity), 0)
        tanks[0] += (1 - quick_share) * spilt
        slow, passing = slow_rate * tanks[0], quick_share * spilt
        tanks[0] -= slow
        for tank in range(1, 4):
            tanks[tank] += passing
            passing = quick_rate * tanks[tank]
            tanks[tank] -= passing
        flow[day] = _LITRES * (slow + passing)
    return flow


@cache
def catchment() -> pd.DataFrame:
    """The record in spotpy's example (Houska et al. 2015), to the end of 2015."""
    file = package_file("spotpy/examples/hymod_python/hymod_input.csv")
    record = pd.read_csv(file, sep=";", names=["date", "rain", "demand", "value"], header=0)
    record["date"] = pd.to_datetime(record["date"], format="%d.%m.%Y")
    return record[record["date"].dt.year <= 2015]


def hymod() -> dict:
    """2012 warms the stores up. δ and the error are the defaults."""
    parameters = ranges(cmax=(1, 500), bexp=(0.1, 2), alpha=(0.1, 0.99), Ks=(0.001, 0.1))
    parameters |= ranges(Kq=(0.1, 0.99))
    forcing = catchment()[["rain", "demand"]].to_numpy().T.copy()
    fitted = (catchment()["date"].dt.year > 2012).to_numpy()
    observations = catchment().loc[fitted, ["date", "value"]]

    def simulate(given: dict, rng: object) -> pd.DataFrame:
        theta = np.array([given[name] for name in parameters])
        return observations.assign(value=discharge(theta, *forcing)[fitted])

    return {
        "simulator": {"python": simulate},
        "parameters": parameters,
        "observations": observations,
    }


def wide(count: int) -> Problem:
    """u + 0.3 sin(3u / √p), where u is a random linear map of the p parameters."""
    rng = np.random.default_rng(count)
    matrix = rng.standard_normal((max(60, 2 * count), count))

    def mean(theta: np.ndarray) -> np.ndarray:
        linear = matrix @ theta
        return linear + 0.3 * np.sin(3 * linear / np.sqrt(count))

    parameters = ranges(**{f"p{index}": (-1, 1) for index in range(count)})
    problem = Problem(parameters, points(np.arange(len(matrix)), 0.05), mean)
    return problem.observed_at(rng.uniform(-0.8, 0.8, count), rng)
