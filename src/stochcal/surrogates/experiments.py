"""One surrogate of a run, serving each experiment. Given θ and φ, experiments are independent."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.tables.names import EXPERIMENT
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.nuisance import DATA, Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import FieldDraws, Likelihood, Residuals
from stochcal.problem import Problem
from stochcal.problem.experiments import Experiments
from stochcal.study.model import Study
from stochcal.surrogates.protocol import CrossValidation, Surrogate


@stored("across_experiments", "of_one_run experiments")
class AcrossExperiments:
    of_one_run: Surrogate
    experiments: Experiments

    @cached_property
    def grid(self) -> pd.DataFrame:
        return self.experiments.grid(self.of_one_run.grid)

    @property
    def settings(self) -> pd.DataFrame:
        return self.of_one_run.settings

    @property
    def is_scattered(self) -> bool:
        return self.of_one_run.is_scattered

    def likelihood(self, study: Study, model: ObservationModel, cores: int = 1) -> Likelihood:
        parts = model.parts(self.of_one_run.grid, EXPERIMENT)
        models, rows = zip(*(parts[name] for name in self.experiments.names), strict=True)
        each = [self.of_one_run.likelihood(study, own, cores) for own in models]
        alike: dict[Hashable, dict[int, Floats]] = {}
        for index, own in enumerate(models):
            alike.setdefault(own.schedule, {})[index] = own.values
        return ProductLikelihood(self, each, rows, [*alike.values()])

    def layouts(self, layout: Layout) -> list[tuple[Layout, Integers]]:
        """Each experiment's points on a run's grid, and their rows in `layout`."""
        grid, points, found = self.of_one_run.grid, layout.points, []
        located = locate(grid, points, anywhere=self.is_scattered)
        for name in self.experiments.names:
            rows = np.flatnonzero(points[EXPERIMENT] == name)
            own = Layout.of(grid, located.take(rows))
            found.append((own, rows[own.points.index]))
        return found

    def summarise(self, study: Study, layout: Layout, theta: Floats) -> Floats:
        found = np.empty((3, len(layout.points), len(theta)))
        pairs = zip(self.layouts(layout), self.experiments.settings(theta), strict=True)
        for (own, rows), settings in pairs:
            found[:, rows] = self.of_one_run.summarise(study, own, settings)
        return found

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation | None:
        return self.of_one_run.cross_validate(problem.per_run, ensemble)


def of_one_run(surrogate: Surrogate) -> Surrogate:
    return surrogate.of_one_run if isinstance(surrogate, AcrossExperiments) else surrogate


def across(problem: Problem, surrogate: Surrogate) -> Surrogate:
    """A surrogate of one run, as the study's likelihood needs it."""
    return AcrossExperiments(surrogate, problem.experiments) if problem.experiments else surrogate


@dataclass(frozen=True)
class ProductLikelihood:
    surrogate: AcrossExperiments
    each: list[Likelihood]
    rows: tuple[Integers, ...]
    """Of each experiment's observations among them all."""
    alike: list[dict[int, Floats]]
    """The experiments of each schedule, with their values."""

    def _ask[T](self, question: Callable[[Likelihood, Floats], T], theta: Floats) -> list[T]:
        settings = self.surrogate.experiments.settings(theta)
        return [question(*pair) for pair in zip(self.each, settings, strict=True)]

    def _joined(self, parts: list) -> Floats:
        """From … × an experiment's observations × batch, for each."""
        return np.concatenate(parts, axis=-2)[..., np.argsort(np.concatenate(self.rows)), :]

    def by_experiment(self, theta: Floats, values: Values) -> Floats:
        """Log likelihoods: batch × experiments. A call is dear, so those alike share one."""
        settings = self.surrogate.experiments.settings(theta)
        found = np.empty(settings.shape[:2])
        for data in self.alike:
            members = [*data]
            own = {name: np.tile(column, len(members)) for name, column in values.items()}
            if len(members) > 1:
                own[DATA] = np.repeat([*data.values()], len(theta), axis=0)
            logs = self.each[members[0]].log_likelihood(np.concatenate(settings[members]), own)
            found[members] = logs.reshape(len(members), -1)
        return found.T

    def log_likelihood(self, theta: Floats, values: Values) -> Floats:
        return self.by_experiment(theta, values).sum(axis=1)

    def supports(self, theta: Floats) -> Flags:
        return np.all(self._ask(lambda own, at: own.supports(at), theta), axis=0)

    def without_emulator_variance(self) -> ProductLikelihood:
        return replace(self, each=[own.without_emulator_variance() for own in self.each])

    def residuals(self, theta: Floats, values: Values) -> Residuals:
        return Residuals(*self._joined(self._ask(lambda own, at: own.residuals(at, values), theta)))

    def left_out(self, theta: Floats, values: Values) -> Floats:
        return self._joined(self._ask(lambda own, at: own.left_out(at, values), theta))

    def fresh(self, theta: Floats, values: Values, rng: np.random.Generator) -> Floats:
        return self._joined(self._ask(lambda own, at: own.fresh(at, values, rng), theta))

    def replicate(
        self, theta: Floats, values: Values, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        parts = self._ask(lambda own, at: own.replicate(at, values, rng), theta)
        seen, drawn = self._joined([np.array(part)[..., : len(theta)] for part in parts])
        return seen, drawn

    def field_sampler(
        self, layout: Layout, observed: Integers, rng: np.random.Generator
    ) -> Callable[[Floats, Values], FieldDraws]:
        samplers = []
        for likelihood, seen, (own, rows) in zip(
            self.each, self.rows, self.surrogate.layouts(layout), strict=True
        ):
            places = pd.Index(rows).get_indexer(observed[seen])
            samplers.append((likelihood.field_sampler(own, places, rng), rows))

        def draw(theta: Floats, values: Values) -> FieldDraws:
            found = np.empty((len(FieldDraws._fields), len(layout.points), len(theta)))
            settings = self.surrogate.experiments.settings(theta)
            for (sampler, rows), at in zip(samplers, settings, strict=True):
                found[:, rows] = np.array(sampler(at, values))
            return FieldDraws(*found)

        return draw
