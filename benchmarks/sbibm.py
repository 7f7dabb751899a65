"""Seven tasks of the suite of Lueckmann et al. (2021), whose data are in the shared folder."""

from collections.abc import Callable
from functools import cache
from math import log, sqrt
from pathlib import Path

import numpy as np
import pandas as pd
from numba import njit
from scipy.special import expit

from benchmarks.distance import shared_folder

OBSERVATIONS = (1, 2, 3)


def _file(task: str, name: str) -> Path:
    return shared_folder() / "data" / "sbibm" / task / name


def _theta(parameters: dict) -> np.ndarray:
    return np.array([parameters[f"theta_{i + 1}"] for i in range(len(parameters))])


def _indexed(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"index": range(len(values)), "value": values})


@njit
def _solve(
    slope: Callable, start: complex, rates: tuple, interval: float, steps: int
) -> np.ndarray:
    """Runge-Kutta at ten even times. The two states are the parts of one complex number."""
    path, state, h = np.full(10, start), start, interval / steps
    for time in range(1, 10):
        for _ in range(steps):
            first = slope(state, rates)
            second = slope(state + h / 2 * first, rates)
            third = slope(state + h / 2 * second, rates)
            state += h / 6 * (first + 2 * second + 2 * third + slope(state + h * third, rates))
        path[time] = state
    return path


@njit
def _sir_slope(logs: complex, rates: tuple) -> complex:
    """Of the logarithms of the susceptible and the ill shares."""
    beta, gamma = rates
    return complex(-beta * np.exp(logs.imag), beta * np.exp(logs.real) - gamma)


@njit
def _lotka_volterra_slope(logs: complex, rates: tuple) -> complex:
    """Of the logarithms of prey and predators."""
    alpha, beta, gamma, delta = rates
    return complex(alpha - beta * np.exp(logs.imag), delta * np.exp(logs.real) - gamma)


def sir(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    rates = float(parameters["beta"]), float(parameters["gamma"])
    logs = _solve(_sir_slope, complex(log(1 - 1e-6), log(1e-6)), rates, 17.0, 170)
    return pd.DataFrame({"t": 17 * np.arange(10), "value": rng.binomial(1000, np.exp(logs.imag))})


def lotka_volterra(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    rates = tuple(float(parameters[name]) for name in ("alpha", "beta", "gamma", "delta"))
    logs = _solve(_lotka_volterra_slope, complex(log(30), 0), rates, 2.1, 210)
    clipped = np.clip([*logs.real, *logs.imag], log(1e-10), log(1e4))
    times = (2.1 * np.arange(10)).round(1)
    points = {"state": np.repeat(["prey", "predator"], 10), "t": np.tile(times, 2)}
    return pd.DataFrame(points | {"value": rng.lognormal(clipped, 0.1)})


def gaussian_linear(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    return _indexed(rng.normal(_theta(parameters), sqrt(0.1)))


def gaussian_mixture(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    return _indexed(rng.normal(_theta(parameters), rng.choice([1, 0.1])))


def two_moons(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    first, second = _theta(parameters) / sqrt(2)
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2), rng.normal(0.1, 0.01)
    centre = np.array([0.25 - abs(first + second), second - first])
    return _indexed(centre + radius * np.array([np.cos(angle), np.sin(angle)]))


def slcp(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    theta, (first, second) = _theta(parameters), rng.standard_normal((2, 4))
    pairs = np.column_stack([first, np.tanh(theta[4]) * first + second / np.cosh(theta[4])])
    return _indexed((theta[:2] + theta[2:4] ** 2 * pairs).ravel())


@cache
def _design_matrix() -> np.ndarray:
    return np.loadtxt(_file("bernoulli_glm", "design_matrix.csv"), delimiter=",")


@cache
def _whitening() -> np.ndarray:
    """W, such that WᵀW is the prior precision of `bernoulli_glm`'s coefficients."""
    difference, whitening = np.eye(9) - np.eye(9, k=-1), np.zeros((10, 10))
    whitening[0, 0] = sqrt(0.5)
    whitening[1:, 1:] = difference @ difference + np.diag(np.sqrt(np.arange(9) / 9))
    return whitening


def bernoulli_glm(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    """The parameters are whitened, so that their priors are independent."""
    chances = expit(_design_matrix() @ np.linalg.solve(_whitening(), _theta(parameters)))
    return _indexed(_design_matrix().T @ rng.binomial(1, chances))


def _alike(count: int, **prior: object) -> dict[str, dict]:
    return {f"theta_{i + 1}": dict(prior) for i in range(count)}


def _lognormal(**priors: tuple[float, float]) -> dict[str, dict]:
    return {
        name: {"prior": "lognormal", "mu": mu, "sigma": sigma}
        for name, (mu, sigma) in priors.items()
    }


TASKS = {
    "sir": (sir, _lognormal(beta=(log(0.4), 0.5), gamma=(log(0.125), 0.2))),
    "lotka_volterra": (
        lotka_volterra,
        _lognormal(alpha=(-0.125, 0.5), beta=(-3, 0.5), gamma=(-0.125, 0.5), delta=(-3, 0.5)),
    ),
    "gaussian_linear": (gaussian_linear, _alike(10, prior="normal", mean=0, sd=sqrt(0.1))),
    "gaussian_mixture": (gaussian_mixture, _alike(2, low=-10, high=10)),
    "two_moons": (two_moons, _alike(2, low=-1, high=1)),
    "slcp": (slcp, _alike(5, low=-3, high=3)),
    "bernoulli_glm": (bernoulli_glm, _alike(10, prior="normal", mean=0, sd=1)),
}


def case(task: str, observation: int) -> dict:
    """The keys of a study with all defaults."""
    simulate, parameters = TASKS[task]
    points = simulate(dict.fromkeys(parameters, 0.5), np.random.default_rng(0))
    values = pd.read_csv(_file(task, f"observation_{observation}.csv")).to_numpy()[0]
    keys = {"simulator": {"python": simulate}, "parameters": parameters, "seed": observation}
    return keys | {"observations": points.assign(value=values)}


def reference(task: str, observation: int) -> pd.DataFrame:
    """The suite's posterior draws, under the study's names but never whitened."""
    draws = pd.read_csv(_file(task, f"reference_{observation}.csv.gz"))
    return draws.set_axis(list(TASKS[task][1]), axis=1)


def to_reference(task: str, draws: pd.DataFrame) -> pd.DataFrame:
    """A study's draws, in the columns and coordinates of `reference`."""
    own = draws[list(TASKS[task][1])]
    if task != "bernoulli_glm":
        return own
    return pd.DataFrame(np.linalg.solve(_whitening(), own.T).T, own.index, own.columns)


def c2st(draws: pd.DataFrame, reference: pd.DataFrame, size: int = 10_000) -> float:
    """A random forest's 5-fold accuracy at telling up to `size` draws a side apart: 0.5 is best."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    size = min(size, len(draws), len(reference))
    # Even thinning leaves a chain's draws as nearly independent as they can be.
    sides = [
        side[reference.columns].to_numpy()[np.arange(size) * len(side) // size]
        for side in (draws, reference)
    ]
    forest = RandomForestClassifier(random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(forest, np.vstack(sides), np.repeat([0, 1], size), cv=folds)
    return float(scores.mean())
