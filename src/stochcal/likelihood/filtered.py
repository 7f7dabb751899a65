"""The likelihood when χ(θ) is a mixture of Gaussians, and the errors are not Gaussian."""

from dataclasses import dataclass

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.likelihood.filtering import Filter
from stochcal.likelihood.gaussian import GaussianLikelihood
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.total import Linear

_STEP = 1e-4


@dataclass(frozen=True)
class FilteredLikelihood(GaussianLikelihood):
    @np.errstate(all="ignore")
    def _log_likelihood(self, moments: Moments, values: Values) -> Floats:
        return Filter(self.model, moments, values).log_likelihood()

    @np.errstate(all="ignore")
    def _linear(self, moments: Moments, values: Values) -> Linear:
        return Filter(self.model, moments, values).linear()

    @np.errstate(all="ignore")
    def _left_out(self, moments: Moments, values: Values) -> Floats:
        linear = (own := Filter(self.model, moments, values)).linear()
        residual, variance = linear.left_out()
        # Where a stand-in is far fainter than the field, rounding would swamp the difference.
        variance = np.clip(variance - linear.error_sd**2, 0, self._variances(own, values).sum(0))
        return own.tilted(own.mean + linear.residual - residual, variance)

    def _variances(self, own: Filter, values: Values) -> Floats:
        """Of the noise, the emulator and δ, on the link's scale."""
        layout, moments = self.model.layout, own.moments
        noise, emulator = moments.noise_variance(layout), moments.emulator_variance(layout)
        delta = self._delta(values, np.zeros_like(noise))[1]
        return np.array([own.slope**2 * noise, own.slope**2 * emulator, delta])

    @np.errstate(all="ignore")
    def _residuals(self, moments: Moments, values: Values) -> Floats:
        """Randomised quantile residuals, each times the sd that a Gaussian one would have."""
        linear = (own := Filter(self.model, moments, values)).linear()
        solved, variances = linear.solve(linear.residual), self._variances(own, values)
        field = own.mean + linear.residual - linear.error_sd**2 * solved
        without_delta = field - self._delta(values, solved)[0]
        level, delta, unit, error_sd = np.empty((4, *field.shape))
        for _, state, rows in self.model.by_state():
            level[rows] = state.unlink(field[rows])
            delta[rows] = level[rows] - state.unlink(without_delta[rows])
            unit[rows] = (state.unlink(field[rows] + _STEP) - level[rows]) / _STEP
            error_sd[rows] = state.typical_sd(level[rows], values)
        variance = error_sd**2 + unit**2 * variances.sum(axis=0)
        residual = own.normal_scores(own.mean, variances.sum(axis=0)) * np.sqrt(variance)
        misfit = own.normal_scores(own.steps.mean, own.steps.variance) ** 2
        error = own.normal_scores(field, 0 * field) * error_sd
        return np.array(
            [residual, variance, misfit, error, error_sd**2, unit**2 * variances[0], delta]
        )
