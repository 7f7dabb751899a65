"""The additive discrepancy δ as terms: a product of one correlation per axis, within each label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement, islice

import numpy as np
from numpy.polynomial import legendre

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.cycle import Cycle, CycleAt
from stochcal.likelihood.kernels import kernel
from stochcal.likelihood.layout import Geometry
from stochcal.likelihood.terms import Dense, Features, Process, Term

MOST_DENSE = 150
_MOST_FEATURES = 36
_DEGREES = 8
_LOG_LENGTHS = np.linspace(-6, 4, 101)


@dataclass(frozen=True)
class DiscrepancyField:
    """δ at some of a state's points. Its form is chosen by the number of observations."""

    geometry: Geometry
    correlation: str
    observed: int
    groups: Integers
    """The combinations of labels that have observations."""
    cycle: Cycle | None = None

    @cached_property
    def cycle_here(self) -> CycleAt | None:
        return self.cycle.at(self.geometry) if self.cycle else None

    def terms(self, sd: Floats, lengths: Floats) -> list[Term]:
        """δ as a sum of terms, given its sd for each θ and its lengths, axes × batch."""
        shape, axes = kernel(self.correlation), len(lengths)
        has_exact_line = axes == 0 or (axes == 1 and self.correlation != "gaussian")
        if self.observed <= MOST_DENSE and not has_exact_line:
            return [
                Dense(sd, lambda batch, given: self._dense(lengths[:, batch], given), np.ones(1))
            ]
        if axes <= 1:
            return [
                Process(sd, self.geometry.along_axis, shape, lengths[0] if axes else np.ones(1))
            ]
        return self._smooth_and_rest(sd, lengths)

    def _dense(self, lengths: Floats, given: Integers) -> Floats:
        group = self.geometry.group
        matrix = (group[:, None] == group[given]).astype(float)
        for (values, index), length in zip(self._levels, lengths, strict=True):
            # Points share few levels of each axis, so correlations are found once per level.
            used, columns = np.unique(index[given], return_inverse=True)
            apart = np.abs(values[:, None] - values[used]) / length[:, None, None]
            matrix = (
                matrix * kernel(self.correlation).correlation(apart)[:, index[:, None], columns]
            )
        return matrix

    @cached_property
    def _levels(self) -> list[tuple[Floats, Integers]]:
        return [np.unique(column, return_inverse=True) for column in self.geometry.positions.T]

    def _smooth_and_rest(self, sd: Floats, lengths: Floats) -> list[Term]:
        """δ's projection on polynomials of low degree; the rest runs along the grid's series."""
        root = np.ones(1)
        for degrees, length, span in zip(
            self._degrees.T, lengths, self.geometry.spans, strict=True
        ):
            place = np.clip(np.log(length / span), _LOG_LENGTHS[0], _LOG_LENGTHS[-1])
            root = root * _projected_root(self.correlation)(place)[:, degrees[:, None], degrees]
        rest = sd * np.sqrt(np.maximum(1 - (root**2).sum(axis=(1, 2)), 0))
        # Labels with no observations have no features, so the process carries their whole variance.
        amplitude = np.where(np.isin(self.geometry.group, self.groups)[:, None], rest, sd)
        # What polynomials leave changes sign about as often as the highest of them does.
        length = np.minimum(lengths[-1], self.geometry.spans[-1] / (self._degrees[:, -1].max() + 1))
        return [
            Features(sd, self._polynomials, np.kron(np.eye(len(self.groups)), root)),
            Process(amplitude, self.geometry.along_axis, kernel("exponential"), length),
        ]

    @cached_property
    def _degrees(self) -> Integers:
        """Features × axes. Each feature's lower degrees are all there, as the roots require."""
        axes = len(self.geometry.axes)
        most = max(_MOST_FEATURES // len(self.groups), axes + 1)
        choices = (
            np.bincount(np.array(chosen, dtype=int), minlength=axes)
            for total in range(_DEGREES)
            for chosen in combinations_with_replacement(range(axes), total)
        )
        return np.array(list(islice(choices, most)))

    @cached_property
    def _polynomials(self) -> Floats:
        # Scattered runs predict beyond their grid, where polynomials would soar.
        values = _legendre(np.clip(2 * self.geometry.positions / self.geometry.spans - 1, -1, 1))
        functions = values[:, np.arange(values.shape[1]), self._degrees].prod(axis=2)
        return np.hstack([functions * (self.geometry.group == g)[:, None] for g in self.groups])


def _legendre(places: Floats) -> Floats:
    """Polynomials of unit mean square on [−1, 1], in a new last axis."""
    return legendre.legvander(places, _DEGREES - 1) * np.sqrt(2 * np.arange(_DEGREES) + 1)


@cache
def _projected_root(correlation: str) -> Callable[[Floats], Floats]:
    """From log(length / span) to the Cholesky factor of the Legendre coefficients' covariance."""
    from scipy.interpolate import make_interp_spline

    nodes, weights = legendre.leggauss(128)
    projection = _legendre(nodes) * weights[:, None] / 2
    apart = np.abs(nodes[:, None] - nodes) / 2 / np.exp(_LOG_LENGTHS)[:, None, None]
    covariance = projection.T @ kernel(correlation).correlation(apart) @ projection
    roots = np.linalg.cholesky(covariance + 1e-12 * np.eye(_DEGREES))
    return make_interp_spline(_LOG_LENGTHS, roots, k=1)
