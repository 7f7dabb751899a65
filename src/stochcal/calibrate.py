"""Sample the posterior."""

from dataclasses import dataclass, replace

import pandas as pd

from stochcal.draws import Draws
from stochcal.emulator.default import Emulator
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Parts, Surrogate
from stochcal.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.chains import sample
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.population import Population, temper


def calibrate(problem: Problem, emulator: Emulator) -> Draws:
    """Draws that have converged, or the last ones at the sampler's limit."""
    posterior, sampler = Posterior(problem, emulator), problem.study.sampler
    values = sample(
        posterior,
        posterior.dimension,
        problem.random("calibrate"),
        ess=sampler.ess,
        most_draws=sampler.max_draws,
        landmarks=posterior.landmarks(emulator.settings),
        readout=posterior.space.from_normal,
    )
    return Draws(posterior.space.names, values)


def emulator_share(problem: Problem, emulator: Emulator, draws: Draws) -> dict[str, float]:
    """For each parameter, how much narrower its posterior is without the emulator's variance."""
    posterior, rng = Posterior(problem, _Certain(emulator)), problem.random("share")
    z = posterior.space.to_normal(draws.table()[posterior.space.names].to_numpy())
    doubtful = rng.permutation(z)[:1500]
    # The path runs from the posterior itself, so it stays in the modes that were found.
    population = Population(doubtful, posterior(doubtful), 0.0, fit_mixture(z, 8, rng).log_density)
    certain = temper(posterior, population, 1, rng).points
    ratios = certain.std(axis=0) / z.std(axis=0)
    return {
        name: float(max(1 - ratio, 0))
        for name, ratio in zip(problem.space.names, ratios, strict=False)
    }


@dataclass(frozen=True)
class _Certain:
    """A surrogate that takes its own mean for the truth."""

    surrogate: Surrogate

    @property
    def grid(self) -> pd.DataFrame:
        return self.surrogate.grid

    def at(self, layout: Layout) -> Parts:
        parts = self.surrogate.at(layout)
        return lambda theta: (
            replace(part, moments=replace(part.moments, sd=0 * part.moments.sd, doubt={}))
            for part in parts(theta)
        )
