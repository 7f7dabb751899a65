"""A scenario's runs: one at each of some posterior draws, with a seed that its rivals share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.digest import digest
from stochcal.data.alignment import Alignment, grid_of
from stochcal.data.ensemble import Ensemble
from stochcal.inference.draws import Draws
from stochcal.problem import Problem
from stochcal.simulators.gather import all_failed
from stochcal.simulators.run import Run, Task
from stochcal.simulators.simulation import Simulation
from stochcal.study.parameters import Value

PILOT_RUNS = 100
"""Of the study's own setting, to show whether a scenario changes the past."""


@dataclass(frozen=True)
class Outputs:
    grid: pd.DataFrame
    values: Floats
    """Outputs × runs; NaN for a run that failed."""
    example: pd.DataFrame


@dataclass(frozen=True)
class ScenarioRuns:
    problem: Problem
    ensemble: Ensemble
    draws: Draws
    simulation: Simulation

    @cached_property
    def is_random(self) -> bool:
        own = self.ensemble
        return own.is_random or not np.allclose(own.values, own.means[own.setting_of_run], 1e-12, 0)

    @cached_property
    def chosen(self) -> pd.DataFrame:
        """The first few are spread over all the chains too."""
        table = self.draws.table()
        order = self.problem.random("scenarios").permutation(len(table))
        return table.iloc[np.resize(order, self.problem.study.runs_of_a_scenario(self.is_random))]

    @cached_property
    def settings(self) -> Floats:
        """Experiments × draws × a run's columns."""
        theta, experiments = (
            self.chosen[self.problem.space.names].to_numpy(),
            self.problem.experiments,
        )
        return experiments.settings(theta) if experiments else theta[None]

    def tasks(
        self, changes: Mapping[str, Value], experiment: int, count: int | None = None
    ) -> list[Task]:
        space, seed = self.problem.spaces.run, self.problem.study.seed
        rows = space.table(self.settings[experiment, :count]).to_dict("records")
        seeds = (int(digest([seed, "scenario", experiment, n]), 16) for n in range(len(rows)))
        pairs = zip(rows, seeds, strict=True)
        return [
            Task.seeded(space.arguments(row) | dict(changes), 1 + n % (2**31 - 2))
            for row, n in pairs
        ]

    def planned(self) -> list[Task]:
        """All but those that only a scenario which changes the past calls for."""
        wanted = [(changes, None) for changes in self.problem.study.scenarios.values()]
        pilot: list[tuple[dict, int]] = [({}, PILOT_RUNS)] * self.is_random
        every = range(len(self.settings))
        return [
            t
            for at in every
            for changes, count in (*wanted, *pilot)
            for t in self.tasks(changes, at, count)
        ]

    def outputs(
        self, changes: Mapping[str, Value], experiment: int, count: int | None = None
    ) -> Outputs:
        return _on_one_grid(
            self.problem.per_run, self.simulation.obtain(self.tasks(changes, experiment, count))
        )


def _on_one_grid(problem: Problem, runs: Sequence[Run]) -> Outputs:
    """On the rows that all the finished runs have."""
    if not (tables := [run.output for run in runs if run.output is not None]):
        all_failed([run.failure for run in runs if run.failure])
    longest = max(tables, key=len)
    grid = grid_of(longest, problem.observations, problem.study.coordinates)
    finished = np.transpose([*map(Alignment(grid, grid[:0]).values, tables)])
    common = ~np.isnan(finished).any(axis=1)
    values = np.full((common.sum(), len(runs)), np.nan)
    values[:, [run.output is not None for run in runs]] = finished[common]
    return Outputs(grid[common].reset_index(drop=True), values, longest)
