"""A study's waves of simulator runs. Whatever is kept is fetched, and only the rest is made."""

from dataclasses import replace
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from stochcal.core.arrays import Integers
from stochcal.core.errors import StudyError
from stochcal.core.threads import one_thread
from stochcal.data.alignment import Alignment, grid_of
from stochcal.data.ensemble import Ensemble, Wave
from stochcal.data.grid import OutsideGrid, locate
from stochcal.data.tables import read_points
from stochcal.inference.ledger import Ledger
from stochcal.inference.start import Start
from stochcal.parameters.coverage import check_coverage
from stochcal.problem import Problem
from stochcal.problem.settings import check_choices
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
        self.whole, self.problem = problem, problem.per_run
        self.study, self.store = problem.study, store
        self.budget = problem.budget
        simulator, check = self.study.simulator, _OutputCheck(self.problem)
        self.simulation = Simulation(
            simulator,
            self.study.seed,
            store,
            cores,
            check,
            on_a_cluster=on_a_cluster,
            arguments=self.problem.space.arguments,
        )
        self._waves: list[Wave] = []

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(self.problem, self.store)
        if len(ledger) and not self.start:  # After a start, the waves fill any gap first.
            check_coverage(self.problem.space, ledger.settings(), _REDESIGN)
        return ledger

    @cached_property
    def start(self) -> Start | None:
        return Start.of(self.problem)

    @cached_property
    def first_settings(self) -> pd.DataFrame:
        """They are chosen before it is known whether the simulator is random."""
        size, ledger = self.budget.first_wave, self.ledger
        if self.start and not len(ledger):
            ledger.append(Wave(self.start.repeated(), runs=self._pairs(1)))
        if self.budget.counts_runs and self.budget.is_open_ended and len(ledger):
            return ledger.entries[0].settings[: self.budget.most_rows()]
        if (missing := size - len(ledger)) > 0:
            ledger.append(replace(self._design(missing, None), runs=self._pairs(missing)))
        return ledger.settings()[:size]

    def _pairs(self, size: int) -> Integers | None:
        return np.full(size, 2) if self.budget.counts_runs else None

    def wave(self, index: int) -> Wave:
        """With its `runs`. Past the last wave it has no settings."""
        while len(self._waves) <= index:
            if self._waves and self._waves[-1].settings.empty:
                return self._waves[-1]
            self._waves.append(self._next_wave(len(self._waves)))
        return self._waves[index]

    def _next_wave(self, index: int) -> Wave:
        budget, first = self.budget, self.first_settings
        wave = self._in_runs(index) if budget.counts_runs else self._in_settings(index)
        if wave is None or (wave.distance is not None and wave.distance < budget.tolerance):
            return replace(wave or Wave(first), settings=first[:0], runs=None)
        return wave

    def _in_settings(self, index: int) -> Wave | None:
        ledger, sizes = self.ledger, self.budget.wave_sizes()
        if index == len(sizes):
            return None
        start, stop = sum(sizes[:index]), sum(sizes[: index + 1])
        if len(ledger) < stop and (
            stopped := self._extend(index, stop - len(ledger), len(ledger) == start)
        ):
            return stopped
        wave = ledger.rows(start, stop)
        return replace(wave, runs=np.full(len(wave.settings), self.replicates))

    def _in_runs(self, index: int) -> Wave | None:
        """A wave is kept whole, and cut short by the ceiling, so that a higher one completes it."""
        ledger, budget, is_random = self.ledger, self.budget, self.replicates > 1
        made = sum(len(wave.by_run()) for wave in self._waves)
        if (left := budget.most_rows(is_random) - made) <= 0 or (
            index and not budget.is_open_ended
        ):
            return None
        size = budget.next_wave(index, made, is_random)
        if index == len(ledger.entries) and (stopped := self._extend(index, size, True)):
            return stopped
        entries = ledger.entries[index : index + 1] if budget.is_open_ended else ledger.entries
        usual = (np.full(len(e.settings), self.replicates) for e in entries)
        runs = np.hstack(
            [
                own if e.runs is None or not is_random else e.runs
                for e, own in zip(entries, usual, strict=True)
            ]
        )
        runs = np.diff(np.minimum(runs.cumsum(), left), prepend=0)
        settings = pd.concat([entry.settings for entry in entries], ignore_index=True)
        return replace(entries[0], settings=settings[runs > 0], runs=runs[runs > 0])

    def _extend(self, index: int, size: int | None, may_stop: bool) -> Wave | None:
        """Add a wave to the ledger, or else return the decision to stop."""
        ledger, tolerance = self.ledger, self.budget.tolerance * may_stop
        limits = (tolerance, self.budget.most_runs())
        if not (ledger.stop and ledger.stop.stopped_under == limits):
            wave = self._design(size, self._gather(index), tolerance)
            ledger.append(replace(wave, stopped_under=limits) if wave.settings.empty else wave)
        return ledger.stop

    def _design(self, size: int | None, runs: Ensemble | None, tolerance: float = 0) -> Wave:
        from stochcal.inference.design import design  # A job that only fetches needs none.

        known = [self.start.ensemble.settings] if self.start else []
        known += [entry.settings for entry in self.ledger.entries]
        tried = pd.concat(known, ignore_index=True) if known else None
        by_runs = runs is not None and self.budget.counts_runs and self.replicates > 1
        with one_thread():
            cores = self.simulation.cores
            return design(self.whole, size, tried, runs, cores, by_runs, tolerance)

    def first_runs(self, outputs: int = 1) -> list[Run]:
        """Run one setting after another until so many have given an output."""
        settings, runs = self.first_settings, []
        for row in range(len(settings)):
            runs += self.simulation.runs(settings[row : row + 1], 1)
            if sum(run.output is not None for run in runs) == outputs:
                return runs
        self._assemble([runs])  # With no output it raises, with the first failure's own error.
        return runs

    @cached_property
    def replicates(self) -> int:
        design, budget = self.study.design, self.budget
        if design.replicates or not budget.probes:
            return design.replicates or 1
        self.first_runs()
        found = self.simulation.count_replicates(self.first_settings, budget.probes)
        if found > 1 and design.runs and not budget.counts_runs:
            return design.runs // budget.most_rows()
        return found

    def runs(self, index: int, batch: int = 0, batches: int = 1) -> list[Run]:
        """A wave's runs, or one batch of them."""
        wave, part = self.wave(index), slice(batch, None, batches) if batches > 1 else None
        return self.simulation.runs(wave.settings, 1 if wave.runs is None else wave.runs, part)

    def ensemble(self) -> Ensemble:
        if given := self.problem.given_ensemble:
            failed = pd.DataFrame([failure.parameters for failure in given.failures])
            tried = pd.concat([given.settings, failed])
            check_coverage(self.problem.space, tried, "narrow the prior, or add runs there")
            check_ensemble(self.problem, given)
            return given
        try:
            ensemble = self._gather(len(self.waves()))
            if not ensemble.failures:  # A choice at which the model fails is ruled out.
                check_choices(ensemble.settings, self.problem.space.arguments, "raise the budget")
            return ensemble
        finally:
            self.simulation.release()

    def waves(self) -> tuple[Wave, ...]:
        if given := self.problem.given_ensemble:
            groups = given.settings[self.problem.space.names].groupby(given.wave)
            return tuple(Wave(settings.reset_index(drop=True)) for _, settings in groups)
        return tuple(takewhile(lambda wave: len(wave.settings), map(self.wave, count())))

    def _gather(self, waves: int) -> Ensemble:
        runs = [self.runs(index) for index in range(waves)]
        if self.start:
            runs[0] = [*runs[0], *self.start.beside(runs[0], self.replicates > 1)]
        return self._assemble(runs)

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
