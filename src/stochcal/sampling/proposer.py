"""Independence proposals, evaluated ahead in large batches, and the mixture that they come from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.sampling.mixture import Mixture, fit_mixture
from stochcal.sampling.population import LogDensity, Population

_DEFENSIVE_SHARE, _PATCH_SHARE = 0.15, 0.25
_HOTTER_STAGES = 3
_MOST_ROUNDS = 8
# Adaptation goes on until the trial draws' effective sample size is this share of their number.
_WELL_ADAPTED = 0.2
_MOST_FITTED = 3000
_MOST_UNDERCOVERED = 400
# In posterior sds.
_ELONGATION = 4


@dataclass(frozen=True)
class Proposals:
    points: Floats
    log_posterior: Floats
    log_weights: Floats
    """The posterior's density over that of the proposals."""

    @property
    def acceptance(self) -> float:
        """The acceptance rate of an independence sampler, estimated from the weights."""
        weights = np.sort(self._weights)
        lower = np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        return float(lower.mean() / weights.sum())

    @property
    def efficiency(self) -> float:
        return float(self._weights.mean() ** 2 / np.mean(self._weights**2))

    @property
    def _weights(self) -> Floats:
        finite = np.maximum(self.log_weights, -1e300)
        return np.exp(finite - finite.max())

    def thinned(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Resampled points, their log posteriors, and truncated weights that sum to their ESS."""
        weights = self._weights
        weights = np.minimum(weights, np.sort(weights)[-1 - int(np.sqrt(len(weights)) / 4)] or 1)
        level = weights.sum() / _MOST_FITTED
        rows = (level * rng.random(len(weights)) < weights) & np.isfinite(self.log_posterior)
        weights = np.maximum(weights[rows], level)
        weights *= weights.sum() / (weights @ weights + 1e-300)
        return self.points[rows], self.log_posterior[rows], weights


@dataclass(frozen=True)
class Proposer:
    """A mixture that covers a posterior, its tails above all."""

    posterior: LogDensity
    mixture: Mixture
    rng: np.random.Generator
    acceptance: float = 0

    @classmethod
    def adapted(
        cls,
        posterior: LogDensity,
        population: Population,
        count: int,
        rng: np.random.Generator,
        has_failed: bool = False,
    ) -> Proposer:
        """Refitted to the population, and to rounds of `count` weighted trial draws.

        If an earlier proposer `has_failed`, trials that look efficient have only missed the cause.
        """
        # The defensive proposal (Hesterberg 1995) covers the hotter stages, and each axis.
        hotter = np.vstack(population.hotter[-_HOTTER_STAGES:] or [population.points])
        wider = fit_mixture(hotter, 4, rng)
        defensive = wider.blend(_along_each_axis(fit_mixture(population.points, 1, rng)), 0.5)
        mixture = fit_mixture(population.points, 8, rng).blend(defensive, 0.4)
        # A population holds copies, so each particle counts for less than a fresh draw.
        known = [
            (population.points, population.log_posterior, np.full(len(population.points), 0.5))
        ]
        for later in range(_MOST_ROUNDS):
            trial = cls(posterior, mixture, rng).draw(count)
            known.append(trial.thinned(rng))
            points, values, weights = map(np.concatenate, zip(*known, strict=True))
            defensive = wider.blend(_along_each_axis(fit_mixture(points, 1, rng, weights)), 0.5)
            mixture = _covering(points, values, weights, rng).blend(defensive, _DEFENSIVE_SHARE)
            # One round can miss a thin tail by chance, and look the better for it.
            if later and trial.efficiency > _WELL_ADAPTED and not has_failed:
                break
        return cls(posterior, mixture, rng, max(trial.acceptance, 1e-3))

    def draw(self, count: int) -> Proposals:
        points = self.mixture.draw(count, self.rng)
        values = self.posterior(points)
        return Proposals(points, values, values - self.mixture.log_density(points))

    def stream(self, count: int) -> Iterator[Proposals]:
        """An endless supply of batches, each evaluated when it is asked for."""
        return iter(lambda: self.draw(count), None)


def _covering(points: Floats, values: Floats, weights: Floats, rng: np.random.Generator) -> Mixture:
    """A mixture fitted to these posterior draws, and a patch on the places that it covers worst."""
    mixture = fit_mixture(points, 12, rng, weights)
    excess = values - mixture.log_density(points)
    need = np.sqrt(weights) * np.exp(np.minimum(excess - np.median(excess), np.log(100)))
    worst = np.argsort(-need)[: max(_MOST_UNDERCOVERED, 40 * points.shape[1])]
    patch = fit_mixture(points[worst], 8, rng, np.sqrt(need[worst]) + 1e-30, points_each=5)
    return mixture.blend(patch, _PATCH_SHARE)


def _along_each_axis(base: Mixture) -> Mixture:
    """Copies of a one-component mixture, each elongated along one coordinate.

    A t distribution's far draws are far in every coordinate at once, and so miss a narrow arm.
    """
    covariance, unit = base.factors[0] @ base.factors[0].T, np.eye(base.dimension)
    elongated = covariance * (1 + _ELONGATION**2 * unit[:, :, None] * unit[:, None, :])
    return replace(
        base,
        weights=np.full(len(unit), 1 / len(unit)),
        means=base.means.repeat(len(unit), axis=0),
        factors=np.linalg.cholesky(elongated),
    )
