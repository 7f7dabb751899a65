"""From each state's transformed scale back to the user's units, at some points."""

from dataclasses import dataclass

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.data.transforms import TRANSFORMS, transform_values
from stochcal.likelihood.layout import Layout
from stochcal.study.model import Study


@dataclass(frozen=True)
class Units:
    study: Study
    layout: Layout
    knots: Floats
    """Points × 1, as `Transform.continued` takes them."""

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of a normal variable once its state's transform is undone."""
        mean, variance = mean.copy(), variance.copy()
        for name, geometry in self.layout.states.items():
            rows, transform = geometry.rows, TRANSFORMS[self.study.transform_of(name)]
            mean[rows], variance[rows] = transform.continued_moments(
                mean[rows], variance[rows], self.knots[rows]
            )
        return mean, variance

    def linearised_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The same for runs that were carried along the transform's tangent at their mean."""
        mean, variance = mean.copy(), variance.copy()
        for name, geometry in self.layout.states.items():
            rows, transform = geometry.rows, TRANSFORMS[self.study.transform_of(name)]
            if transform.power < 1:
                mean[rows] = transform.continued_back(mean[rows], self.knots[rows])
                touching = np.maximum(mean[rows], transform.lowest + self.knots[rows])
                with np.errstate(divide="ignore"):
                    variance[rows] /= transform.slope(touching) ** 2
        return mean, variance

    def transformed_mean(self, mean: Floats, variance: Floats) -> Floats:
        """The transform of the mean, in the user's units, of a normal variable."""
        states = self.layout.points["state"]
        with np.errstate(over="ignore", invalid="ignore"):
            own = self.moments(mean, variance)[0]
            return transform_values(self.study, states, own.T, self.knots[:, 0]).T

    def split_at_domain(self, realization: Floats) -> tuple[Floats, Floats]:
        """χ on the transformed scale; and χ in the user's units outside the domain, else NaN.

        κ, δ and ε act on the transformed scale, so they leave alone what lies outside the domain.
        """
        beyond = np.full(realization.shape, np.nan)
        for name, geometry in self.layout.states.items():
            transform = TRANSFORMS[self.study.transform_of(name)]
            rows = geometry.rows.start + np.flatnonzero(self.knots[geometry.rows])
            x = transform.continued_back(realization[rows], self.knots[rows])
            beyond[rows] = np.where(outside := transform.excludes(x), x, np.nan)
            realization[rows] = np.where(outside, 0, transform.continued(x))
        return realization, beyond
