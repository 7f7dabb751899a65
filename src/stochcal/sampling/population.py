"""Sequential Monte Carlo (Del Moral, Doucet & Jasra 2006), from the prior to the posterior.

Chains started from its population begin in each mode in proportion to that mode's mass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.sampling.mixture import Mixture, fit_mixture

LogDensity = Callable[[Floats], Floats]

_KEPT_SHARE = 0.4
_MOST_SWEEPS = 16
_MOST_CATCH_UPS = 8
# In standard errors of a mean.
_DRIFT = 3.5
NOWHERE = (
    "the likelihood is zero almost everywhere under the prior: check the constraint, and where "
    "the simulator fails"
)


def log_prior(points: Floats) -> Floats:
    return -0.5 * (np.einsum("nd,nd->n", points, points) + points.shape[1] * np.log(2 * np.pi))


@dataclass(frozen=True)
class Population:
    """Equally weighted particles from origin^(1 − power) × posterior^power."""

    points: Floats
    log_posterior: Floats
    power: float
    origin: LogDensity = log_prior
    log_evidence: float = 0.0
    hotter: tuple[Floats, ...] = ()
    """The particles at each lower power. The last few still cover the posterior's thin tails."""

    def log_density(self, points: Floats, log_posterior: Floats) -> Floats:
        if self.power == 1:
            return log_posterior
        return self.power * log_posterior + (1 - self.power) * self.origin(points)

    def join(self, other: Population) -> Population:
        values = np.append(self.log_posterior, other.log_posterior)
        return Population(np.vstack([self.points, other.points]), values, self.power)

    def take(self, rows: Integers) -> Population:
        return replace(self, points=self.points[rows], log_posterior=self.log_posterior[rows])


def start_from(
    posterior: LogDensity, draw: Callable[[], Floats], origin: LogDensity
) -> Population | None:
    """A population at power 0, from the draws of nonzero posterior density; None if too few."""
    points, values = [], []
    for _ in range(200):
        points.append(draw())
        values.append(posterior(points[-1]))
        possible = np.flatnonzero(np.isfinite(values))
        if len(possible) >= len(points[0]) / 2:
            break
    size, dimension = points[0].shape
    if len(possible) <= 2 * dimension:
        return None
    share = len(possible) / (size * len(points))
    population = Population(np.vstack(points), np.hstack(values), 0.0, origin, np.log(share))
    return population.take(np.resize(possible, size))


def from_prior(
    posterior: LogDensity, dimension: int, size: int, rng: np.random.Generator
) -> Population:
    population = start_from(posterior, lambda: rng.standard_normal((size, dimension)), log_prior)
    if population is None:
        raise StudyError(NOWHERE)
    return population


def temper(
    posterior: LogDensity, population: Population, power: float, rng: np.random.Generator
) -> Population:
    """Reweight, resample and move a population, stage by stage, up to the given power."""
    while population.power < power:
        population = _reweight(population, power, rng)
        # A population that trails the moving target only narrows, so it must catch up first.
        for _ in range(_MOST_CATCH_UPS):
            before = population.points
            population = refresh(posterior, population, fit_mixture(before, 4, rng), rng)
            drift = np.abs(population.points.mean(axis=0) - before.mean(axis=0))
            if (drift < _DRIFT * before.std(axis=0) / np.sqrt(len(before))).all():
                break
    return population


def resample(weights: Floats, offset: float, size: int | None = None) -> Integers:
    """Systematic resampling, from a uniform `offset`."""
    cumulative, size = np.cumsum(weights), size or len(weights)
    return np.searchsorted(cumulative, (np.arange(size) + offset) / size * cumulative[-1])


def _reweight(population: Population, limit: float, rng: np.random.Generator) -> Population:
    log_ratio = population.log_posterior - population.origin(population.points)
    relative, size = log_ratio - log_ratio.max(), len(log_ratio)

    def spare_share(log_step: float) -> float:
        weights = np.exp(np.exp(log_step) * relative)
        return weights.sum() ** 2 / (weights @ weights) / size - _KEPT_SHARE

    power, whole_step = limit, np.log(limit - population.power)
    if spare_share(whole_step) < 0:
        power = population.power + np.exp(brentq(spare_share, -710, whole_step, xtol=1e-2))
    step = power - population.power
    weights = np.exp(step * relative)
    chosen, gain = resample(weights, rng.random()), step * log_ratio.max() + np.log(weights.mean())
    return replace(
        population.take(chosen),
        power=power,
        log_evidence=population.log_evidence + gain,
        hotter=(*population.hotter, population.points),
    )


def refresh(
    posterior: LogDensity, population: Population, mixture: Mixture, rng: np.random.Generator
) -> Population:
    """Metropolis sweeps with proposals from `mixture`, until most particles have moved."""
    points, values = population.points.copy(), population.log_posterior.copy()
    weights = population.log_density(points, values) - mixture.log_density(points)
    renewal = np.zeros(len(points))
    for sweep in range(_MOST_SWEEPS):
        # Local steps take over where few whole draws are accepted.
        local = sweep > 0 and renewal.mean() < 0.12 * sweep
        proposed = mixture.step(points, rng) if local else mixture.draw(len(points), rng)
        found = posterior(proposed)
        theirs = population.log_density(proposed, found) - mixture.log_density(proposed)
        moved = theirs + rng.exponential(size=len(points)) > weights
        points[moved], values[moved], weights[moved] = proposed[moved], found[moved], theirs[moved]
        renewal += moved * (0.15 if local else 1)
        if np.mean(renewal >= 1) > 0.6:
            break
    return replace(population, points=points, log_posterior=values)


def flattening_power(dimension: int) -> float:
    """A power below 1 at which the posterior is wider, and still overlaps itself at power 1."""
    return 1 / (1 + 2.5 / np.sqrt(dimension))


def flatten(posterior: LogDensity, population: Population, rng: np.random.Generator) -> Population:
    """Move posterior draws to posterior^`flattening_power`, which tempers the prior too."""
    power = flattening_power(population.points.shape[1])
    population = replace(population, power=power, origin=lambda points: np.zeros(len(points)))
    for _ in range(3):
        population = refresh(posterior, population, fit_mixture(population.points, 6, rng), rng)
    return population


def flattened_from_prior(
    posterior: LogDensity,
    dimension: int,
    size: int,
    power: float,
    of_prior: float,
    rng: np.random.Generator,
) -> Population:
    """From likelihood^`power` × prior^`of_prior`, which lies on a path to the posterior."""

    def origin(points: Floats) -> Floats:
        return (of_prior - power) / (1 - power) * log_prior(points)

    def target(points: Floats) -> Floats:
        return power * posterior(points) + (1 - power) * origin(points)

    points = temper(target, from_prior(target, dimension, size, rng), 1, rng).points
    return Population(points, posterior(points), power, origin)
