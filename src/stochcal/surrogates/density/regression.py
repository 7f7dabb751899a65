"""Gaussian noise of one covariance around a polynomial, on the power that suits the runs best."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.likelihood.families import quantile_residuals
from stochcal.surrogates.density.examples import Examples
from stochcal.surrogates.density.intervals import log_masses
from stochcal.surrogates.density.polynomial import Polynomial, fit_polynomial
from stochcal.surrogates.density.scale import POWERS, Resolution

_SHARES, _SCORED_FOLDS, _CLEARLY = (1.0, 0.7, 0.35), 2, 2
TESTED_SHARE = 0.5


@stored("local_regression", "blocks resolution power mean whitener")
class LocalRegression:
    blocks: Integers
    resolution: Resolution
    power: float
    mean: Polynomial
    whitener: Floats
    """Lower triangular, so that each output is predicted from those before it."""

    def residuals(self, inputs: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Sets × variants × blocks × outputs; their intervals' widths; and what divides both."""
        low, high = (end[:, None, self.blocks] for end in self.resolution.ends(values, self.power))
        mean, inflation = self.mean.predict(inputs.reshape(-1, inputs.shape[2]))
        shape = (*inputs.shape[:2], 1, -1)
        return (low + high) / 2 - mean.reshape(shape), high - low, inflation.reshape(shape)

    def whitened(self, inputs: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The ends of each value's interval, in sds from its prediction."""
        residuals, width, inflation = self.residuals(inputs, values)
        white = (residuals.reshape(-1, len(self.whitener)) @ self.whitener.T).reshape(
            residuals.shape
        )
        half = width * self.whitener.diagonal() / 2
        return (white - half) / inflation, (white + half) / inflation

    def log_probability(self, inputs: Floats, values: Floats) -> Floats:
        return log_masses(*self.whitened(inputs, values)).sum(axis=(2, 3)) + self.mean.discount(
            inputs
        )

    def normal_scores(self, inputs: Floats, data: Floats) -> Floats:
        low, high = (
            end.reshape(len(inputs), -1) for end in self.whitened(inputs[None], data[None])
        )
        parts = special.log_ndtr(low), log_masses(low, high), special.log_ndtr(-high)
        return quantile_residuals(*parts)[:, np.argsort(self.blocks.ravel())]


@dataclass(frozen=True)
class Neighbourhood:
    """The examples on one power's scale, weighted by their nearness to the posterior."""

    examples: Examples
    power: float
    share: float
    is_rotated: bool = False
    """Whether the mean is fitted along the runs' principal axes, and not output by output."""
    _fitted: dict[int, LocalRegression] = field(default_factory=dict, init=False)

    @cached_property
    def ends(self) -> Floats:
        """2 × examples × blocks × outputs."""
        examples = self.examples
        return np.array(examples.resolution.ends(examples.values, self.power))[..., examples.blocks]

    def weight(self, fold: int) -> tuple[Floats, float]:
        """Zero in the fold; and the number of independent blocks that the rest are worth."""
        examples = self.examples
        weight = examples.nearness(self.share) * (examples.fold != fold)
        per_run = np.bincount(examples.run, weight)
        return weight, per_run.sum() ** 2 / (per_run @ per_run) * len(examples.blocks)

    def fit(self, fold: int) -> LocalRegression:
        """Without the fold. Every family builds on these, so each is fitted once."""
        if fold not in self._fitted:
            self._fitted[fold] = self._fit(fold)
        return self._fitted[fold]

    def _fit(self, fold: int) -> LocalRegression:
        examples, middle = self.examples, self.ends.mean(axis=0)
        (weight, count), targets = self.weight(fold), self.ends.mean(axis=(0, 2))
        if self.is_rotated:
            # Far runs show the few directions along which θ acts. Along the rest, slopes shrink.
            axes = np.linalg.eigh(np.atleast_2d(np.cov(targets[examples.fold != fold].T)))[1]
            targets = targets @ axes
        mean = fit_polynomial(examples.inputs, targets, weight, count / len(examples.blocks))
        if self.is_rotated:
            mean = replace(mean, coefficients=mean.coefficients @ axes.T)
        predicted, inflation = mean.predict(examples.inputs)
        # A fitted run's residual is too small by about as much as a new one's is too large.
        residuals = (middle - predicted[:, None]) * np.minimum(inflation, 2)[:, None, None]
        shares = np.repeat(weight / weight.sum() / middle.shape[1], middle.shape[1])
        residuals = residuals.reshape(len(shares), -1)
        rounding = shares @ (self.ends[1] - self.ends[0]).reshape(residuals.shape) ** 2
        covariance = _shrunk(residuals.T * shares @ residuals, count)
        # An interval's own width is not noise, but a value that never varies needs some.
        root = np.linalg.cholesky(
            covariance + np.diag(rounding / 400 + 1e-9 * covariance.diagonal())
        )
        whitener = solve_triangular(root, np.eye(len(root)), lower=True)
        return LocalRegression(examples.blocks, examples.resolution, self.power, mean, whitener)

    @cached_property
    def scores(self) -> Floats:
        """Each run's mean log probability, when held out."""
        examples, found = self.examples, np.empty(len(self.examples.run))
        for fold in range(_SCORED_FOLDS):
            held = examples.fold == fold
            inputs, values = examples.inputs[held, None], examples.values[held]
            found[held] = self.fit(fold).log_probability(inputs, values)[:, 0]
        scored = examples.fold < _SCORED_FOLDS
        run = np.unique(examples.run[scored], return_inverse=True)[1]
        return np.bincount(run, found[scored]) / np.bincount(run)

    def or_else(self, other: Neighbourhood) -> Neighbourhood:
        """This one, unless the other clearly predicts the runs near the posterior better."""
        examples = self.examples
        scored = examples.fold < _SCORED_FOLDS
        first = np.unique(examples.run[scored], return_index=True)[1]
        weight, gains = examples.nearness(TESTED_SHARE)[scored][first], other.scores - self.scores
        # A few wild runs at the edge must not decide.
        ends = np.quantile(gains, [0.02, 0.98], weights=weight, method="inverted_cdf")
        gains = weight * gains.clip(*ends)
        return other if gains.sum() > _CLEARLY * np.sqrt(len(gains)) * gains.std() else self


def _shrunk(covariance: Floats, count: float) -> Floats:
    """Correlations shrink towards zero by the share of their square that is sampling noise."""
    sd = np.sqrt(covariance.diagonal()) + 1e-300
    correlations = (covariance / sd / sd[:, None])[np.triu_indices(len(sd), 1)]
    noise = ((1 - correlations**2) ** 2).sum() / count
    share = min(noise / max(float(correlations @ correlations), 1e-300), 1)
    return (1 - share) * covariance + share * np.diag(sd**2)


def best_neighbourhood(examples: Examples) -> Neighbourhood:
    """The mildest power, the widest reach and the outputs' own axes, unless clearly beaten."""
    powers = (Neighbourhood(examples, power, _SHARES[1]) for power in POWERS.values())
    best = reduce(Neighbourhood.or_else, powers)
    reaches = (best if share == best.share else replace(best, share=share) for share in _SHARES)
    best = reduce(Neighbourhood.or_else, reaches)
    return best.or_else(replace(best, is_rotated=True))
