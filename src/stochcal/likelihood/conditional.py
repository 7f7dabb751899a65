"""Draws given the data: each is a draw from the prior, corrected by its residual (Matheron)."""

from dataclasses import dataclass, replace

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.families import Continuous
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import FieldDraws
from stochcal.likelihood.terms import Term
from stochcal.likelihood.total import Linear
from stochcal.likelihood.units import Units


@dataclass(frozen=True)
class Conditional:
    model: ObservationModel
    layout: Layout
    observed: Integers
    """Where the observations are among the layout's points."""
    rng: np.random.Generator

    def draw(self, seen: Linear, moments: Moments, values: Values, units: Units) -> FieldDraws:
        """`moments` are χ's at all the points."""
        observed, (count, batch) = self.observed, moments.mean.shape
        delta_terms, moments = self._delta_terms(values, batch), moments.tossed(self.rng)
        emulator_part, noise_part = moments.split()
        emulator_error, noise = self.departure(emulator_part), self.departure(noise_part)
        delta = self._sum(delta_terms, batch)
        errors = seen.error_sd * self.rng.standard_normal((len(observed), batch))
        gap = seen.residual - seen.slope * (emulator_error + noise)[observed] - delta[observed]
        solved = np.zeros((count, batch))
        solved[observed] = seen.solve(gap - errors)

        delta += self._sum(delta_terms, batch, solved)
        solved[observed] *= seen.slope
        emulator_error += self.departure(emulator_part, solved)
        noise += self.departure(noise_part, solved)
        simulator = moments.mean + emulator_error
        realization, outside = units.split_at_domain(simulator + noise)
        if np.isinf(moments.possible_noise):  # Then the data cannot correct the emulator's mean.
            simulator = moments.mean + self.departure(emulator_part)
        mean = units.moments(simulator, moments.noise_variance(self.layout))[0]
        return self.measured(mean, realization, delta, outside, values)

    def prior_delta(self, values: Values, batch: int) -> Floats:
        """Less its mean."""
        return self._sum(self._delta_terms(values, batch), batch)

    def measured(
        self, mean: Floats, realization: Floats, delta: Floats, outside: Floats, values: Values
    ) -> FieldDraws:
        """With the field and the errors that follow from χ, and from δ less its mean."""
        shape = realization.shape
        error_sd, relative_sd = np.zeros((2, *shape))
        standard, count = self.rng.standard_normal(shape), np.full(shape, np.nan)
        found = FieldDraws(
            mean,
            realization,
            delta,
            realization.copy(),
            outside,
            error_sd,
            standard,
            relative_sd,
            count,
        )
        for name, state in self.model.states.items():
            rows, own = self.layout.states[name].rows, state.nuisances
            delta[rows] += own.discrepancy.mean
            linked = state.link(realization[rows], own.kappa.of(values))[0] + delta[rows]
            found.field[rows] = state.unlink(linked)
            sd, trials = (
                self._carried(name, x) for x in (state.error_sd(values), state.trials[:, None])
            )
            family = state.family(values, linked.shape, sd, trials.round())
            if not isinstance(family, Continuous):
                count[rows] = family.draw(linked, self.rng)
                continue
            error_sd[rows] = sd * (not own.is_exact)
            relative_sd[rows] = own.relative.of(values) * np.abs(linked) if own.relative else 0
            standard[rows] = family.standard(self.rng) if own.df else standard[rows]
        return found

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

    def _delta_terms(self, values: Values, batch: int) -> dict[str, list[Term]]:
        return {
            name: state.delta_terms(
                values, batch, replace(state.field, geometry=self.layout.states[name])
            )
            for name, state in self.model.states.items()
        }

    def _own_observed(self, rows: slice) -> Integers:
        return (
            self.observed[(self.observed >= rows.start) & (self.observed < rows.stop)] - rows.start
        )

    def _carried(self, state: str, sd: Floats) -> Floats:
        """A given sd or number of trials, from the observations to the points between them."""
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
