"""Every setting that has been chosen for a simulator, in order, kept beside its runs."""

from dataclasses import replace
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
        kinds = problem.space.arguments.kinds  # Another fixed value, say, is another model.
        key = digest([study.seed, sorted(self.names), study.design.waves == 1, *kinds])
        self.path = store and store / f"{key}{DESIGN}"
        kept: list[Wave] = storage.load(self.path) if self.path and self.path.exists() else []
        self.entries = [self._in_order(entry) for entry in kept if len(entry.settings)]
        self.stop = next((self._in_order(e) for e in kept if e.settings.empty), None)
        """The last decision to make no more runs. With it, an edit of the data buys none."""

    def _in_order(self, wave: Wave) -> Wave:
        return replace(wave, settings=wave.settings[self.names])

    def __len__(self) -> int:
        return sum(len(entry.settings) for entry in self.entries)

    def settings(self) -> pd.DataFrame:
        return pd.concat([entry.settings for entry in self.entries], ignore_index=True)

    def append(self, wave: Wave) -> None:
        self.stop = wave if wave.settings.empty else None
        self.entries += [] if self.stop else [wave]
        if self.path:
            storage.save([*self.entries, *filter(None, [self.stop])], self.path)

    def rows(self, start: int, stop: int) -> Wave:
        """These settings, with what was known of the posterior before them."""
        settings, row = self.settings()[start:stop].reset_index(drop=True), 0
        for entry in self.entries:
            if row == start:
                return replace(entry, settings=settings, runs=None)
            row += len(entry.settings)
        return Wave(settings)
