"""The default emulator's moments at the points of a layout."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.likelihood.autoregression import autoregression, autoregression_between
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.terms import Term
from stochcal.surrogates.algebra import Outputs
from stochcal.surrogates.emulator.basis_error import BasisError, leverage

if TYPE_CHECKING:
    from stochcal.surrogates.emulator.default import Emulator, Expert


class Placed:
    """An expert interpolated to a layout's points, where it gives χ's moments.

    The variance of any weights after the `leading` ones joins the truncation's.
    """

    def __init__(
        self, emulator: Emulator, expert: Expert, layout: Layout, leading: int | None = None
    ) -> None:
        self.expert, self.noise, self.layout = expert, emulator.noise, layout
        basis, self.states = expert.basis, list(emulator.grid["state"].unique())
        self.vectors = layout.interpolation @ basis.vectors
        self.columns = np.column_stack(
            [self.vectors, layout.interpolation @ basis.centre, layout.interpolation @ basis.origin]
        )
        # Noise lives on the grid, so it is found at the outputs in use and then interpolated.
        self.on_grid = layout.interpolation.nnz == len(layout.nearest)
        self.outputs = layout.nearest if self.on_grid else np.unique(layout.interpolation.indices)
        self.to_points = layout.interpolation[:, self.outputs]
        self.truncation_sd = basis.truncation_sd[self.outputs, None]
        self.leading = leading or basis.vectors.shape[1]
        self.squares = (
            np.hstack([basis.vectors[self.outputs, self.leading :], self.truncation_sd]) ** 2
        )

    def moments(self, inputs: Floats) -> Moments:
        return self._given_weights(inputs, *self.expert.weights.predict(inputs))

    def _given_weights(self, inputs: Floats, scores: Floats, variances: Floats) -> Moments:
        expert, basis = self.expert, self.expert.basis
        stretch = basis.stretch_at(scores)
        shares = expert.noise_shares(scores, variances) if expert.most_noise else None
        variances, lost = np.maximum(variances - expert.in_truncation, 0), self.truncation_sd
        leading, minor = np.split(variances.T, [self.leading])
        if len(minor):
            lost = np.sqrt(self.squares @ (np.vstack([minor, np.ones(len(scores))]) * stretch**2))
        else:
            lost = lost * stretch
        return replace(
            self._realization(inputs, scores, stretch),
            loadings=self.vectors[:, : self.leading],
            sd=np.sqrt(leading) * stretch,
            emulator_error=self._terms(lost, basis.truncation_lag_one[:, None]),
            noise_shares=shares,
        )

    def _realization(self, inputs: Floats, scores: Floats, stretch: Floats) -> Moments:
        """The mean and the noise."""
        ones, outputs = np.ones(len(scores)), self.outputs
        mean = self.columns @ np.vstack([scores.T * stretch, ones * stretch, ones])
        moments = replace(Moments.exact(mean), possible_noise=self.expert.possible_noise)
        if not self.noise:
            return moments
        sd, correlation = self.noise.sd(inputs, outputs), self.noise.correlation
        factor_sizes, rest_sizes, lag_ones = correlation.at(inputs)
        shapes = np.ascontiguousarray(correlation.factors[outputs].T)[:, :, None]
        factors = np.multiply(shapes * factor_sizes[:, None], sd, order="C")
        if not self.on_grid:
            factors = np.reshape([self.to_points @ one for one in factors], (-1, *mean.shape))
        rest = correlation.rest[outputs, None] * rest_sizes[self.noise.state[outputs]]
        return replace(moments, factors=factors, noise=self._terms(rest * sd, lag_ones))

    def _terms(self, sd: Floats, lag_ones: Floats) -> dict[str, list[Term]]:
        terms: dict[str, list[Term]] = {}
        for state, geometry in self.layout.states.items():
            lag_one = lag_ones[self.states.index(state)]
            if self.on_grid and sd[geometry.rows, 0].any():
                terms[state] = [autoregression(sd[geometry.rows], geometry, lag_one)]
            elif not self.on_grid:
                row = geometry.along_grid.position
                upper, lower = sd[np.searchsorted(self.outputs, [row, row - (geometry.behind > 0)])]
                if upper[:, 0].any() or lower[:, 0].any():
                    terms[state] = autoregression_between(upper, lower, geometry, lag_one)
        return terms


class PlacedCertain(Placed):
    """The same, with no emulator variance."""

    def moments(self, inputs: Floats) -> Moments:
        scores = self.expert.weights.mean(inputs)
        return self._realization(inputs, scores, self.expert.basis.stretch_at(scores))


class PlacedMean(Placed):
    """The same, with the error that the noise leaves in the basis added to the emulator's."""

    def __init__(self, emulator: Emulator, expert: Expert, layout: Layout) -> None:
        super().__init__(emulator, expert, layout)
        assert emulator.noise
        basis, outputs = expert.basis, Outputs.of(emulator.grid)
        inputs = emulator.inputs[basis.kept]
        self.error = BasisError.of(basis, emulator.noise, outputs, inputs, emulator.replicates)
        self.loadings = np.hstack([self.vectors, layout.interpolation @ self.error.factors])

    def _given_weights(self, inputs: Floats, scores: Floats, variances: Floats) -> Moments:
        basis, error = self.expert.basis, self.error
        share = leverage(basis, scores)
        # The weights' variance holds the part along the basis, which must count once.
        moments = super()._given_weights(inputs, scores, variances - share[:, None] * error.along)
        size = np.sqrt(share) * basis.stretch_at(scores)
        terms = self._terms(error.rest[self.outputs, None] * size, error.lag_one[:, None])
        for state, own in moments.emulator_error.items():
            terms[state] = [*own, *terms.get(state, [])]
        sd = np.vstack([moments.sd, np.tile(size, (error.factors.shape[1], 1))])
        return replace(moments, loadings=self.loadings, sd=sd, emulator_error=terms)
