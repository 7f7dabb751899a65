"""Sample the posterior."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.inference.draws import Draws, require_convergence, scales_of
from stochcal.inference.hierarchy import groups_of
from stochcal.inference.joint import sample_jointly
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.chains import sample
from stochcal.sampling.grouped import sample_groups
from stochcal.surrogates.protocol import Surrogate


def calibrate(problem: Problem, surrogate: Surrogate, cores: int = 1) -> Draws:
    """Draws that have converged, or the last ones at the sampler's limit."""
    study = problem.study
    posterior = Posterior(problem, surrogate, cores)
    names, scales = posterior.space.names, scales_of(posterior.space)

    def readout(z: Floats) -> Floats:
        draws = Draws(names, posterior.space.from_normal(z)[None], scales=scales)
        return with_derived(problem, draws).straightened[0]

    rng, limits = problem.random("calibrate"), study.sampler
    if groups := groups_of(posterior):
        found = sample_groups(
            groups, rng, ess=limits.ess, most_draws=limits.max_draws, readout=readout
        )
    else:
        # No run was aimed at such a posterior. The author of a built-in model knows its modes.
        is_known = hasattr(study.simulator, "builtin") or getattr(surrogate, "closed_form", None)
        scans = study.traits.calls_simulator and not is_known
        found = sample(
            posterior,
            posterior.dimension,
            rng,
            ess=limits.ess,
            most_draws=limits.max_draws,
            mode_starts=None if problem.experiments else posterior.to_normal(surrogate.settings),
            scanned=len(problem.space.names) * scans,
            readout=readout,
        )
    evidence = found.log_evidence, found.log_evidence_sd
    values = found.draws[..., : len(names)]
    draws = Draws(names, values, found.missed, *evidence, scales).wrapped()
    if study.hyperparameters == "joint":
        draws = sample_jointly(problem, surrogate, draws)
    draws = with_derived(problem, draws)
    return draws.in_order(problem.space.reported)


def with_derived(problem: Problem, draws: Draws) -> Draws:
    """The draws, then the last part of each whole, and what the simulator's hooks derive."""
    columns = dict(zip(draws.names, np.moveaxis(draws.values, -1, 0), strict=True))
    space = problem.space
    return draws.followed_by(
        space.arguments.remainders(columns) | dict(problem.hooks.derived(space.named(columns)))
    )


def converged_draws(problem: Problem, surrogate: Surrogate) -> pd.DataFrame:
    """A row per draw; a `StudyError` if they have not converged."""
    draws = calibrate(problem, surrogate)
    require_convergence(draws, problem.study.sampler.ess)
    return draws.table()
