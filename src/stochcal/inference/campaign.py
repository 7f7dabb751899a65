"""A study's waves of simulator runs. Whatever is kept is fetched, and only the rest is made."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.core.threads import one_thread
from stochcal.data.alignment import Alignment, grid_of
from stochcal.data.ensemble import Ensemble, Wave
from stochcal.data.grid import OutsideGrid, locate
from stochcal.data.tables import read_points
from stochcal.inference.ledger import Ledger
from stochcal.parameters.coverage import check_coverage
from stochcal.problem import Problem
from stochcal.problem.suitability import check_ensemble, check_output
from stochcal.simulators.simulation import Run, Simulation, gather

_REDESIGN = "narrow the prior, or ask for a new design with `stochcal forget STUDY.yaml design`"


class Campaign:
    def __init__(
        self,
        problem: Problem,
        store: Path | None = None,
        cores: int = 1,
        on_a_cluster: bool = False,
    ) -> None:
        self.problem, self.study, self.store = problem, problem.study, store
        self.sizes = self.study.wave_sizes
        simulator, check = self.study.simulator, _OutputCheck(problem)
        self.simulation = Simulation(
            simulator, self.study.seed, store, cores, check, on_a_cluster=on_a_cluster
        )

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(self.problem, self.store)
        if len(ledger):
            check_coverage(self.problem.space, ledger.settings(), _REDESIGN)
        return ledger

    def wave(self, index: int) -> Wave:
        start, stop = sum(self.sizes[:index]), sum(self.sizes[: index + 1])
        if len(self.ledger) < stop:
            from stochcal.inference.design import design  # A job that only fetches needs none.

            runs = self._gather(index) if index else None
            tried = self.ledger.settings() if len(self.ledger) else None
            with one_thread():
                count, cores = stop - len(self.ledger), self.simulation.cores
                self.ledger.append(design(self.problem, count, tried, runs, cores))
        return self.ledger.wave(start, stop)

    def first_runs(self, outputs: int = 1) -> list[Run]:
        """Run one setting after another until so many have given an output."""
        settings, runs = self.wave(0).settings, []
        for row in range(len(settings)):
            runs += self.simulation.runs(settings[row : row + 1], 1)
            if sum(run.output is not None for run in runs) == outputs:
                return runs
        self._assemble([runs])  # With no output it raises, with the first failure's own error.
        return runs

    @cached_property
    def replicates(self) -> int:
        design = self.study.design
        if design.replicates or not design.probes:
            return design.replicates or 1
        self.first_runs()
        found = self.simulation.count_replicates(self.wave(0).settings, design.probes)
        if found > 1 and design.runs and not design.counts_runs:
            return design.runs // design.rows
        return found

    def runs(self, index: int, batch: int = 0, batches: int = 1) -> list[Run]:
        """A wave's runs, or one batch of them."""
        part = slice(batch, None, batches) if batches > 1 else None
        if not self.study.design.counts_runs:
            return self.simulation.runs(self.wave(index).settings, self.replicates, part)
        rows = pd.concat([self._as_run(each).settings for each in range(index + 1)])
        return self.simulation.runs_by_row(rows, sum(self.sizes[:index]), part)

    def _as_run(self, index: int) -> Wave:
        """Of the rows chosen before any run, a random simulator runs the first half twice."""
        wave = self.wave(index)
        if not self.study.design.counts_runs or self.replicates == 1:
            return wave
        rows = wave.settings.index + sum(self.sizes[:index])
        rows = rows.where(rows >= len(self.ledger.entries[0].settings), rows // 2)
        return replace(wave, settings=self.ledger.settings().iloc[rows].reset_index(drop=True))

    def ensemble(self) -> Ensemble:
        if given := self.problem.given_ensemble:
            failed = pd.DataFrame([failure.parameters for failure in given.failures])
            tried = pd.concat([given.settings, failed])
            check_coverage(self.problem.space, tried, "narrow the prior, or add runs there")
            check_ensemble(self.problem, given)
            return given
        try:
            return self._gather(len(self.sizes))
        finally:
            self.simulation.release()

    def waves(self) -> tuple[Wave, ...]:
        if given := self.problem.given_ensemble:
            groups = given.settings[self.problem.space.names].groupby(given.wave)
            return tuple(Wave(settings.reset_index(drop=True)) for _, settings in groups)
        return tuple(map(self._as_run, range(len(self.sizes))))

    def _gather(self, waves: int) -> Ensemble:
        return self._assemble([self.runs(index) for index in range(waves)])

    def _assemble(self, waves: list[list[Run]]) -> Ensemble:
        problem = self.problem
        return gather(waves, problem.observations, self.study.coordinates, _predicted(problem))


class _OutputCheck:
    """The first output must suit the study, and each later one the longest so far."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.longest: tuple[pd.DataFrame, Alignment] | None = None

    def __call__(self, output: pd.DataFrame) -> None:
        if self.longest is None or len(output) > len(self.longest[0]):
            earlier = self.longest[0] if self.longest else output
            if not self._covers(output):
                return
            grid = check_output(self.problem, output)
            self.longest, output = (output, Alignment(grid, self.problem.observations)), earlier
        self.longest[1].values(output)

    def _covers(self, output: pd.DataFrame) -> bool:
        """A short first output is mostly a mistake, unless the study says what failures mean."""
        study, observations = self.problem.study, self.problem.observations
        grid = grid_of(output, observations, study.coordinates)
        try:
            locate(grid, observations, study.observations.name)
        except OutsideGrid as error:
            if getattr(study.simulator, "failures", None) != "impossible":
                advice = "; if runs at impossible settings end early, set `failures: impossible`"
                raise StudyError(
                    f"{error}{advice * hasattr(study.simulator, 'failures')}"
                ) from None
            return False
        return True


def _predicted(problem: Problem) -> list[pd.DataFrame]:
    study = problem.study
    asked = [read_points(study.predict)] if study.predict else []
    return asked + ([problem.held_out] if study.holdout else [])
