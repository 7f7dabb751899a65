"""Draws given the data: each is a draw from the prior, corrected by its residual (Matheron)."""

from dataclasses import dataclass, replace

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import FieldDraws
from stochcal.likelihood.terms import Term
from stochcal.likelihood.units import Units


@dataclass(frozen=True)
class Conditional:
    model: ObservationModel
    layout: Layout
    observed: Integers
    """Where the observations are among the layout's points."""
    rng: np.random.Generator

    def draw(self, seen: Moments, moments: Moments, values: Values, units: Units) -> FieldDraws:
        """`seen` are χ's moments at the observations, and `moments` at all the points."""
        model, observed, (count, batch) = self.model, self.observed, moments.mean.shape
        kappa, offset, error_sd = (
            np.ones((count, batch)),
            np.zeros((count, 1)),
            np.zeros((count, batch)),
        )
        delta_terms = {}
        for name, state in model.states.items():
            geometry = self.layout.states[name]
            kappa[geometry.rows] = state.nuisances.kappa.of(values)
            offset[geometry.rows] = state.nuisances.discrepancy.mean
            error_sd[geometry.rows] = self._error_sd(name, state.error_sd(values))
            delta_terms[name] = state.delta_terms(
                values, batch, replace(state.field, geometry=geometry)
            )

        normal = self.rng.standard_normal
        moments = moments.tossed(self.rng)
        emulator_part, noise_part = moments.split()
        emulator_error, noise = self.departure(emulator_part), self.departure(noise_part)
        delta = self._sum(delta_terms, batch)
        errors = error_sd[observed] * normal((len(observed), batch))
        gap = (
            model.residual((moments.mean + emulator_error + noise)[observed], values)
            - delta[observed]
            - errors
        )

        solved = np.zeros((count, batch))
        solved[observed] = model.solve(seen, values, gap)
        delta += offset + self._sum(delta_terms, batch, solved)
        solved *= kappa
        emulator_error += self.departure(emulator_part, solved)
        noise += self.departure(noise_part, solved)

        simulator = moments.mean + emulator_error
        realization, outside = units.split_at_domain(simulator + noise)
        if np.isinf(moments.possible_noise):  # Then the data cannot correct the emulator's mean.
            simulator = moments.mean + self.departure(emulator_part)
        mean = units.moments(simulator, moments.noise_variance(self.layout))[0]
        field = kappa * realization + delta
        for name, state in model.states.items():
            error_sd[self.layout.states[name].rows] *= not state.nuisances.is_exact
        return FieldDraws(mean, delta, field, outside, error_sd, normal(field.shape))

    def departure(self, moments: Moments, solved: Floats | None = None) -> Floats:
        """A draw of χ less its mean, or its covariance times `solved`."""
        factors, sd, batch = moments.factors, moments.sd, moments.mean.shape[1]
        if solved is None:
            on_loadings = self.rng.standard_normal(sd.shape)
            on_factors = self.rng.standard_normal((len(factors), 1, batch))
        else:
            on_loadings = sd * (moments.loadings.T @ solved)
            on_factors = (factors * solved).sum(axis=1, keepdims=True)
        total = moments.loadings @ (sd * on_loadings) + (factors * on_factors).sum(axis=0)
        return (
            total
            + self._sum(moments.emulator_error, batch, solved)
            + self._sum(moments.noise, batch, solved)
        )

    def _own_observed(self, rows: slice) -> Integers:
        return (
            self.observed[(self.observed >= rows.start) & (self.observed < rows.stop)] - rows.start
        )

    def _error_sd(self, state: str, sd: Floats) -> Floats:
        """A given sd is carried from the observations to the points between them."""
        if sd.ndim == 1:
            return sd
        rows = self.layout.states[state].rows
        nearest, own = self.layout.nearest[rows], self._own_observed(rows)
        carried = np.interp(nearest, nearest[own], sd[:, 0])
        carried[own] = sd[:, 0]
        return carried[:, None]

    def _sum(
        self, terms: dict[str, list[Term]], batch: int, solved: Floats | None = None
    ) -> Floats:
        """A draw of the terms' sum, or its covariance times `solved`."""
        total = np.zeros((len(self.layout.points), batch))
        for state, own_terms in terms.items():
            rows = self.layout.states[state].rows
            observed = self._own_observed(rows)
            for term in own_terms:
                if solved is None:
                    total[rows] += term.draw(total[rows].shape, observed, self.rng)
                elif len(observed):
                    total[rows] += term.multiply(solved[rows], observed)
        return total
