"""The posterior of θ and the observation model's parameters, in the space that samplers use."""

import copy

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.protocol import Likelihood
from stochcal.problem import Problem
from stochcal.sampling.population import log_prior
from stochcal.surrogates.protocol import Surrogate


class Posterior:
    def __init__(self, problem: Problem, surrogate: Surrogate, cores: int = 1) -> None:
        self.parameters, self.run_space, self.cores = problem.space, problem.spaces.run, cores
        self.problem, self.surrogate = problem, surrogate
        self.model = problem.observation_model(surrogate.grid)
        self.space = problem.space.followed_by(self.model.priors)
        self.likelihood = surrogate.likelihood(problem.study, self.model, cores)
        self.dimension = len(self.space.names)

    def under(self, likelihood: Likelihood) -> Posterior:
        other = copy.copy(self)
        other.likelihood = likelihood
        return other

    def split(self, points: Floats) -> tuple[Floats, Values]:
        """θ, and the observation model's parameters by name."""
        return self.model.split(points)

    def theta(self, z: Floats) -> Floats:
        """In the user's units, at points of the samplers' space."""
        return self.parameters.from_normal(z[:, : len(self.parameters.names)])

    def log_likelihood(self, points: Floats) -> Floats:
        """For rows of θ followed by the observation model's parameters, in the user's units."""
        total = np.full(len(points), -np.inf)
        allowed = self.parameters.allows(self.split(points)[0])
        total[allowed] = self.likelihood.log_likelihood(*self.split(points[allowed]))
        return total

    def __call__(self, z: Floats) -> Floats:
        return self.log_likelihood(self.space.from_normal(z)) + log_prior(z)

    def to_normal(self, settings: pd.DataFrame) -> Floats:
        """Runs' settings as normal scores. With no experiments, they lead the samplers' space."""
        return self.run_space.to_normal(settings[self.run_space.names].to_numpy(float))

    def of_runs(self, z: Floats) -> Floats:
        """Likewise, the settings that points of the samplers' space call for."""
        if not self.problem.experiments:
            return z[:, : len(self.parameters.names)]
        return self.run_space.to_normal(self.problem.settings_at(self.theta(z))).clip(-9, 9)
