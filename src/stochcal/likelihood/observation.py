"""How the observations follow from χ, and their likelihood where the errors are Gaussian."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from stochcal.core.arrays import Floats, Integers
from stochcal.data.grid import locate
from stochcal.data.tables.names import CENSORED, EXPERIMENT, TRIALS
from stochcal.data.transforms import TRANSFORMS
from stochcal.likelihood.cycle import Cycle
from stochcal.likelihood.discrepancy import DiscrepancyField
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import DATA, Values, state_nuisances
from stochcal.likelihood.state import StateModel
from stochcal.likelihood.terms import Term, White
from stochcal.likelihood.total import Linear, TotalCovariance
from stochcal.study.model import Study


class ObservationModel:
    def __init__(self, study: Study, layout: Layout, whole: ObservationModel | None = None) -> None:
        """`layout.points` are the observations. As part of a `whole`, they have its priors."""
        self.study, self.layout = study, layout
        self._parts: tuple[pd.DataFrame, dict] | None = None
        self.values, sd = layout.points[["value", "sd"]].to_numpy(float).T.copy()
        extras = layout.points.reindex(columns=[CENSORED, TRIALS]).fillna({CENSORED: 0, TRIALS: 1})
        sides, trials = extras.to_numpy(float).T
        self.states: dict[str, StateModel] = {}
        for state, geometry in layout.states.items():
            own, transform = geometry.rows, TRANSFORMS[study.transform_of(state)]
            if whole:
                nuisances, cycle = whole.states[state].nuisances, whole.states[state].field.cycle
            else:
                nuisances = state_nuisances(
                    study, state, geometry, self.values[own], sd[own], trials[own]
                )
                spec, cycle = nuisances.discrepancy, None
                if spec.period:
                    cycle = Cycle.of(spec.period, spec.seasonal, geometry, self.values[own])
            correlation, groups = nuisances.discrepancy.correlation, np.unique(geometry.group)
            field = DiscrepancyField(geometry, correlation, len(geometry.group), groups, cycle)
            self.states[state] = StateModel(
                nuisances, field, transform, sd[own], sides[own], trials[own]
            )
        self.priors = {
            name: prior
            for state in (whole or self).states.values()
            for name, prior in state.nuisances.priors.items()
        }

    @property
    def points(self) -> pd.DataFrame:
        return self.layout.points

    @property
    def is_gaussian(self) -> bool:
        return all(state.is_gaussian for state in self.states.values())

    @property
    def is_censored(self) -> bool:
        return any(state.sides.any() for state in self.states.values())

    def by_state(self) -> Iterator[tuple[str, StateModel, slice]]:
        return ((name, own, self.layout.states[name].rows) for name, own in self.states.items())

    def parts(self, grid: pd.DataFrame, label: str) -> dict[str, tuple[ObservationModel, Integers]]:
        """For each value of a label: its observations' model on this grid, and their rows here."""
        if self._parts is None or not self._parts[0].equals(grid):
            located, found = locate(grid, self.points.assign(value=self.values)), {}
            for name, rows in self.points.groupby(label).indices.items():
                layout = Layout.of(grid, located.take(rows))
                found[str(name)] = (
                    ObservationModel(self.study, layout, self),
                    rows[layout.points.index],
                )
            self._parts = grid, found
        return self._parts[1]

    @cached_property
    def schedule(self) -> Hashable:
        """Two parts of a whole with equal schedules can take each other's values as `DATA`."""
        points = self.points.drop(columns=["value", EXPERIMENT])
        return self if self.is_censored else hash_pandas_object(points, False).to_numpy().tobytes()

    def split(self, points: Floats) -> tuple[Floats, Values]:
        """From rows of θ followed by this model's parameters: θ, and those by name."""
        count = points.shape[1] - len(self.priors)
        return points[:, :count], dict(zip(self.priors, points.T[count:], strict=True))

    def data(self, values: Values) -> Floats:
        """Observations × batch, or × 1."""
        return values[DATA].T if DATA in values else self.values[:, None]

    def in_users_units(self, transformed: Floats) -> Floats:
        """Observations × batch. A binomial's shares become counts again."""
        each = (
            s.transform.back(transformed[rows]) * s.trials[:, None]
            for _, s, rows in self.by_state()
        )
        return np.vstack([*each])

    def residual(self, simulated: Floats, values: Values) -> Floats:
        """y − κ χ − the mean of δ."""
        residual, data = np.empty_like(simulated), self.data(values)
        for _, state, rows in self.by_state():
            centred, kappa = data[rows] - state.nuisances.discrepancy.mean, state.nuisances.kappa
            np.subtract(centred, kappa.of(values) * simulated[rows], out=residual[rows])
        return residual

    def draw(
        self,
        simulated: Floats,
        values: Values,
        rng: np.random.Generator,
        delta: Floats | None = None,
    ) -> Floats:
        """Synthetic observations of these χ, and of any `delta` less its mean. None is censored."""
        drawn = np.empty_like(simulated)
        for _, state, rows in self.by_state():
            own = state.link(simulated[rows], state.nuisances.kappa.of(values))[0]
            own += state.nuisances.discrepancy.mean
            has_error = not state.nuisances.is_exact
            error: list[Term] = [White(state.error_sd(values))] * (has_error and state.is_gaussian)
            own += 0 if delta is None else delta[rows]
            for term in error + (state.delta_terms(values, own.shape[1]) if delta is None else []):
                own += term.draw(own.shape, np.arange(len(own)), rng)
            if has_error and not state.is_gaussian:
                own = state.as_transformed(state.family(values, own.shape).draw(own, rng))
            drawn[rows] = own
        return drawn

    def uncensor(self) -> None:
        """For synthetic data."""
        self.states = {name: replace(own, sides=0 * own.sides) for name, own in self.states.items()}

    def log_likelihood(self, moments: Moments, values: Values) -> Floats:
        """log N(y; κ μ + E δ, Σ) for each θ."""
        with np.errstate(all="ignore"):
            kappa = self._kappa(values)
            total = self._covariance(moments, values).deviance(
                self.residual(moments.mean, values) / kappa
            )
            for state in self.states.values():
                total += len(state.sd) * np.log(2 * np.pi * state.nuisances.kappa.of(values) ** 2)
        return np.where(np.isfinite(total), -total / 2, -np.inf)

    def linear(self, moments: Moments, values: Values) -> Linear:
        residual, kappa = self.residual(moments.mean, values), self._kappa(values)
        error_sd = np.empty_like(residual)
        for _, state, rows in self.by_state():
            error_sd[rows] = state.error_sd(values)
        return Linear(residual, kappa, error_sd, self._covariance(moments, values), kappa)

    def _kappa(self, values: Values) -> Floats:
        """Each observation's κ: points × batch, or × 1 where no κ is estimated."""
        each = np.broadcast_arrays(*(s.nuisances.kappa.of(values) for s in self.states.values()))
        return np.repeat(each, [len(state.sd) for state in self.states.values()], axis=0)

    def _covariance(self, moments: Moments, values: Values) -> TotalCovariance:
        """Of y / κ, in which χ's loadings are the same for the whole batch."""
        terms = {name: self._terms(name, moments, values) for name in self.states}
        return TotalCovariance(self.layout, terms, moments)

    def _terms(self, name: str, moments: Moments, values: Values) -> list[Term]:
        state, inverse = self.states[name], 1 / self.states[name].nuisances.kappa.of(values)
        own = White(state.error_sd(values)), *state.delta_terms(values, moments.mean.shape[1])
        return [*(term.scaled(inverse) for term in own), *moments.terms_of(name)]
