"""Sequential Monte Carlo (Del Moral, Doucet & Jasra 2006), from the prior to the posterior.

Chains started from its population begin in each mode in proportion to that mode's mass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from stochcal.arrays import Floats, Integers
from stochcal.errors import StudyError
from stochcal.sampling.mixture import Mixture, fit_mixture

LogDensity = Callable[[Floats], Floats]

_KEPT_SHARE = 0.4
_MOST_SWEEPS = 16
_WINDOWS = 6
_MOST_CATCH_UPS = 8
# In standard errors of a mean.
_DRIFT = 3.5


def log_prior(points: Floats) -> Floats:
    return -0.5 * (np.einsum("nd,nd->n", points, points) + points.shape[1] * np.log(2 * np.pi))


@dataclass(frozen=True)
class Population:
    """Equally weighted draws from origin^(1 − power) × posterior^power."""

    points: Floats
    log_posterior: Floats
    power: float
    origin: LogDensity = log_prior
    log_evidence: float = 0.0

    def log_density(self, points: Floats, log_posterior: Floats) -> Floats:
        if self.power == 1:
            return log_posterior
        return self.power * log_posterior + (1 - self.power) * self.origin(points)

    def join(self, other: "Population") -> "Population":
        values = np.append(self.log_posterior, other.log_posterior)
        return Population(np.vstack([self.points, other.points]), values, self.power)

    def take(self, rows: Integers) -> "Population":
        return replace(self, points=self.points[rows], log_posterior=self.log_posterior[rows])


def _start(
    posterior: LogDensity, draw: Callable[[], Floats], origin: LogDensity
) -> Population | None:
    """The draws at which the posterior is not zero, if there are enough of them."""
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
    population = _start(posterior, lambda: rng.standard_normal((size, dimension)), log_prior)
    if population is None:
        raise StudyError(
            "the likelihood is zero almost everywhere under the prior: check the constraint, "
            "and where the simulator fails"
        )
    return population


def temper(
    posterior: LogDensity, population: Population, power: float, rng: np.random.Generator
) -> Population:
    """Carry a population up to the given power."""
    while population.power < power:
        population = _reweight(population, power, rng)
        # A population that trails the moving target only narrows, so it must catch up first.
        for _ in range(_MOST_CATCH_UPS):
            before = population.points
            population = refresh(posterior, population, fit_mixture(before, 4, rng), rng)
            drift = (population.points.mean(axis=0) - before.mean(axis=0)) / before.std(axis=0)
            if np.abs(drift).max() < _DRIFT / np.sqrt(len(before)):
                break
    return population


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
    cumulative = np.cumsum(np.exp(step * relative))
    chosen = np.searchsorted(cumulative, (np.arange(size) + rng.random()) / size * cumulative[-1])
    gain = step * log_ratio.max() + np.log(cumulative[-1] / size)
    return replace(
        population.take(chosen), power=power, log_evidence=population.log_evidence + gain
    )


def refresh(
    posterior: LogDensity, population: Population, mixture: Mixture, rng: np.random.Generator
) -> Population:
    """Metropolis sweeps, until most of the population has been replaced."""
    points, values = population.points.copy(), population.log_posterior.copy()
    weights = population.log_density(points, values) - mixture.log_density(points)
    renewal = np.zeros(len(points))
    for sweep in range(_MOST_SWEEPS):
        # Local steps take over where few whole draws are accepted.
        local = sweep > 0 and renewal.mean() < 0.12 * sweep
        proposed = mixture.step(points, rng) if local else mixture.draw(len(points), rng)
        found = posterior(proposed)
        offered = population.log_density(proposed, found) - mixture.log_density(proposed)
        moved = offered + rng.exponential(size=len(points)) > weights
        points[moved], values[moved], weights[moved] = proposed[moved], found[moved], offered[moved]
        renewal += moved * (0.15 if local else 1)
        if np.mean(renewal >= 1) > 0.6:
            break
    return replace(population, points=points, log_posterior=values)


def warm_up(
    posterior: LogDensity, archive: Population, size: int, rng: np.random.Generator
) -> tuple[Population, Mixture]:
    """The archive with two more generations of draws, and a mixture that covers the tails."""
    population = archive.take(rng.permutation(len(archive.points))[:size])
    tails = fit_mixture(flatten(posterior, population, rng).points, 8, rng)
    for _ in range(2):
        mixture = fit_mixture(archive.points[-4 * size :], 8, rng).blend(tails, 0.2)
        population = refresh(posterior, population, mixture, rng)
        archive = archive.join(population)
    return archive, tails


def flatten(posterior: LogDensity, population: Population, rng: np.random.Generator) -> Population:
    """Let posterior draws spread to a power of the posterior that overlaps it, prior and all."""
    power = 1 / (1 + 2.5 / np.sqrt(population.points.shape[1]))
    population = replace(population, power=power, origin=lambda points: np.zeros(len(points)))
    for _ in range(3):
        population = refresh(posterior, population, fit_mixture(population.points, 6, rng), rng)
    return population


def visit_landmarks(
    posterior: LogDensity, population: Population, landmarks: Floats, rng: np.random.Generator
) -> Population:
    """Add any mode near the best landmarks, which give the leading coordinates of known points.

    Tempering from the prior can pass over a narrow mode, as an emulator has around its best runs,
    in favour of a broad and far poorer one. So a second population sets out from those runs.
    """
    size = len(population.points)
    windows = _windows(posterior, population.points, landmarks)
    near = _start(posterior, lambda: windows.draw(size // 2, rng), windows.log_density)
    if near is None:
        return population
    near = temper(posterior, near, 1, rng)
    odds = np.exp(np.clip(near.log_evidence - population.log_evidence, -50, 50))
    merged = population.join(near)
    weights = np.append(np.ones(size), np.full(size // 2, 2 * odds))
    merged = merged.take(rng.choice(len(weights), size, p=weights / weights.sum()))
    both = fit_mixture(population.points, 4, rng).blend(fit_mixture(near.points, 4, rng), 0.5)
    return refresh(posterior, merged, both, rng)


def _windows(posterior: LogDensity, points: Floats, landmarks: Floats) -> Mixture:
    known = landmarks.shape[1]
    completed = np.resize(points, (len(landmarks), points.shape[1]))
    completed[:, :known] = landmarks
    best = landmarks[np.argsort(-posterior(completed))[:_WINDOWS]]
    neighbours = landmarks[np.argsort(cdist(best, landmarks), axis=1)[:, 1 : known + 3]]
    means, scales = np.zeros((len(best), points.shape[1])), np.ones((len(best), points.shape[1]))
    means[:, :known] = best
    scales[:, :known] = 0.5 * np.sqrt(((neighbours - best[:, None]) ** 2).mean(axis=1)) + 1e-6
    factors = scales[:, None] * np.eye(points.shape[1])
    return Mixture(np.full(len(best), 1 / len(best)), means, factors)
