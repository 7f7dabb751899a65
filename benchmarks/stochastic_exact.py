"""Exact posteriors of the stochastic cases: `python -m benchmarks.stochastic_exact` caches them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numba import njit
from scipy import stats

from benchmarks.distance import LEVELS
from benchmarks.harness import OUTPUT, posterior_draws, study
from benchmarks.stochastic import DOSE, ERROR_PRIOR, HOURS, NAMES, PEOPLE, case

Generator = np.random.Generator


def _bounds(priors: dict) -> np.ndarray:
    return np.array([[prior[end] for prior in priors.values()] for end in ("low", "high")], float)


def _quantiles(values: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return np.quantile(values, LEVELS, axis=0, weights=weights, method="inverted_cdf")


def _chain(keys: dict, rng: Generator) -> np.ndarray:
    """The likelihood is a factor in β times a factor in γ."""
    days = keys["observations"].pivot(index="day", columns="state", values="value")
    new, recovered = days[["infections", "recoveries"]].to_numpy().T
    susceptible = PEOPLE - 1 - (new.cumsum() - new)
    ill = 1 + (new - recovered).cumsum() - (new - recovered)
    beta, gamma = np.linspace(*_bounds(keys["parameters"]), 20_000).T
    factors = (
        (beta, stats.binom.logpmf(new, susceptible, -np.expm1(-beta[:, None] * ill / PEOPLE))),
        (gamma, stats.binom.logpmf(recovered, ill, -np.expm1(-gamma[:, None]))),
    )
    return np.column_stack([_quantiles(grid, terms.sum(axis=1)) for grid, terms in factors])


@njit
def _resample(weights: np.ndarray, rng: Generator) -> np.ndarray:
    """Systematically."""
    count, parent, total, offset = len(weights), 0, weights[0], rng.random()
    parents, spacing = np.empty(count, np.int64), weights.mean()
    for child in range(count):
        while total < (child + offset) * spacing and parent < count - 1:
            parent += 1
            total += weights[parent]
        parents[child] = parent
    return parents


@njit
def _reported_filter(theta: np.ndarray, counts: np.ndarray, size: int, rng: Generator) -> float:
    """The logarithm of an unbiased estimate of the likelihood, up to a constant."""
    susceptible, ill, weights = np.full(size, PEOPLE - 3), np.full(size, 3), np.empty(size)
    recovery, total = -np.expm1(-theta[1]), 0.0
    for count in counts:
        for i in range(size):
            new = rng.binomial(susceptible[i], -np.expm1(-theta[0] * ill[i] / PEOPLE))
            susceptible[i] -= new
            ill[i] += new - rng.binomial(ill[i], recovery)
            success = 3 / (3 + 0.3 * new)
            weights[i] = success**3 * (1 - success) ** count
        if weights.sum() == 0:
            return -np.inf
        total += np.log(weights.mean())
        parents = _resample(weights, rng)
        susceptible, ill = susceptible[parents], ill[parents]
    return total


@njit
def _ricker_filter(theta: np.ndarray, counts: np.ndarray, size: int, rng: Generator) -> float:
    """The same, with each log N proposed from a normal approximation given its count."""
    log_r, sigma, phi = theta
    logs, log_weights, total = np.zeros(size), np.empty(size), 0.0
    for count in counts:
        precision, seen = sigma**-2 + count, np.log(max(count, 1) / phi)
        for i in range(size):
            expected, shock = log_r + logs[i] - np.exp(logs[i]), rng.standard_normal()
            logs[i] = (expected / sigma**2 + count * seen) / precision + shock / np.sqrt(precision)
            log_ratio = (shock**2 - ((logs[i] - expected) / sigma) ** 2) / 2
            log_weights[i] = log_ratio + count * logs[i] - phi * np.exp(logs[i])
        weights = np.exp(log_weights - log_weights.max())
        total += log_weights.max() + np.log(weights.mean() / (sigma * np.sqrt(precision)))
        total += count * np.log(phi)
        logs = logs[_resample(weights, rng)]
    return total


def _tempered(log_weights: np.ndarray, ess: int = 30) -> np.ndarray:
    """Weights, flattened until they are enough to give a covariance."""
    for power in 0.7 ** np.arange(40):
        weights = np.exp(power * (log_weights - log_weights.max()))
        if weights.sum() ** 2 >= ess * (weights**2).sum():
            break
    return weights


def _filtered(log_likelihood: Callable, particles: int, keys: dict, rng: Generator) -> np.ndarray:
    """Importance sampling under uniform priors, from an adapted Student proposal."""
    counts, (low, high) = keys["observations"]["value"].to_numpy(), _bounds(keys["parameters"])
    centre, factor, student = (low + high) / 2, np.diag(high - low) / 3, stats.t(4)
    for points in (512, 256, 256, 4096):
        steps = student.ppf(stats.qmc.Sobol(len(low), rng=rng).random(points))
        theta = centre + steps @ factor.T
        inside = ((low < theta) & (theta < high)).all(axis=1)
        theta, log_proposal = theta[inside], student.logpdf(steps[inside]).sum(axis=1)
        log_weights = [log_likelihood(row, counts, particles, rng) for row in theta] - log_proposal
        weights = _tempered(log_weights)
        centre = np.average(theta, axis=0, weights=weights)
        factor = np.linalg.cholesky(np.cov(theta.T, aweights=weights))
    return _quantiles(theta, log_weights)


@njit
def _misfit(logs: np.ndarray, levels: np.ndarray) -> float:
    """One subject's sum of squares, given the logarithms of ka, CL and V."""
    ka, ke, total = np.exp(logs[0]), np.exp(logs[1] - logs[2]), 0.0
    scale = DOSE * ka / (np.exp(logs[2]) * (ka - ke))
    for i, hour in enumerate(HOURS):
        total += (levels[i] - scale * (np.exp(-ke * hour) - np.exp(-ka * hour))) ** 2
    return total


