"""Choose where to run the simulator: first to fill the space, then where the posterior is."""

import math

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats
from stochcal.core.limits import FEWEST_SETTINGS, STOCHASTIC_REPLICATES
from stochcal.data.ensemble import Ensemble, Wave
from stochcal.inference.posterior import Posterior
from stochcal.parameters.space import Space, design_scale
from stochcal.problem import Problem
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.modes import search_for_modes
from stochcal.sampling.population import flatten, flattening_power, from_prior, refresh, temper
from stochcal.study.model import Design
from stochcal.surrogates.density.fit import rough_surrogate
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.gp.regression import Scaling

_EXPLORING_SHARE = 0.2
_EXPLORING_POWER = 0.3
_CANDIDATES = 500
_IN_A_POOL, _AFFORDABLE_SETTINGS = 1.25, 1000


def design(
    problem: Problem, count: int, tried: pd.DataFrame | None, runs: Ensemble | None, cores: int = 1
) -> Wave:
    """`count` rows to follow those `tried`: aimed by `runs`, or space-filling without.

    Where the budget counts runs, a repeated row is a replicate.
    """
    space = problem.space
    earlier = (
        np.empty((0, len(space.names))) if tried is None else tried[space.names].to_numpy(float)
    )
    rng = problem.random("design", len(earlier))
    # If no run at all is possible, the bases say why, before more are paid for.
    if runs is None or 0 < len(problem.screen(runs).possible.settings) < FEWEST_SETTINGS:
        return Wave(space.table(_fill_space(space, count, earlier, rng)))
    surrogate = rough_surrogate(problem, runs, cores)
    settings = math.ceil(count / _runs_per_setting(problem.study.design, surrogate, count))
    if isinstance(surrogate, Pool):
        chosen, posterior = _tempered(Posterior(problem, surrogate, cores), settings, rng)
    else:
        chosen, posterior = _informative(problem, surrogate, settings, earlier, rng)
    return Wave(space.table(np.resize(chosen, (count, len(space.names)))), space.table(posterior))


def _runs_per_setting(budget: Design, surrogate: Emulator | Pool, count: int) -> float:
    """Only the Gaussian emulator needs replicates to learn the noise. A pool predicts with it."""
    fewest = budget.rows / _AFFORDABLE_SETTINGS
    if budget.counts_runs and isinstance(surrogate, Pool):
        return max(_IN_A_POOL, fewest)
    if budget.counts_runs and isinstance(surrogate, Emulator) and surrogate.is_noisy:
        return max(min(count // 10, STOCHASTIC_REPLICATES), 2, fewest)
    return 1


def _tempered(posterior: Posterior, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Distinct draws of a flattened posterior, and draws of the posterior itself."""
    power = flattening_power(len(posterior.parameters.names))
    start = from_prior(posterior, posterior.dimension, max(_CANDIDATES, 2 * count), rng)
    wide = temper(posterior, start, power, rng)
    chosen = rng.permutation(np.unique(wide.points, axis=0))[:count]
    return _theta(posterior, chosen), _theta(posterior, temper(posterior, wide, 1, rng).points)


def _informative(
    problem: Problem, emulator: Emulator, count: int, earlier: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The settings that most reduce the emulator's variance, and draws of the posterior."""
    aimed, wide, posterior = _candidates(problem, emulator, max(_CANDIDATES, 3 * count), rng)
    # Rounding at random keeps the share in waves of one or two.
    exploring = int(_EXPLORING_SHARE * count + rng.random())
    chosen = earlier
    for candidates, size in ((aimed, count - exploring), (wide, exploring)):
        new, old = (design_scale(theta, problem.space.logged) for theta in (candidates, chosen))
        chosen = np.vstack(
            [chosen, candidates[_most_informative(new, old, emulator.variance(new), size)]]
        )
    return chosen[len(earlier) :], posterior


def _theta(posterior: Posterior, z: Floats) -> Floats:
    return posterior.split(posterior.space.from_normal(z))[0]


def _fill_space(space: Space, count: int, earlier: Floats, rng: np.random.Generator) -> Floats:
    """An optimised Latin hypercube, with any point that cannot be used put where there is room."""
    chosen = earlier
    if not len(earlier):
        from scipy.stats import qmc

        optimisation = "random-cd" if count <= 300 and len(space.names) > 1 else None
        hypercube = qmc.LatinHypercube(len(space.names), optimization=optimisation, rng=rng)
        theta = space.from_cube(hypercube.random(count))
        chosen = theta[space.allows(theta)]
    if missing := len(earlier) + count - len(chosen):
        candidates = space.draw(max(2000, 4 * missing), rng)
        unit = Scaling.of(design_scale(candidates, space.logged))
        places, taken = (unit(design_scale(theta, space.logged)) for theta in (candidates, chosen))
        room = cdist(places, taken).min(axis=1, initial=np.inf)
        for _ in range(missing):
            best = room.argmax()
            chosen = np.vstack([chosen, candidates[best]])
            room = np.minimum(room, np.linalg.norm(places - places[best], axis=1))
    return chosen[len(earlier) :]


def _candidates(
    problem: Problem, emulator: Emulator, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Distinct θ from around the posterior, from a far wider tempering of it, and from itself."""
    posterior = Posterior(problem, emulator)
    size = max(count, 50 * posterior.dimension)
    wide = temper(
        posterior, from_prior(posterior, posterior.dimension, size, rng), _EXPLORING_POWER, rng
    )
    narrow = temper(posterior, wide, 1, rng)
    narrow = search_for_modes(posterior, narrow, posterior.to_normal(emulator.settings), rng)
    # Tempering up from the prior favours wherever the emulator is unsure; relaxing the posterior
    # keeps to its own modes. It also reaches those in the prior's tails, as the sampler will.
    aimed = flatten(posterior, narrow, rng)
    tails = fit_mixture(aimed.points, 8, rng)
    for _ in range(2):
        narrow = refresh(
            posterior, narrow, fit_mixture(narrow.points, 4, rng).blend(tails, 0.4), rng
        )
    aimed = aimed.join(narrow)
    first, second = (rng.permutation(np.unique(p.points, axis=0))[:count] for p in (aimed, wide))
    return _theta(posterior, first), _theta(posterior, second), _theta(posterior, narrow.points)


def _most_informative(candidates: Floats, tried: Floats, variance: Floats, count: int) -> list[int]:
    """Greedily, the candidates that most reduce the emulator variance summed over the others.

    `variance` is the emulator's own; a Matérn-5/2 process gives the correlation between candidates.
    """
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
