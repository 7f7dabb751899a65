"""A study's waves of simulator runs. Whatever is kept is fetched, and only the rest is made."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from stochcal.check import check_grid, check_output
from stochcal.ensemble import Ensemble, Wave
from stochcal.parameters import check_coverage
from stochcal.pipeline.ledger import Ledger
from stochcal.pipeline.plan import wave_sizes
from stochcal.pipeline.threads import one_thread
from stochcal.problem import Problem
from stochcal.simulate import Run, count_replicates, gather, simulate

_REDESIGN = "narrow the prior, or ask for a new design with `stochcal forget STUDY.yaml design`"


class Campaign:
    def __init__(self, problem: Problem, store: Path | None = None, cores: int = 1) -> None:
        self.problem, self.study, self.store, self.cores = problem, problem.study, store, cores
        self.sizes = wave_sizes(self.study)
        self._runs: dict[int, list[Run]] = {}
        self._made: dict[str, Run] = {}
        self._checked = False

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(self.problem, self.store)
        if len(ledger):
            check_coverage(self.problem.space, ledger.settings(), _REDESIGN)
        return ledger

    def wave(self, index: int) -> Wave:
        start, stop = sum(self.sizes[:index]), sum(self.sizes[: index + 1])
        if len(self.ledger) < stop:
            from stochcal.design import design

            runs = self._gather(index) if index else None
            tried = self.ledger.settings() if len(self.ledger) else None
            with one_thread():
                self.ledger.append(design(self.problem, stop - len(self.ledger), tried, runs))
        return self.ledger.wave(start, stop)

    def first_run(self) -> list[Run]:
        """Run one setting after another until one gives an output, and check that alone."""
        settings, runs = self.wave(0).settings, []
        for row in range(len(settings)):
            runs += self._simulate(settings[row : row + 1], 1)
            if runs[-1].output is not None:
                return runs
        self._assemble([runs])  # Raises, with the first failure's own error.
        return runs

    @cached_property
    def replicates(self) -> int:
        study = self.study
        if study.design.replicates:
            return study.design.replicates
        self.first_run()
        settings = self.wave(0).settings
        return count_replicates(
            study.simulator, settings, seed=study.seed, store=self.store, made=self._made
        )

    def runs(self, index: int, batch: int = 0, batches: int = 1) -> list[Run]:
        """A wave's runs, or one batch of them."""
        if batches > 1:
            part = slice(batch, None, batches)
            return self._simulate(self.wave(index).settings, self.replicates, part)
        if index not in self._runs:
            self._runs[index] = self._simulate(self.wave(index).settings, self.replicates)
        return self._runs[index]

    def ensemble(self) -> Ensemble:
        if given := self.problem.given_ensemble:
            failed = pd.DataFrame([failure.parameters for failure in given.failures])
            tried = pd.concat([given.settings, failed])
            check_coverage(self.problem.space, tried, "narrow the prior, or add runs there")
            check_grid(self.problem, given.grid)
            return given
        return self._gather(len(self.sizes))

    def waves(self) -> tuple[Wave, ...]:
        if given := self.problem.given_ensemble:
            groups = given.settings[self.problem.space.names].groupby(given.wave)
            return tuple(Wave(settings.reset_index(drop=True)) for _, settings in groups)
        return tuple(map(self.wave, range(len(self.sizes))))

    def _gather(self, waves: int) -> Ensemble:
        return self._assemble([self.runs(index) for index in range(waves)])

    def _assemble(self, waves: list[list[Run]]) -> Ensemble:
        return gather(waves, self.problem.observations, self.study.coordinates)

    def _simulate(
        self, settings: pd.DataFrame, replicates: int, part: slice | None = None
    ) -> list[Run]:
        return simulate(
            self.study.simulator,
            settings,
            seed=self.study.seed,
            replicates=replicates,
            store=self.store,
            cores=self.cores,
            first_output_check=None if self._checked else self._check_output,
            part=part,
            made=self._made,
        )

    def _check_output(self, output: pd.DataFrame) -> None:
        check_output(self.problem, output)
        self._checked = True
