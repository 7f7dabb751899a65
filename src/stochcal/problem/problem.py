"""A study with its observations read and its priors complete."""

import difflib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.core.library import resolve
from stochcal.core.limits import FEWEST_SETTINGS
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.holdout import is_held_out
from stochcal.data.linearisation import is_linearised, linearised_values
from stochcal.data.screening import Screening
from stochcal.data.tables import read_ensemble, read_observations
from stochcal.data.transforms import transform_observations, transform_values
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.observation import ObservationModel
from stochcal.parameters.space import Space
from stochcal.problem.hooks import Hooks
from stochcal.problem.priors import over_defaults, over_ranges
from stochcal.problem.truth import read_truth
from stochcal.study.design import Budget
from stochcal.study.model import Study
from stochcal.study.observation import EVERY_STATE
from stochcal.study.simulators import EnsembleSimulator

# Outputs of runs that blew up are cut off here, so that their fourth powers stay finite.
_VAST = 1e60


@dataclass(frozen=True)
class Problem:
    study: Study

    @cached_property
    def observations(self) -> pd.DataFrame:
        """Those that are neither missing nor held out, in the user's units."""
        return self._rows(held_out=False)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The observations from the study's `holdout` on."""
        return self._rows(held_out=True)

    @cached_property
    def hooks(self) -> Hooks:
        study = self.study
        if study.hooks:
            if not isinstance(hooks := study.hooks.load()(study), Hooks):
                raise StudyError(f"hooks: {study.hooks.name} must be a subclass of stochcal.Hooks")
            return hooks
        name = getattr(study.simulator, "builtin", None)
        return (resolve(f"builtin.{name}.hooks:SimulatorHooks") if name else Hooks)(study)

    def _rows(self, held_out: bool) -> pd.DataFrame:
        if (own := self.hooks.observations(held_out)) is not None:
            return own
        table = self.study.observations
        rows = read_observations(table, self.study.coordinates or ()).dropna(subset="value")
        if rows.empty:
            raise StudyError(f"{table.name} has no value that is not missing")
        chosen = is_held_out(rows, self.study.holdout, table.name) == held_out
        return rows[chosen].reset_index(drop=True)

    @cached_property
    def truth(self) -> dict[str, float] | None:
        """The parameters behind synthetic observations, from the `.truth.json` file beside them."""
        return read_truth(self.study)

    @cached_property
    def given_ensemble(self) -> Ensemble | None:
        """The runs of an `ensemble` simulator."""
        study = self.study
        if not isinstance(study.simulator, EnsembleSimulator):
            return None
        tables, names = study.simulator.ensemble, list(study.parameters) or None
        return read_ensemble(
            tables.design,
            tables.outputs,
            self.observations,
            study.coordinates,
            names,
            study.traits.reads_scattered,
        )

    @cached_property
    def given_settings(self) -> pd.DataFrame | None:
        return self.given_ensemble.settings if self.given_ensemble else None

    @cached_property
    def space(self) -> Space:
        given, settings = self.study.parameters, self.given_settings
        if settings is None:
            priors = over_defaults(given, self.hooks.priors(self.observations))
        else:
            priors = over_ranges(given, settings)
        return Space(priors, self.study.constraint, self.hooks.allows)

    @property
    def budget(self) -> Budget:
        """Waves that are not planned ahead can also count the parameters that hooks supply."""
        planned = self.study.budget
        return (
            replace(planned, parameters=len(self.space.names)) if planned.is_open_ended else planned
        )

    def variant(self, **changes: Any) -> Problem:
        """The same data and priors, with other keys of the study changed."""
        return self.lend(replace(self, study=self.study.model_copy(update=changes)))

    def lend[P: Problem](self, other: P) -> P:
        """Give another problem this one's data and priors, so that it does not read them again."""
        for name in ("observations", "truth", "space"):
            vars(other)[name] = getattr(self, name)
        if "given_ensemble" in vars(self):
            vars(other)["given_ensemble"] = self.given_ensemble
        return other

    def observation_model(self, grid: pd.DataFrame) -> ObservationModel:
        """Raises a `StudyError` if the study or its observations do not suit this grid."""
        located = locate(grid, self.observations, self.study.observations.name)
        self._check_states(list(grid["state"].unique()))
        points = transform_observations(self.study, located.points)
        model = ObservationModel(self.study, Layout.of(grid, replace(located, points=points)))
        if shared := set(model.priors) & set(self.space.names):
            raise StudyError(
                f"the name {min(shared)!r} belongs to the observation model: rename it"
            )
        return model

    def method_for(self, ensemble: Ensemble) -> str:
        """The study's method, or the one that takes its place for scattered runs."""
        study = self.study
        if study.traits.is_scattered or not ensemble.is_scattered:
            return study.method
        if not study.traits.if_scattered:
            raise StudyError(f"`method: {study.method}` needs runs that share one grid")
        return study.traits.if_scattered

    def screen(self, ensemble: Ensemble) -> Screening:
        """The ensemble against the transforms' domains, with its parameters in order."""
        if list(ensemble.settings.columns) != self.space.names:
            ensemble = replace(ensemble, settings=ensemble.settings[self.space.names])
        return Screening(self.study, ensemble, self.observations)

    def prepare(self, ensemble: Ensemble) -> Ensemble:
        """The ensemble as emulators take it: the runs that the transform can take, transformed."""
        screening = self.screen(ensemble)
        ensemble = screening.possible
        if len(ensemble.settings) < FEWEST_SETTINGS:
            kind, failures = "a finished run", ensemble.failures
            cause = f"; the first failure: {failures[0].message}" if failures else ""
            if screening.impossible.any():
                kind = "a run that the transform can take where the observations need it"
                cause = f"; {screening.describe_first()}"
            raise StudyError(
                f"only {len(ensemble.settings)} settings have {kind}, and an emulator "
                f"needs {FEWEST_SETTINGS}{cause}"
            )
        if is_linearised(self.study, screening.ensemble):
            values = linearised_values(self.study, ensemble, screening.knots)
        else:
            states = ensemble.grid["state"]
            values = transform_values(self.study, states, ensemble.values, screening.knots)
        if values is not ensemble.values:
            ensemble = replace(ensemble, values=values)
        if ensemble.values.max() > _VAST or ensemble.values.min() < -_VAST:
            return replace(ensemble, values=np.clip(ensemble.values, -_VAST, _VAST))
        return ensemble

    def random(self, *purpose: int | str) -> np.random.Generator:
        """A stream of its own for each purpose, from the study's seed."""
        return np.random.default_rng([self.study.seed, *str(purpose).encode()])

    def _check_states(self, states: list[str]) -> None:
        for key in ("discrepancy", "error", "transform"):
            for state in getattr(self.study, key).keys() - {EVERY_STATE, *states}:
                close = difflib.get_close_matches(state, states, 1)
                hint = f"did you mean {close[0]!r}?" if close else f"its states are {states}"
                raise StudyError(f"{key}: the simulator has no state {state!r}; {hint}")
