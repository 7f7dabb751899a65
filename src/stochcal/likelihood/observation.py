"""The likelihood of the observations, given what a method says about χ(θ)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stochcal.arrays import Floats
from stochcal.likelihood.covariance import Covariance, coefficients, factorise, integrate_out
from stochcal.likelihood.discrepancy import Field
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import StateNuisances, Values, state_nuisances
from stochcal.likelihood.terms import Term, White
from stochcal.study.model import Study


@dataclass(frozen=True)
class StateModel:
    """One observed state: y = κ χ + δ + ε."""

    nuisances: StateNuisances
    field: Field
    sd: Floats

    def error_sd(self, values: Values) -> Floats:
        return self.nuisances.error.of(values) if self.nuisances.error else self.sd[:, None]

    def delta_terms(self, values: Values, batch: int, field: Field | None = None) -> list[Term]:
        """δ less its mean, at the observations or at the points of another field."""
        if self.nuisances.delta is None:
            return []
        lengths = [np.broadcast_to(length.of(values), batch) for length in self.nuisances.lengths]
        sd = self.nuisances.delta.of(values)
        return (field or self.field).terms(sd, np.reshape(lengths, (-1, batch)))


@dataclass(frozen=True)
class _Block:
    rows: slice
    kappa: Floats
    covariance: Covariance


class ObservationModel:
    def __init__(self, study: Study, layout: Layout) -> None:
        """`layout.points` are the observations, with `value` and `sd`."""
        self.layout = layout
        self.values, sd = layout.points[["value", "sd"]].to_numpy(float).T.copy()
        self.states: dict[str, StateModel] = {}
        for state, geometry in layout.states.items():
            own = geometry.rows
            nuisances = state_nuisances(study, state, geometry, self.values[own], sd[own])
            correlation, groups = nuisances.discrepancy.correlation, np.unique(geometry.group)
            field = Field(geometry, correlation, len(geometry.group), groups)
            self.states[state] = StateModel(nuisances, field, sd[own])
        self.priors = {
            name: prior
            for state in self.states.values()
            for name, prior in state.nuisances.priors.items()
        }

    @property
    def points(self) -> pd.DataFrame:
        return self.layout.points

    def residual(self, simulated: Floats, values: Values) -> Floats:
        """y − κ χ − the mean of δ."""
        residual = np.empty_like(simulated)
        for name, state in self.states.items():
            rows, nuisances = self.layout.states[name].rows, state.nuisances
            centred = self.values[rows, None] - nuisances.discrepancy.mean
            np.subtract(centred, nuisances.kappa.of(values) * simulated[rows], out=residual[rows])
        return residual

    def log_likelihood(self, moments: Moments, values: Values) -> Floats:
        with np.errstate(all="ignore"):
            residual = self.residual(moments.mean, values)
            gram, log_det = _gram(self._blocks(moments, values), moments, residual)
            rest, rise = integrate_out(gram, _shared_sd(moments))
            total = rest[:, 0, 0] + log_det + rise + len(residual) * np.log(2 * np.pi)
        return np.where(np.isfinite(total), -total / 2, -np.inf)

    def solve(self, moments: Moments, values: Values, vector: Floats) -> Floats:
        """Σ⁻¹ vector, for the whole covariance Σ of the observations."""
        blocks = list(self._blocks(moments, values))
        weights = coefficients(_gram(iter(blocks), moments, vector)[0], _shared_sd(moments))
        on_loadings, on_factors = np.split(weights, [len(moments.sd)])
        shared = moments.loadings @ on_loadings + (moments.factors * on_factors[:, None]).sum(
            axis=0
        )
        return np.vstack(
            [
                block.covariance.solve(vector[block.rows] - block.kappa * shared[block.rows])
                for block in blocks
            ]
        )

    def _blocks(self, moments: Moments, values: Values) -> Iterator[_Block]:
        batch = moments.mean.shape[1]
        for name, state in self.states.items():
            kappa = state.nuisances.kappa.of(values)
            simulator = (*moments.doubt.get(name, ()), *moments.noise.get(name, ()))
            terms = [
                White(state.error_sd(values)),
                *(term.scaled(kappa) for term in simulator),
                *state.delta_terms(values, batch),
            ]
            covariance = factorise(terms, (len(state.sd), batch))
            yield _Block(self.layout.states[name].rows, kappa, covariance)


def _shared_sd(moments: Moments) -> Floats:
    return np.vstack([moments.sd, np.ones((len(moments.factors), moments.mean.shape[1]))])


def _gram(blocks: Iterator[_Block], moments: Moments, last: Floats) -> tuple[Floats, Floats]:
    """Over all states: of the columns that they share, times κ, and one more."""
    total, log_det = np.zeros(1), np.zeros(1)
    for block in blocks:
        varying = np.concatenate([moments.factors[:, block.rows], last[None, block.rows]])
        gram, own_log_det = block.covariance.gram(moments.loadings[block.rows], varying)
        if (block.kappa != 1).any():
            gram[:, :-1] *= block.kappa[:, None, None]
            gram[:, :, :-1] *= block.kappa[:, None, None]
        total, log_det = total + gram, log_det + own_log_det
    return total, log_det
