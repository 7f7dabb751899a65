"""Sample the posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.inference.draws import Draws, require_convergence
from stochcal.inference.joint import sample_jointly
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.chains import sample
from stochcal.surrogates.protocol import Surrogate


def calibrate(problem: Problem, surrogate: Surrogate, cores: int = 1) -> Draws:
    """Draws that have converged, or the last ones at the sampler's limit."""
    study = problem.study
    posterior = Posterior(problem, surrogate, cores)
    names = posterior.space.names

    def readout(z: Floats) -> Floats:
        return with_derived(problem, Draws(names, posterior.space.from_normal(z))).values

    found = sample(
        posterior,
        posterior.dimension,
        problem.random("calibrate"),
        ess=study.sampler.ess,
        most_draws=study.sampler.max_draws,
        mode_starts=posterior.to_normal(surrogate.settings),
        # No run was aimed at such a posterior. A closed form's author knows its modes.
        scans=study.traits.calls_simulator and not getattr(surrogate, "closed_form", None),
        readout=readout,
    )
    evidence = found.log_evidence, found.log_evidence_sd
    draws = Draws(names, found.draws[..., : len(names)], found.missed, *evidence)
    if study.hyperparameters == "joint":
        draws = sample_jointly(problem, surrogate, draws)
    return with_derived(problem, draws)


def with_derived(problem: Problem, draws: Draws) -> Draws:
    """The draws, followed by the quantities that the simulator's hooks derive from them."""
    columns = dict(zip(draws.names, np.moveaxis(draws.values, -1, 0), strict=True))
    derived = problem.hooks.derived(columns)
    values = np.stack([*columns.values(), *derived.values()], -1)
    return replace(draws, names=[*draws.names, *derived], values=values)


def converged_draws(problem: Problem, surrogate: Surrogate) -> pd.DataFrame:
    """A row per draw; a `StudyError` if they have not converged."""
    draws = calibrate(problem, surrogate)
    require_convergence(draws, problem.study.sampler.ess)
    return draws.table()
