"""Where in the whole prior the exact posterior may lie, by two readings of an emulator.

The reported posterior keeps near the waves. The plug-in one takes the emulator's mean at its word
everywhere. The hopeful one lets its variance make up for any misfit, and so lies wherever a better
mode could still be.
"""

from dataclasses import dataclass, replace

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.inference.posterior import Posterior
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.modes import explore
from stochcal.sampling.population import Population, resample, start_from, temper
from stochcal.surrogates.emulator.default import Emulator

PARTICLES = 240


@dataclass(frozen=True)
class Survey:
    plug_in: Population
    hopeful: Population
    kept: Floats
    """At each hopeful draw, the reported posterior's density over its own: at most 1."""
    discounted: float
    """The share of the plug-in draws that lie far from the waves."""

    @classmethod
    def of(
        cls,
        problem: Problem,
        emulator: Emulator,
        posterior: Posterior,
        rng: np.random.Generator,
        size: int = PARTICLES,
    ) -> Survey:
        size, starts = max(size, 20 * posterior.dimension), posterior.to_normal(emulator.settings)
        plug_in, hopeful = (
            each.likelihood(problem.study, posterior.model, posterior.cores)
            for each in (replace(emulator, variance_limit=np.inf), emulator.hopeful())
        )
        first, second = (
            explore(posterior.under(likelihood), posterior.dimension, size, rng, starts)
            for likelihood in (plug_in.without_emulator_variance(), hopeful)
        )
        kept = np.exp(np.minimum(posterior(second.points) - second.log_posterior, 0))
        variance = emulator.variance(design_scale(posterior.theta(first.points), emulator.logged))
        return cls(first, second, kept, float(np.mean(variance > emulator.variance_limit)))

    @property
    def elsewhere(self) -> float:
        """The share of the hopeful posterior that the reported one lacks."""
        return 1 - float(self.kept.mean())

    def reported(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        """Rough draws of the reported posterior."""
        size = len(self.kept)
        if self.elsewhere > 0.5:
            origin = fit_mixture(
                np.vstack([*self.plug_in.hotter[-2:], self.plug_in.points]), 6, rng
            )
            if start := start_from(posterior, lambda: origin.draw(size, rng), origin.log_density):
                return temper(posterior, start, 1, rng).points
        return self.hopeful.points[resample(self.kept + 1e-300, 0.5)]