@njit
def _accepts(log_ratio: float, rng: Generator) -> bool:
    return -rng.standard_exponential() < log_ratio


@njit
def _step(rng: Generator) -> float:
    """Symmetric, and of mixed sizes, so that nothing needs tuning."""
    return rng.standard_normal() * 0.03 * 20 ** rng.random()


@njit
def _gibbs(
    levels: np.ndarray, low: np.ndarray, high: np.ndarray, sweeps: int, rng: Generator
) -> np.ndarray:
    """Draws of three log medians, three sds and the error's log sd, all uniform beforehand."""
    subjects, state, draws = len(levels), (low + high) / 2, np.empty((sweeps, 7))
    logs = np.zeros((subjects, 3)) + state[:3]
    misfits = np.array([_misfit(logs[s], levels[s]) for s in range(subjects)])
    for sweep in range(sweeps):
        half_precision = np.exp(-2 * state[6]) / 2
        for s, k in np.ndindex(subjects, 3):
            old = logs[s, k]
            logs[s, k] += _step(rng)
            misfit = _misfit(logs[s], levels[s])
            prior = ((old - state[k]) ** 2 - (logs[s, k] - state[k]) ** 2) / (2 * state[3 + k] ** 2)
            if _accepts(prior + half_precision * (misfits[s] - misfit), rng):
                misfits[s] = misfit
            else:
                logs[s, k] = old
        # The error moves last. Odd sweeps carry the subjects along, which frees a small sd.
        for j in range(7):
            new, k = state.copy(), j % 3
            new[j] += _step(rng)
            if not low[j] < new[j] < high[j]:
                continue
            moved, refitted = logs, misfits
            before = (logs[:, k] - state[k]) / state[3 + k]
            if j == 6:
                log_ratio = misfits.sum() * (half_precision - np.exp(-2 * new[6]) / 2)
                log_ratio += levels.size * (state[6] - new[6])
            elif sweep % 2:
                moved = logs.copy()
                moved[:, k] = new[k] + new[3 + k] * before
                refitted = np.array([_misfit(moved[s], levels[s]) for s in range(subjects)])
                log_ratio = half_precision * (misfits.sum() - refitted.sum())
            else:
                log_ratio = (before**2 - ((logs[:, k] - new[k]) / new[3 + k]) ** 2).sum() / 2
                log_ratio += subjects * np.log(state[3 + k] / new[3 + k])
            if _accepts(log_ratio, rng):
                state, logs, misfits = new, moved, refitted
        draws[sweep] = state
    return draws


def _population(keys: dict, rng: Generator) -> np.ndarray:
    priors = keys["parameters"] | {"error_sd": ERROR_PRIOR}
    logged = np.array([prior.get("prior") == "loguniform" for prior in priors.values()])
    low, high = np.where(logged, np.log(_bounds(priors)), _bounds(priors))
    levels = keys["observations"]["value"].to_numpy().reshape(-1, len(HOURS))
    quantiles = np.quantile(_gibbs(levels, low, high, 200_000, rng)[10_000:], LEVELS, axis=0)
    return np.where(logged, np.exp(quantiles), quantiles)


_SAMPLERS = {
    "chain": _chain,
    "reported": partial(_filtered, _reported_filter, 200),
    "ricker": partial(_filtered, _ricker_filter, 500),
    "population": _population,
}


def compute(name: str, index: int, seed: int = 0) -> pd.DataFrame:
    """Quantiles at `LEVELS`, of the parameters and of the error's sd where that is unknown."""
    keys, levels = case(name, index)[0], pd.Index(LEVELS, name="level")
    if name == "markov_river":
        problem = study(keys, method="direct", discrepancy="none", seed=seed, sampler={"ess": 4000})
        return posterior_draws(problem).quantile(LEVELS).set_axis(levels)
    quantiles = _SAMPLERS[name](keys, np.random.default_rng(seed))
    names = [*keys["parameters"], *(["error_sd"] if name == "population" else [])]
    return pd.DataFrame(quantiles, levels, names)


def exact(name: str, index: int) -> pd.DataFrame:
    """`compute`, kept under results/. Delete the file if its case changes."""
    file = OUTPUT / "exact" / f"{name}_{index}.csv"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        compute(name, index).to_csv(file)
    return pd.read_csv(file, index_col="level")


def main() -> None:
    for name in NAMES:
        for index in range(6):
            exact(name, index)


if __name__ == "__main__":
    main()
