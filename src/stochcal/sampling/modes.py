"""A population in every mode that tempering from the prior, or climbing from good points, finds.

An emulator has a narrow mode around its best runs, and broad, far poorer ones where it is unsure.
Tempering passes over narrow modes, and is slow in many dimensions.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats, Integers
from stochcal.sampling.mixture import Mixture, fit_mixture
from stochcal.sampling.peaks import Peak, climb
from stochcal.sampling.population import (
    LogDensity,
    Population,
    from_prior,
    refresh,
    start_from,
    temper,
)

_MOST_TEMPERED = 24
_CLIMBS, _MOST_CONSIDERED = 4, 500
_EDGE = 0.02
# In nats. Laplace's approximation may be this far out.
_NEGLIGIBLE = 12


def explore(
    posterior: LogDensity,
    dimension: int,
    size: int,
    rng: np.random.Generator,
    starts: Floats | None = None,
) -> Population:
    """`starts` give the leading coordinates of known points, such as the runs' settings."""
    prior = from_prior(posterior, dimension, size, rng)
    starts = prior.points if starts is None else starts
    if dimension > _MOST_TEMPERED:
        best = _best(posterior, prior, starts, rng)
        if found := _around(posterior, _peaks(posterior, best), size, rng):
            return found
    population = temper(posterior, prior, 1, rng)
    return with_modes_near(posterior, population, _best(posterior, population, starts, rng), rng)


def with_modes_near(
    posterior: LogDensity, population: Population, starts: Floats, rng: np.random.Generator
) -> Population:
    """If an ascent finds a new peak, a second population is tempered there, and joins this one."""
    mixture = fit_mixture(population.points, 4, rng)
    edge = np.quantile(mixture.log_density(population.points), _EDGE)

    def is_among(point: Floats) -> bool:
        return bool(mixture.log_density(point[None])[0] > edge)

    least = population.log_evidence - _NEGLIGIBLE - starts.shape[1] * np.log(2 * np.pi) / 2
    peaks = [peak for peak in _peaks(posterior, starts, is_among) if peak.log_mass > least]
    near = _around(posterior, peaks, len(population.points), rng)
    return merged(posterior, population, near, rng) if near else population


def merged(
    posterior: LogDensity, first: Population, second: Population, rng: np.random.Generator
) -> Population:
    """They start out in proportion to their evidence. Moves between them mend any overlap."""
    evidences = np.array([first.log_evidence, second.log_evidence])
    shares, sizes = special.softmax(evidences), [len(first.points), len(second.points)]
    both = first.join(second)
    both = both.take(rng.choice(sum(sizes), sizes[0], p=np.repeat(shares / sizes, sizes)))
    mixture = fit_mixture(first.points, 4, rng).blend(fit_mixture(second.points, 4, rng), 0.5)
    stages = [
        each.hotter * bool(share > 1e-3)
        for each, share in zip((first, second), shares, strict=True)
    ]
    # The last stages are the ones in use, so those of the two alternate.
    hotter = sorted(
        ((i - len(own), p) for own in stages for i, p in enumerate(own)), key=lambda x: x[0]
    )
    return replace(
        refresh(posterior, both, mixture, rng),
        log_evidence=float(special.logsumexp(evidences)),
        hotter=tuple(points for _, points in hotter),
    )


def _best(
    posterior: LogDensity, population: Population, starts: Floats, rng: np.random.Generator
) -> Floats:
    """The likeliest starts of separate ascents, once they are completed from the population."""
    completed = rng.choice(population.points, len(starts))
    completed[:, : starts.shape[1]] = starts = starts.clip(-8, 8)
    completed[:, starts.shape[1] :] = completed[posterior(completed).argmax(), starts.shape[1] :]
    return completed[basins(starts, posterior(completed))]


def basins(points: Floats, heights: Floats) -> Integers:
    """From the top, the few points that are furthest from a higher one (Preuss 2010)."""
    order = np.argsort(-heights, kind="stable")[: min(len(heights) // 2 + 1, _MOST_CONSIDERED)]
    between = cdist(points[order], points[order])
    to_higher = np.where(np.tri(len(order), k=-1, dtype=bool), between, np.inf).min(axis=1)
    # Each one's own neighbours set the scale, since runs crowd where the fit is good.
    reach = np.sort(between, axis=1)[:, min(points.shape[1] + 2, len(order) - 1)]
    isolation = to_higher / (reach + 1e-30)
    chosen = np.sort(np.argsort(-isolation, kind="stable")[:_CLIMBS])
    return order[chosen[isolation[chosen] >= 1]]


def _peaks(
    posterior: LogDensity, starts: Floats, is_among: Callable[[Floats], bool] | None = None
) -> list[Peak]:
    peaks: list[Peak] = []

    def is_known(point: Floats) -> bool:
        offsets = (np.linalg.solve(peak.factor, point - peak.point) for peak in peaks)
        return any(each @ each < len(point) for each in offsets) or bool(
            is_among and is_among(point)
        )

    for start in starts:
        peaks += filter(None, [climb(posterior, start, is_known)])
    return peaks


def _around(
    posterior: LogDensity, peaks: list[Peak], size: int, rng: np.random.Generator
) -> Population | None:
    if not peaks:
        return None
    means, factors = np.array([p.point for p in peaks]), np.array([p.factor for p in peaks])
    origin = Mixture(np.full(len(peaks), 1 / len(peaks)), means, factors)
    start = start_from(posterior, lambda: origin.draw(size, rng), origin.log_density)
    return start and temper(posterior, start, 1, rng)
