"""The default method: the Gaussian emulator, and for a random simulator a contest of families."""

from dataclasses import replace

import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.data.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.surrogates.density.contest import FULL, NEEDS, ROUGH, Contest
from stochcal.surrogates.density.families import GAUSSIAN, NETWORKS
from stochcal.surrogates.density.normality import is_gaussian
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulator.basis import Bases
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.emulator.fit import default_emulator


def best_surrogate(
    problem: Problem, ensemble: Ensemble, bases: Bases | None = None, cores: int = 1
) -> Emulator | Pool:
    """Rough rounds find the posterior, and the families that are worth training in full."""
    emulator, named = default_emulator(problem, ensemble, bases), problem.study.family
    if not (contest := Contest.of(problem, ensemble, emulator, cores)):
        if named not in (None, GAUSSIAN):
            raise StudyError(f"`family: {named}` needs {NEEDS}")
        return emulator
    focus = contest.near_the_data() if ensemble.wave.any() else contest.draws(emulator)
    if _may_be_spared(contest, focus):
        quick = [name for name in contest.names if name not in NETWORKS]
        pool = contest.round(focus, quick, ROUGH, favours_emulator=True)
        if pool.is_emulator:
            return pool
    pool = contest.round(focus, contest.names, ROUGH)
    # Only a first round shows which sizes of δ and ε to learn.
    efforts, near = [ROUGH, FULL] if contest.model.priors else [FULL], ensemble.wave.any()
    start: Floats | None = focus if near else None
    for effort in efforts:
        start, earlier = contest.draws(pool, start), pool.scores.assign(weight=0.0)
        pool = contest.round(start, pool.contenders, effort)
        # Those that have dropped out keep their last scores, for the report.
        scores = pd.concat([pool.scores, earlier]).drop_duplicates("family", ignore_index=True)
        pool = replace(pool, scores=scores)
    return pool


def rough_surrogate(problem: Problem, ensemble: Ensemble, cores: int = 1) -> Emulator | Pool:
    """Good enough to aim a wave with."""
    emulator = default_emulator(problem, ensemble)
    contest = Contest.of(problem, ensemble, emulator, cores)
    if not contest or contest.names == [GAUSSIAN]:
        return emulator
    if _may_be_spared(contest, focus := contest.near_the_data()):
        return emulator
    pool = contest.round(focus, contest.names, ROUGH)
    return emulator if pool.is_emulator else pool


def _may_be_spared(contest: Contest, focus: Floats) -> bool:
    """Noise that looks Gaussian is spared the networks, unless the design was left to us."""
    study = contest.problem.study
    if study.family or (study.design.runs and study.budget.counts_runs):
        return False
    return is_gaussian(contest.runs, contest.emulator, focus, contest.rng)
