"""A study with its observations read and its priors complete."""

import difflib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.library import resolve
from stochcal.core.limits import FEWEST_SETTINGS
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.holdout import is_held_out
from stochcal.data.linearisation import is_linearised, linearised_values
from stochcal.data.screening import Screening
from stochcal.data.tables import find_column, read_ensemble
from stochcal.data.tables.names import EXPERIMENT, OF_EXPERIMENT
from stochcal.data.transforms import transform_observations, transform_values
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.observation import ObservationModel
from stochcal.parameters.arguments import Arguments
from stochcal.parameters.earlier import EarlierDraws, read_earlier
from stochcal.parameters.space import Space
from stochcal.problem.experiments import Experiments, Spaces, of_one_run, read_inputs, spaces
from stochcal.problem.hooks import Hooks
from stochcal.problem.observed import check_experiments, read_observed
from stochcal.problem.priors import over_defaults, over_ranges
from stochcal.problem.settings import as_columns
from stochcal.problem.truth import read_truth
from stochcal.study.design import Budget
from stochcal.study.model import Study
from stochcal.study.observation import EVERY_STATE
from stochcal.study.parameters import Earlier
from stochcal.study.simulators import EnsembleSimulator, EnsembleTables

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
        rows = self._numbered
        chosen = is_held_out(rows, self.study.holdout, self.study.observations.name) == held_out
        return rows[chosen].reset_index(drop=True)

    @cached_property
    def _numbered(self) -> pd.DataFrame:
        return read_observed(self.study)

    @cached_property
    def inputs(self) -> pd.DataFrame | None:
        """The known inputs, if any, of each experiment that has observations."""
        if not self.study.has_experiments:
            return None
        names = self.observations[EXPERIMENT].unique()
        if not self.study.experiments:
            return pd.DataFrame(index=pd.Index(names))
        inputs = read_inputs(self.study)
        check_experiments(self._numbered, inputs.index, self.study)
        return inputs[inputs.index.isin(names)]

    @cached_property
    def earlier(self) -> dict[str, EarlierDraws]:
        """For each parameter whose prior is an earlier posterior."""
        priors = self.study.parameters.items()
        return {n: read_earlier(p.file, p.name or n) for n, p in priors if isinstance(p, Earlier)}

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
        return self.read_runs(study.simulator.ensemble, self._named, study.traits.reads_scattered)

    @property
    def _named(self) -> Arguments:
        return Arguments.of(of_one_run(self.study.parameters, self.inputs))

    def read_runs(
        self, tables: EnsembleTables, arguments: Arguments, scattered: bool | None = False
    ) -> Ensemble:
        """Runs made elsewhere, with their settings as columns of θ."""

        def columns(rows: pd.DataFrame) -> pd.DataFrame:
            label = self.study.has_experiments and find_column(EXPERIMENT, rows)
            return as_columns(rows.drop(columns=label or []), arguments, tables.design.name)

        observations, names = _of_one_run(self.observations, self.study), arguments.columns or None
        coordinates = self.study.coordinates
        return read_ensemble(
            tables.design, tables.outputs, observations, coordinates, names, scattered, columns
        )

    @cached_property
    def given_settings(self) -> pd.DataFrame | None:
        return self.given_ensemble.settings if self.given_ensemble else None

    @cached_property
    def spaces(self) -> Spaces:
        given, settings = self.study.parameters, self.given_settings
        if settings is None:
            priors = over_defaults(given, self.hooks.priors(self.observations))
        else:
            priors = over_ranges(given, settings, self._named.columns)
        return spaces(priors, self.inputs, self.earlier, self.study.constraint, self.hooks.allows)

    @property
    def space(self) -> Space:
        return self.spaces.study

    @property
    def experiments(self) -> Experiments | None:
        return self.spaces.experiments

    @cached_property
    def _per_run(self) -> Problem:
        one, run = Problem(self.study), self.spaces.run
        vars(one).update(
            observations=_of_one_run(self.observations, self.study),
            spaces=Spaces(run, run, None),
            inputs=self.inputs,
            truth=None,
        )
        if "given_ensemble" in vars(self):
            vars(one)["given_ensemble"] = self.given_ensemble
        return one

    @property
    def per_run(self) -> Problem:
        """As the simulator and its emulator see it: θ is one run's, and the data are all pooled."""
        return self._per_run if self.study.has_experiments and self.experiments else self

    def settings_at(self, theta: Floats) -> Floats:
        """The runs that these θ call for: one each, or all of one experiment's after another's."""
        return np.concatenate(self.experiments.settings(theta)) if self.experiments else theta

    @property
    def budget(self) -> Budget:
        """Waves that are not planned ahead can also count the parameters that hooks supply."""
        planned = self.study.budget
        if not planned.is_open_ended:
            return planned
        return replace(planned, parameters=len(self.spaces.run.names))

    def variant(self, **changes: Any) -> Problem:
        """The same data and priors, with other keys of the study changed."""
        return self.lend(replace(self, study=self.study.model_copy(update=changes)))

    def lend[P: Problem](self, other: P) -> P:
        """Give another problem this one's data and priors, so that it does not read them again."""
        for name in ("observations", "truth", "inputs", "spaces"):
            vars(other)[name] = getattr(self, name)
        if "given_ensemble" in vars(self):
            vars(other)["given_ensemble"] = self.given_ensemble
        return other

    def observation_model(self, grid: pd.DataFrame) -> ObservationModel:
        """Raises a `StudyError` if the study or its observations do not suit this grid."""
        if self.experiments and EXPERIMENT not in grid:
            grid = self.experiments.grid(grid)
        located = locate(grid, self.observations, self.study.observations.name)
        self._check_states(list(grid["state"].unique()))
        points = transform_observations(self.study, located.points)
        model = ObservationModel(self.study, Layout.of(grid, replace(located, points=points)))
        if shared := set(model.priors) & set(self.space.names):
            raise StudyError(
                f"the name {min(shared)!r} belongs to the observation model: rename it"
            )
        return model

    def observation_models(self, grid: pd.DataFrame) -> list[ObservationModel]:
        """Of what a single run is compared with: all the observations, or each experiment's."""
        if not self.study.has_experiments:
            return [self.observation_model(grid)]
        if (pooled := self._pooled.get(key := len(grid))) is None:
            pooled = self._pooled[key] = self.per_run.observation_model(grid)
        return [model for model, _ in pooled.parts(grid, OF_EXPERIMENT).values()]

    @cached_property
    def _pooled(self) -> dict[int, ObservationModel]:
        """By the grid's size, since a study's grid can only lose rows as runs are added."""
        return {}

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
        if list(ensemble.settings.columns) != (names := self.spaces.run.names):
            ensemble = replace(ensemble, settings=ensemble.settings[names])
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


def _of_one_run(observations: pd.DataFrame, study: Study) -> pd.DataFrame:
    """A run's table has no column for the experiment."""
    return observations.rename(columns={EXPERIMENT: OF_EXPERIMENT} if study.has_experiments else {})
