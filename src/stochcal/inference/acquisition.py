"""The settings from which a Gaussian emulator would learn most."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats
from stochcal.inference.assessor import Assessor
from stochcal.inference.posterior import Posterior
from stochcal.inference.survey import Survey
from stochcal.parameters.space import design_scale
from stochcal.sampling.modes import basins
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.gp.regression import Scaling

# Of a wave: the least that explores, the most, and the most that climbs.
_EXPLORING, _HOPING, _CLIMBING = 0.2, 0.6, 0.4
_EXPLORING_STAGES, _PROMISING_STAGES = 2, 6
_RESIDUAL = 4
_CANDIDATES, _TRIALS = 400, 60
# In nats.
_WORTH_A_STEP = 1


def informative(
    assessor: Assessor,
    survey: Survey,
    emulator: Emulator,
    count: int,
    earlier: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Steps uphill, then the settings that most reduce the variance, near and far."""

    def rounded(size: float) -> int:  # At random, which keeps the shares in waves of one or two.
        return int(size + rng.random())

    hope = min(3 * assessor.hope, 1)
    is_searching = assessor.is_far or hope > 0.5
    steps = _uphill(assessor, rounded(_CLIMBING * count) * is_searching, rng)
    chosen, rest = np.vstack([earlier, steps]), count - len(steps)
    exploring = rounded(
        rest * (_EXPLORING + (_HOPING - _EXPLORING) * max(hope, survey.elsewhere / 2))
    )
    promising = rounded(exploring * (1 - hope / 2) * survey.elsewhere)
    wide = survey.hopeful if hope > 0.1 else survey.plug_in
    sources = (
        (np.vstack([assessor.around, survey.plug_in.points]), rest - exploring),
        (np.vstack([*wide.hotter[-_EXPLORING_STAGES:], wide.points]), exploring - promising),
        (_promising(assessor, survey, emulator, promising), promising),
    )
    most = max(_CANDIDATES, 3 * count)
    return np.vstack([steps, among(assessor.posterior, emulator, sources, chosen, rng, most)])


def among(
    posterior: Posterior,
    emulator: Emulator,
    sources: Iterable[tuple[Floats, int]],
    earlier: Floats,
    rng: np.random.Generator,
    most: int = 2 * _CANDIDATES,
) -> Floats:
    """From each set of draws in turn, so many of the settings that they call for."""
    chosen = earlier
    for z, size in sources:
        if size:
            settings = posterior.problem.settings_at(posterior.theta(z))
            candidates = rng.permutation(np.unique(settings, axis=0))[:most]
            new, old = (design_scale(theta, emulator.logged) for theta in (candidates, chosen))
            best = _most_informative(new, old, emulator.variance(new), size)
            chosen = np.vstack([chosen, candidates[best]])
    return chosen[len(earlier) :]


def _promising(assessor: Assessor, survey: Survey, emulator: Emulator, count: int) -> Floats:
    """Unexplored draws with the highest upper bounds on their log density.

    An error of χ² = v moves it by √v times a residual, which in a poor fit is a few sds.
    """
    z = np.vstack([*survey.plug_in.hotter[-_PROMISING_STAGES:], survey.plug_in.points])
    if not count:
        return z[:0]
    variance = emulator.variance(design_scale(assessor.posterior.theta(z), emulator.logged))
    bounds = assessor.heights(z[:, : len(emulator.logged)]) + _RESIDUAL * np.sqrt(variance)
    return z[np.lexsort((bounds, variance > emulator.variance_limit))[-10 * count :]]


def _uphill(assessor: Assessor, count: int, rng: np.random.Generator) -> Floats:
    """From the best run that is not yet at a top, no further than its neighbours lie.

    While the emulator is poor, its posterior lies where it is unsure, and not where runs fit best.
    """
    z, size = assessor.settings, assessor.settings.shape[1]
    if not count:
        return z[:0]
    heights = assessor.heights(z)
    for run in basins(z, heights):
        offsets = z[np.linalg.norm(z - z[run], axis=1).argsort()[1 : 2 * size + 2]] - z[run]
        weights = rng.standard_normal((count, _TRIALS, len(offsets))) / np.sqrt(4 * len(offsets))
        trials = z[run] + weights @ offsets
        found = assessor.heights(trials.reshape(-1, size)).reshape(count, _TRIALS)
        if (is_higher := found.max(axis=1) > heights[run] + _WORTH_A_STEP).any():
            steps = trials[np.arange(count), found.argmax(axis=1)][is_higher]
            return assessor.posterior.parameters.from_normal(steps)
    return z[:0]


def _most_informative(candidates: Floats, tried: Floats, variance: Floats, count: int) -> list[int]:
    """Greedily, the candidates that most reduce the emulator variance summed over the others.

    `variance` is the emulator's own; a Matérn-5/2 process gives the correlation between candidates.
    """
    if len(candidates) == 1:
        return [0]
    unit = Scaling.of(candidates)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(unit(candidates).T)))
    whitener = directions / np.sqrt(np.maximum(variances, 1e-9) * len(variances))
    new, old = unit(candidates) @ whitener, unit(tried) @ whitener

    def matern(left: Floats, right: Floats) -> Floats:
        distance = np.sqrt(5) * cdist(left, right)
        return (1 + distance + distance**2 / 3) * np.exp(-distance)

    cross = matern(old, new)
    among_old = matern(old, old) + 1e-8 * np.eye(len(old))
    left = matern(new, new) - cross.T @ np.linalg.solve(among_old, cross)
    # Emulator variance beyond the observations' own error is all equally bad.
    scale = np.sqrt(variance / (1 + variance) / np.maximum(left.diagonal(), 1e-6))
    scale /= scale.max() or 1
    left *= np.outer(scale, scale)
    chosen: list[int] = []
    for _ in range(min(count, len(new))):
        own = np.maximum(left.diagonal(), 0) + 1e-8 * scale**2 + 1e-300
        gain = (np.einsum("ij,ij->j", left, left) - left.diagonal() ** 2) / own
        gain[chosen] = -np.inf
        chosen.append(best := int(gain.argmax()))
        left -= np.outer(left[best], left[best] / own[best])
    return chosen
