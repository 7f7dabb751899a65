"""The likelihood of the observations, given what a method says about χ(θ)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.likelihood.covariance import Covariance, coefficients, factorise, integrate_out
from stochcal.likelihood.cycle import Cycle
from stochcal.likelihood.discrepancy import DiscrepancyField
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import DATA, StateNuisances, Values, state_nuisances
from stochcal.likelihood.terms import Term, White
from stochcal.study.model import Study


@dataclass(frozen=True)
class StateModel:
    """One observed state: y = κ χ + δ + ε."""

    nuisances: StateNuisances
    field: DiscrepancyField
    sd: Floats

    def error_sd(self, values: Values) -> Floats:
        return self.nuisances.error.of(values) if self.nuisances.error else self.sd[:, None]

    def delta_terms(
        self, values: Values, batch: int, field: DiscrepancyField | None = None
    ) -> list[Term]:
        """δ less its mean, at the observations or at the points of another field."""
        if self.nuisances.delta is None:
            return []
        lengths = [length.of(values) * np.ones(batch) for length in self.nuisances.lengths]
        field, periodic = field or self.field, self.nuisances.periodic
        terms = field.terms(self.nuisances.delta.of(values), np.reshape(lengths, (-1, batch)))
        if not (periodic and (cycle := field.cycle_here)):
            return terms
        repeating = cycle.repeating(periodic.of(values), batch)
        return [*(term.scaled(cycle.size) for term in terms), repeating]


class ObservationModel:
    def __init__(self, study: Study, layout: Layout) -> None:
        """`layout.points` are the observations, with `value` and `sd`."""
        self.layout = layout
        self.values, sd = layout.points[["value", "sd"]].to_numpy(float).T.copy()
        self.states: dict[str, StateModel] = {}
        for state, geometry in layout.states.items():
            own = geometry.rows
            nuisances = state_nuisances(study, state, geometry, self.values[own], sd[own])
            spec, groups, cycle = nuisances.discrepancy, np.unique(geometry.group), None
            if spec.period:
                cycle = Cycle.of(spec.period, spec.seasonal, geometry, self.values[own])
            field = DiscrepancyField(geometry, spec.correlation, len(geometry.group), groups, cycle)
            self.states[state] = StateModel(nuisances, field, sd[own])
        self.priors = {
            name: prior
            for state in self.states.values()
            for name, prior in state.nuisances.priors.items()
        }

    @property
    def points(self) -> pd.DataFrame:
        return self.layout.points

    def split(self, points: Floats) -> tuple[Floats, Values]:
        """From rows of θ followed by this model's parameters: θ, and those by name."""
        count = points.shape[1] - len(self.priors)
        return points[:, :count], dict(zip(self.priors, points.T[count:], strict=True))

    def residual(self, simulated: Floats, values: Values) -> Floats:
        """y − κ χ − the mean of δ."""
        residual = np.empty_like(simulated)
        data = values[DATA].T if DATA in values else self.values[:, None]
        for name, state in self.states.items():
            rows, nuisances = self.layout.states[name].rows, state.nuisances
            centred = data[rows] - nuisances.discrepancy.mean
            np.subtract(centred, nuisances.kappa.of(values) * simulated[rows], out=residual[rows])
        return residual

    def draw(self, simulated: Floats, values: Values, rng: np.random.Generator) -> Floats:
        """Synthetic observations of these realizations of χ."""
        drawn = self.values[:, None] - self.residual(simulated, values)
        for name, state in self.states.items():
            own = drawn[self.layout.states[name].rows]
            error = [] if state.nuisances.is_exact else [White(state.error_sd(values))]
            for term in (*error, *state.delta_terms(values, own.shape[1])):
                own += term.draw(own.shape, np.arange(len(own)), rng)
        return drawn

    def log_likelihood(self, moments: Moments, values: Values) -> Floats:
        """log N(y; κ μ + E δ, Σ) for each θ, with Σ's low-rank terms by Woodbury's identity."""
        with np.errstate(all="ignore"):
            kappa = self._kappa(values)
            residual = self.residual(moments.mean, values) / kappa
            gram, log_det = _gram(self._blocks(moments, values), moments, residual)
            sd, count = _shared_sd(moments), len(moments.sd)
            certain = (
                _deviance(gram[:, count:, count:].copy(), sd[count:])
                if np.any(moments.credit < 1)
                else 0
            )
            total = _deviance(gram, sd)
            total += (1 - moments.credit) * np.maximum(certain - total, 0)
            total += log_det + np.log(2 * np.pi * kappa**2).sum(axis=0)
        return np.where(np.isfinite(total), -total / 2, -np.inf)

    def solve(self, moments: Moments, values: Values, vector: Floats) -> Floats:
        """Σ⁻¹ vector, for the whole covariance Σ of the observations."""
        kappa, blocks = self._kappa(values), list(self._blocks(moments, values))
        weights = coefficients(_gram(blocks, moments, vector / kappa)[0], _shared_sd(moments))
        on_loadings, on_factors = np.split(weights, [len(moments.sd)])
        rest = vector / kappa - moments.loadings @ on_loadings
        rest -= (moments.factors * on_factors[:, None]).sum(axis=0)
        return np.vstack([covariance.solve(rest[rows]) for rows, covariance in blocks]) / kappa

    def _kappa(self, values: Values) -> Floats:
        """Each observation's κ: points × batch, or × 1 where no κ is estimated."""
        each = np.broadcast_arrays(*(s.nuisances.kappa.of(values) for s in self.states.values()))
        return np.repeat(each, [len(state.sd) for state in self.states.values()], axis=0)

    def _blocks(self, moments: Moments, values: Values) -> Iterator[tuple[slice, Covariance]]:
        """The diagonal blocks of the covariance of y / κ, without χ's loadings and factors."""
        batch = moments.mean.shape[1]
        states = (
            (g.rows, self._terms(name, moments, values)) for name, g in self.layout.states.items()
        )
        for white, group in groupby(states, lambda own: all(isinstance(t, White) for t in own[1])):
            blocks = list(group)
            for rows, terms in _merged(blocks, batch) if white else blocks:
                yield rows, factorise(terms, (rows.stop - rows.start, batch))

    def _terms(self, name: str, moments: Moments, values: Values) -> list[Term]:
        state, inverse = self.states[name], 1 / self.states[name].nuisances.kappa.of(values)
        own = White(state.error_sd(values)), *state.delta_terms(values, moments.mean.shape[1])
        simulator = *moments.emulator_error.get(name, ()), *moments.noise.get(name, ())
        return [*(term.scaled(inverse) for term in own), *simulator]


