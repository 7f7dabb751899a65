"""Choose where to run the simulator: first to fill the space, then where the posterior is."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.limits import FEWEST_SETTINGS, STOCHASTIC_REPLICATES
from stochcal.data.ensemble import Ensemble, Wave
from stochcal.inference.acquisition import among, informative
from stochcal.inference.assessor import Assessor, sampling_distance
from stochcal.inference.hierarchy import groups_of
from stochcal.inference.posterior import Posterior
from stochcal.inference.space_filling import fill_space
from stochcal.inference.survey import PARTICLES, Survey
from stochcal.inference.visits import unvisited_modes
from stochcal.parameters.coverage import covers
from stochcal.parameters.space import Space
from stochcal.problem import Problem
from stochcal.sampling.grouped import rough_draws
from stochcal.sampling.modes import explore
from stochcal.sampling.population import flattened_from_prior, flattening_power, temper
from stochcal.surrogates.algebra import ratio
from stochcal.surrogates.density.fit import best_surrogate, rough_surrogate
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.experiments import across

_IN_A_POOL, _AFFORDABLE_SETTINGS = 1.25, 1000
# A wave of a random simulator adds this share of the runs so far. A pool is dear to fit.
_GROWTH, _GROWTH_OF_A_POOL = 0.3, 0.6
# A pool's distance is at least about the root of this over its runs.
_POOL_VARIANCE = 10
# Likewise for a Gaussian, while the runs are too few to show another shape of the noise.
_SHAPE_VARIANCE = 3
# Chains seldom pass the test of R-hat with a smaller effective sample size.
_USUAL_ESS = 2000
_ONE_WIDE_IN = 4
# The errors of slopes in θ add up over the observations, and fall with the spread of the runs.
_OBSERVATIONS_AT_FULL_POWER = 25
_FLATTEST_PRIOR = 0.5
# The first of several rough estimates to come out low is mostly too low. Without noise, a few more
# runs make up for that.
_MARGIN = 1.5


def design(
    problem: Problem,
    size: int | None,
    tried: pd.DataFrame | None,
    runs: Ensemble | None,
    cores: int = 1,
    by_runs: bool = False,
    tolerance: float = 0,
) -> Wave:
    """Settings to follow those `tried`: aimed by `runs`, or space-filling without.

    `size` counts settings, or runs if `by_runs`; None leaves it open. There are no settings if the
    runs have visited every mode, and give a posterior within the `tolerance`.
    """
    space, budget = problem.spaces.run, problem.budget
    earlier = (
        np.empty((0, len(space.names))) if tried is None else tried[space.names].to_numpy(float)
    )
    rng, usual = problem.random("design", len(earlier)), budget.growth(len(earlier))
    if runs is None or _is_too_sparse(problem.per_run, earlier, runs):
        each = 1 + by_runs
        size = size or each * max(budget.space_filling - len(earlier), usual)
        return _wave(space, fill_space(space, -(-size // each), earlier, rng), size, by_runs)
    surrogate, made = rough_surrogate(problem.per_run, runs, cores), len(runs.values)
    growth = _GROWTH_OF_A_POOL if isinstance(surrogate, Pool) else _GROWTH
    size = size or (max(math.ceil(growth * made), 4 * usual) if by_runs else usual)
    count = math.ceil(size / (_runs_per_setting(surrogate, size, made) if by_runs else 1))
    aim = _Aim(problem, runs, earlier, count, tolerance, cores, rng)
    if isinstance(surrogate, Pool):
        chosen, z, distance = aim.pool(surrogate)
    else:
        chosen, z, distance = (aim.experiments if problem.experiments else aim.emulator)(surrogate)
    rough = problem.space.table(problem.space.from_normal(z[:, : len(problem.space.names)]))
    return replace(_wave(space, chosen, size, by_runs), posterior=rough, distance=distance)


def _is_too_sparse(problem: Problem, earlier: Floats, runs: Ensemble) -> bool:
    study = problem.study
    if study.design.start and not (
        len(earlier) >= problem.budget.space_filling and covers(problem.space, earlier)
    ):
        return True
    # If no run at all is possible, the bases say why, before more are paid for.
    return 0 < len(problem.screen(runs).possible.settings) < FEWEST_SETTINGS


def _wave(space: Space, theta: Floats, size: int, by_runs: bool) -> Wave:
    runs = np.diff(np.arange(len(theta) + 1) * size // max(len(theta), 1))
    return Wave(space.table(theta), runs=runs if by_runs else None)


def _runs_per_setting(surrogate: Emulator | Pool, size: int, made: int) -> float:
    """Only the Gaussian emulator needs replicates to learn the noise. A pool predicts with it."""
    fewest = (made + size) / _AFFORDABLE_SETTINGS
    if isinstance(surrogate, Pool):
        return max(_IN_A_POOL, fewest)
    return max(min(size // 10, STOCHASTIC_REPLICATES), 2, fewest) if surrogate.is_noisy else 1


@dataclass(frozen=True)
class _Aim:
    """Each kind of surrogate gives settings, rough draws in the samplers' space, and a distance."""

    problem: Problem
    runs: Ensemble
    earlier: Floats
    count: int
    tolerance: float
    cores: int
    rng: np.random.Generator

    def emulator(self, emulator: Emulator) -> tuple[Floats, Floats, float | None]:
        problem, rng = self.problem, self.rng
        posterior = Posterior(problem, emulator, self.cores)
        survey = Survey.of(problem, emulator, posterior, rng, max(PARTICLES, 3 * self.count))
        z = survey.reported(posterior, rng)
        assessor = Assessor(problem, self.runs, emulator, z, self.cores, survey)
        unvisited = unvisited_modes(z, problem.space.to_normal(self.earlier), rng)
        may_stop = (
            self.tolerance
            and not unvisited
            and (not emulator.is_noisy or self._can_show_shape(posterior, z))
            and not assessor.exceeds(self.tolerance)
        )
        distance = _distance(assessor) if may_stop else None
        if distance is not None and distance < self.tolerance:
            return self.earlier[:0], z, distance
        visits = posterior.theta(z[[mode.nearest for mode in unvisited][: self.count]])
        earlier = np.vstack([self.earlier, visits])
        rest = informative(assessor, survey, emulator, self.count - len(visits), earlier, rng)
        return np.vstack([visits, rest]), z, distance

    def _can_show_shape(self, posterior: Posterior, z: Floats) -> bool:
        """The noise's shape matters as far as the noise outweighs δ and the error."""
        points = posterior.space.from_normal(z[:20])
        found = posterior.likelihood.residuals(*posterior.split(points))
        share = np.mean(ratio(found.noise_variance, found.variance))
        return bool(len(self.runs.values) * self.tolerance**2 >= _SHAPE_VARIANCE * share)

    def experiments(self, emulator: Emulator) -> tuple[Floats, Floats, float | None]:
        """Its variance has full credit, so the draws also go where a better fit could be."""
        problem, surrogate = self.problem, across(self.problem, emulator)
        posterior = Posterior(problem, surrogate, self.cores)
        if groups := groups_of(posterior):
            z, hotter = rough_draws(groups, PARTICLES, self.rng)
        else:
            found = explore(posterior, posterior.dimension, 2 * PARTICLES, self.rng)
            z, hotter = found.points, np.vstack([*found.hotter[-2:], found.points])
        assessor = Assessor(problem, self.runs, surrogate, z, self.cores)
        may_stop = self.tolerance and not assessor.exceeds(self.tolerance)
        distance = _distance(assessor) if may_stop else None
        if distance is not None and distance < self.tolerance:
            return self.earlier[:0], z, distance
        wide = self.count // _ONE_WIDE_IN
        sources = (z, self.count - wide), (hotter, wide)
        chosen = among(posterior, emulator, sources, self.earlier, self.rng)
        return chosen, z, distance

    def pool(self, pool: Pool) -> tuple[Floats, Floats, float | None]:
        chosen, z = self._tempered(pool)
        settings, distance = self.problem.space.to_normal(self.earlier), None
        may_stop = len(self.runs.values) * self.tolerance**2 >= _POOL_VARIANCE
        if may_stop and not unvisited_modes(z, settings, self.rng):
            final = best_surrogate(self.problem, self.runs, cores=self.cores)
            draws = self._tempered(final)[1]
            distance = _distance(Assessor(self.problem, self.runs, final, draws, self.cores))
        is_done = distance is not None and distance < self.tolerance
        return chosen[:0] if is_done else chosen, z, distance

    def _tempered(self, surrogate: Emulator | Pool) -> tuple[Floats, Floats]:
        """Distinct θ of a flattened posterior, and draws of the posterior itself."""
        posterior, rng = Posterior(self.problem, surrogate, self.cores), self.rng
        usual, size = flattening_power(self.earlier.shape[1]), 2 * max(PARTICLES, self.count)
        widened = surrogate.widening**2 if isinstance(surrogate, Pool) else 1
        power = min(usual, widened * _OBSERVATIONS_AT_FULL_POWER / len(posterior.model.values))
        # With the likelihood alone flattened, the prior would pull the runs off the posterior.
        of_prior = max(usual, _FLATTEST_PRIOR)
        wide = flattened_from_prior(posterior, posterior.dimension, size, power, of_prior, rng)
        chosen = rng.permutation(np.unique(posterior.theta(wide.points), axis=0))[: self.count]
        return chosen, rng.permutation(temper(posterior, wide, 1, rng).points)


def _distance(assessor: Assessor) -> float:
    """The verdict's, with a margin. The sampler's own settings must not move a design."""
    terms = assessor.terms()
    terms["refits"] *= 1 if assessor.jackknife.is_noisy else _MARGIN
    return math.hypot(*terms.values(), sampling_distance(_USUAL_ESS))
