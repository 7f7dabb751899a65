"""Held-out runs as tests with known answers.

A run stands for the data, and its parameters are hidden among evenly spaced points on a line
through them. The probability that a likelihood gives to the true point is a proper score, and the
point's rank measures coverage. A line follows one parameter's regression in the posterior, so for
a Gaussian posterior that rank is the rank in the parameter's own marginal.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import minimize

from stochcal.core.arrays import Floats, Integers
from stochcal.sampling.mixture import Mixture

POINTS = 10
# In posterior sds. Several spacings serve a posterior of several scales, or a wrong one.
_FINEST, _COARSEST = 0.25, 1.2
_LEVEL = 0.9
_WORST, _NEGLIGIBLE = 1000, 0.05
# The share of a guess in every answer, so that a few freak runs cannot set the weights.
_SLIP = 0.01


@dataclass(frozen=True)
class Lines:
    points: Floats
    """Tests × points × parameters, in the samplers' space."""
    true: Integers
    axis: Integers
    """The parameter that each line follows."""
    log_prior: Floats
    """The density that the tested runs' parameters came from."""

    @classmethod
    def through(
        cls, z: Floats, prior: Mixture, posterior: Floats, parameters: int, rng: np.random.Generator
    ) -> Lines:
        # Half as many lines follow each of φ, which matters only through θ.
        turns = np.r_[np.arange(z.shape[1]), np.arange(parameters)]
        axis = turns[np.arange(len(z)) % len(turns)]
        covariance = np.atleast_2d(np.cov(posterior.T))
        steps = (covariance / np.sqrt(covariance.diagonal()[:, None] + 1e-300))[axis]
        steps *= np.exp(rng.uniform(np.log(_FINEST), np.log(_COARSEST), (len(z), 1)))
        true = rng.integers(POINTS, size=len(z))
        points = z[:, None] + (np.arange(POINTS) - true[:, None])[..., None] * steps[:, None]
        density = prior.log_density(points.reshape(-1, z.shape[1]))
        return cls(points, true, axis, density.reshape(-1, POINTS))


@dataclass(frozen=True)
class Tests:
    """Families × tests × points: log likelihoods, relative to each test's true point."""

    lines: Lines
    log_likelihoods: Floats
    group: Integers
    """Tests of one run are not independent."""

    @classmethod
    def of(cls, lines: Lines, found: Floats, group: Integers) -> Tests:
        found = np.nan_to_num(found, nan=-1e30, neginf=-1e30)
        relative = found - np.take_along_axis(found, lines.true[None, :, None], axis=2)
        return cls(lines, relative.clip(-_WORST, _WORST), group)

    def log_posteriors(self, weights: Floats) -> Floats:
        pooled = np.tensordot(weights, self.log_likelihoods, 1) + self.lines.log_prior
        return special.log_softmax(pooled, axis=1)

    def scores(self, weights: Floats) -> Floats:
        """For each test, in nats over a guess."""
        return np.log(POINTS * self._of_the_truth(np.exp(self.log_posteriors(weights))) + _SLIP)

    def _of_the_truth(self, table: Floats) -> Floats:
        return table[np.arange(len(table)), self.lines.true]

    def gain(self, weights: Floats, over: Floats) -> tuple[float, float]:
        """The mean difference in score, and its standard error."""
        differences = self.scores(weights) - self.scores(over)
        sums = np.bincount(self.group, differences - differences.mean())
        return float(differences.mean()), float(np.sqrt(sums @ sums) / len(differences))

    def beats(self, weights: Floats, other: Floats, standard_errors: float) -> bool:
        gain, error = self.gain(weights, other)
        return gain > standard_errors * error + 1e-6

    def pooled(self, weights: Floats, parameters: int) -> Tests:
        """Of one likelihood, and of the first so many parameters."""
        kept = self.lines.axis < parameters
        lines = Lines(*(column[kept] for column in vars(self.lines).values()))
        pooled = np.tensordot(weights, self.log_likelihoods[:, kept], 1)
        return Tests(lines, pooled[None], self.group[kept])

    def table(self, weights: Floats) -> pd.DataFrame:
        """By how much each family, alone and widened as suits it, is `behind` the pool."""
        alone = map(self.best_weights, np.eye(len(weights)))
        gains = [self.gain(weights, over=each) for each in alone]
        return pd.DataFrame(gains, columns=["behind", "se"]).assign(weight=weights)

    def best_weights(self, members: Floats) -> Floats:
        """For the families that `members` flags with a 1. They sum to at most 1."""
        tests = replace(self, log_likelihoods=self.log_likelihoods[members > 0])
        count = len(tests.log_likelihoods)

        def loss(logs: Floats) -> tuple[float, Floats]:
            chances = np.exp(tests.log_posteriors(np.exp(logs)))
            own = POINTS * self._of_the_truth(chances)
            expected = np.vecdot(chances, tests.log_likelihoods) * own / (own + _SLIP)
            return -np.log(own + _SLIP).mean(), np.exp(logs) * expected.mean(axis=1)

        total = {"type": "ineq", "fun": lambda u: 1 - np.exp(u).sum(), "jac": lambda u: -np.exp(u)}
        starts = (np.full(count, -np.log(count) - lower) for lower in range(5))
        start = min(starts, key=lambda logs: loss(logs)[0])
        with warnings.catch_warnings(action="ignore"):  # SLSQP steps past its bounds by rounding.
            logs = minimize(
                loss, start, jac=True, bounds=[(-8, 0)] * count, constraints=total, tol=1e-5
            ).x
        weights = np.zeros(len(members))
        weights[members > 0] = np.exp(logs) * (logs > logs.max() + np.log(_NEGLIGIBLE))
        return weights

    def covered(self, weights: Floats) -> Floats:
        """For each test, the chance that its randomised 90% interval holds the true point."""
        chances = np.exp(self.log_posteriors(weights))
        upper, own = self._of_the_truth(chances.cumsum(axis=1)), self._of_the_truth(chances)
        inside = np.minimum(upper, (1 + _LEVEL) / 2) - np.maximum(upper - own, (1 - _LEVEL) / 2)
        return (inside / np.maximum(own, 1e-12)).clip(0, 1)

    def coverage(self, weights: Floats) -> tuple[Floats, Floats]:
        """For each parameter: the coverage, and by how many standard errors it is short of 90%."""
        count = np.bincount(self.lines.axis)
        share = np.bincount(self.lines.axis, self.covered(weights)) / count
        return share, (_LEVEL - share) / np.sqrt(_LEVEL * (1 - _LEVEL) / count)