def _merged(states: list[tuple[slice, list[Term]]], batch: int) -> list[tuple[slice, list[Term]]]:
    """Neighbouring states with white terms alone, as one block: each block has a cost."""
    if len(states) == 1:
        return states
    variance = np.empty((states[-1][0].stop, batch))
    for rows, terms in states:
        variance[rows] = sum(term.variance for term in terms)
    rows = slice(states[0][0].start, len(variance))
    return [(rows, [White(np.sqrt(variance[rows]))])]


def _deviance(gram: Floats, sd: Floats) -> Floats:
    rest, rise = integrate_out(gram, sd)
    return rest[:, 0, 0] + rise


def _shared_sd(moments: Moments) -> Floats:
    return np.vstack([moments.sd, np.ones((len(moments.factors), moments.mean.shape[1]))])


def _gram(
    blocks: Iterable[tuple[slice, Covariance]], moments: Moments, last: Floats
) -> tuple[Floats, Floats]:
    """Xᵀ D⁻¹ X and log det D, for X = [loadings, factors, last] and the blocks of D."""
    grams = (
        covariance.gram(
            moments.loadings[rows], np.concatenate([moments.factors[:, rows], last[None, rows]])
        )
        for rows, covariance in blocks
    )
    total, log_det = next(grams)
    for gram, own_log_det in grams:
        total += gram
        log_det = log_det + own_log_det
    return total, log_det
