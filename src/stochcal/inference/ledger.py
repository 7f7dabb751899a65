"""Every setting that has been chosen for a simulator, in order, kept beside its runs."""

from pathlib import Path

import pandas as pd

from stochcal.core import storage
from stochcal.core.digest import digest
from stochcal.data.ensemble import Wave
from stochcal.problem import Problem
from stochcal.simulators.catalogue import DESIGN


class Ledger:
    """It only grows, so no change of budget, data, priors or library moves a finished run."""

    def __init__(self, problem: Problem, store: Path | None) -> None:
        study, self.names = problem.study, problem.space.names
        by_runs = ["runs"] * study.design.counts_runs
        key = digest([study.seed, sorted(self.names), study.design.waves == 1, *by_runs])
        self.path = store and store / f"{key}{DESIGN}"
        self.entries: list[Wave] = []
        if self.path and self.path.exists():
            self.entries = storage.load(self.path)

    def __len__(self) -> int:
        return sum(len(entry.settings) for entry in self.entries)

    def settings(self) -> pd.DataFrame:
        return pd.concat([entry.settings[self.names] for entry in self.entries], ignore_index=True)

    def append(self, wave: Wave) -> None:
        self.entries.append(wave)
        if self.path:
            storage.save(self.entries, self.path)

    def wave(self, start: int, stop: int) -> Wave:
        """These rows, with the rough posterior of the runs before them if one was drawn there."""
        row, posterior = 0, None
        for entry in self.entries:
            if row == start and entry.posterior is not None:
                posterior = entry.posterior[self.names]
            row += len(entry.settings)
        return Wave(self.settings()[start:stop].reset_index(drop=True), posterior)
