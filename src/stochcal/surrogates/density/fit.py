"""The default method: the Gaussian emulator, and for a random simulator a contest of families."""

from dataclasses import replace

import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.data.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.surrogates.density.contest import FULL, ROUGH, Contest, Effort
from stochcal.surrogates.density.families import GAUSSIAN, NETWORKS
from stochcal.surrogates.density.normality import is_gaussian
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulator.basis import Bases
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.emulator.fit import default_emulator


def best_surrogate(
    problem: Problem, ensemble: Ensemble, bases: Bases | None = None
) -> Emulator | Pool:
    """A rough round finds the posterior and the families worth training in full."""
    emulator = default_emulator(problem, ensemble, bases)
    if not (contest := Contest.of(problem, ensemble, emulator)):
        return emulator
    names, focus = contest.names, contest.first_focus()
    if not problem.study.family and is_gaussian(contest.runs, emulator, focus, contest.rng):
        pool = contest.round(focus, [name for name in names if name not in NETWORKS], ROUGH)
        if pool.is_emulator:
            return pool
    pool = _rough_pool(contest, focus)
    return _next_round(contest, pool, FULL)


def rough_surrogate(problem: Problem, ensemble: Ensemble) -> Emulator | Pool:
    """Good enough to aim a wave with."""
    emulator = default_emulator(problem, ensemble)
    if not (contest := Contest.of(problem, ensemble, emulator)) or contest.names == [GAUSSIAN]:
        return emulator
    # Small waves are too many to hold a contest for each, unless the runs call for one.
    is_called_for = problem.study.family or problem.study.design.counts_runs
    if not is_called_for and is_gaussian(
        contest.runs, emulator, contest.near_the_data(), contest.rng
    ):
        return emulator
    pool = _rough_pool(contest, contest.near_the_data())
    return emulator if pool.is_emulator else pool


def _rough_pool(contest: Contest, focus: Floats) -> Pool:
    pool = contest.round(focus, contest.names, ROUGH)
    if not contest.model.priors:
        return pool
    # Only now is it known which sizes of δ and ε to learn.
    return _next_round(contest, pool, ROUGH)


def _next_round(contest: Contest, earlier: Pool, effort: Effort) -> Pool:
    """Among the contenders. The others keep their earlier scores, for the report."""
    pool = contest.round(contest.draws(earlier), earlier.contenders, effort)
    scores = pd.concat([pool.scores, earlier.scores], ignore_index=True)
    return replace(pool, scores=scores.drop_duplicates("family", ignore_index=True))
