"""The posterior of θ and the observation model's parameters, in the space that samplers use."""

import copy

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.protocol import Likelihood
from stochcal.parameters.space import Space
from stochcal.problem import Problem
from stochcal.sampling.population import log_prior
from stochcal.surrogates.protocol import Surrogate


class Posterior:
    def __init__(self, problem: Problem, surrogate: Surrogate, cores: int = 1) -> None:
        self.parameters, self.cores = problem.space, cores
        self.model = problem.observation_model(surrogate.grid)
        self.space = Space(problem.space.priors | self.model.priors)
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
        """Settings of θ as the leading coordinates of the samplers' space."""
        return self.parameters.to_normal(settings[self.parameters.names].to_numpy(float))
