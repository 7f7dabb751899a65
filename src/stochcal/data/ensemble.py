"""The finished simulator runs, on one grid."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored

FEWEST_REPLICATES = 10


@stored("failure", "parameters seed kind message folder ambiguous")
class Failure:
    """A run that gave no output."""

    parameters: dict[str, float]
    seed: int
    kind: str
    """`error` (raised or exited non-zero), `not finite`, `timeout`, `killed` or `short`."""
    message: str
    folder: str = ""
    ambiguous: bool = False
    """Whether the machine may be to blame, as for all that a program reports by its status."""

    @property
    def is_lost(self) -> bool:
        """Whether it says nothing of θ: it was stopped from outside, or left out."""
        return self.kind in ("timeout", "killed", "short")


@stored("wave", "settings posterior runs distance stopped_under")
class Wave:
    settings: pd.DataFrame
    """Empty where the waves have stopped."""
    posterior: pd.DataFrame | None = None
    """Rough draws of θ given the earlier runs, if this wave was aimed by them."""
    runs: Integers | None = None
    """Of each setting, if the simulator is random and its replicates were left to stochcal."""
    distance: float | None = None
    """The estimated distance from the exact posterior before this wave, if it was asked for."""
    stopped_under: tuple[float, ...] = ()
    """The tolerance and the ceiling under which the waves stopped here."""

    def by_run(self) -> pd.DataFrame:
        """A row for each run."""
        rows = np.repeat(np.arange(len(self.settings)), 1 if self.runs is None else self.runs)
        return self.settings.iloc[rows].reset_index(drop=True)


@stored("ensemble", "settings wave grid values setting_of_run failures is_random example")
class Ensemble:
    """Outputs χ(θ_j) for each replicate of each setting j."""

    settings: pd.DataFrame
    """A row per distinct setting with a finished run, a column per parameter, in user units."""
    wave: Integers
    """The wave of each setting, from 0."""
    grid: pd.DataFrame
    """A row per output: `state`, then the coordinates."""
    values: Floats
    """Runs × outputs; all finite, but for NaN where a scattered run has no point."""
    setting_of_run: Integers
    failures: tuple[Failure, ...] = ()
    is_random: bool = False
    """Whether the runs are known to have used their seeds, replicates or none."""
    example: pd.DataFrame | None = None
    """One run's table, as the simulator gave it."""

    @cached_property
    def replicates(self) -> Integers:
        return np.bincount(self.setting_of_run, minlength=len(self.settings))

    def average(self, per_run: Floats) -> Floats:
        """The mean over each setting's replicates."""
        runs = np.arange(len(self.setting_of_run))
        weights = 1 / self.replicates[self.setting_of_run]
        return sparse.csr_array((weights, (self.setting_of_run, runs))) @ per_run

    @cached_property
    def means(self) -> Floats:
        return self.average(self.values)

    @cached_property
    def is_scattered(self) -> bool:
        """Whether the runs have points of their own."""
        return bool(np.isnan(self.values).any())

    @cached_property
    def counts(self) -> Integers:
        """Settings × outputs: the number of replicates that have a value there."""
        shares = self.average(np.isfinite(self.values).astype(np.float32))
        return np.rint(shares * self.replicates[:, None]).astype(np.int32)

    def at_points(self, per_value: Floats) -> Floats:
        """`average` over just the replicates that have a value at each output; 0 where none has."""
        total = self.average(np.where(np.isfinite(self.values), per_value, 0))
        return total * (self.replicates[:, None] / np.maximum(self.counts, 1))

    @cached_property
    def has_replicates(self) -> bool:
        """Whether enough runs repeat another to show the simulator's noise."""
        if not self.is_scattered:
            return len(self.values) - len(self.settings) >= FEWEST_REPLICATES
        return bool(np.maximum(self.counts - 1, 0).sum() >= FEWEST_REPLICATES)

    def without_stray_replicates(self) -> Ensemble:
        """One run per setting, if there are too few more to show the simulator's noise."""
        if not 0 < len(self.values) - len(self.settings) < FEWEST_REPLICATES:
            return self
        settings, first = np.unique(self.setting_of_run, return_index=True)
        return replace(self, values=self.values[first], setting_of_run=settings)

    def select(self, kept: Flags) -> Ensemble:
        """The ensemble of the flagged settings alone."""
        runs = kept[self.setting_of_run]
        return replace(
            self,
            settings=self.settings[kept].reset_index(drop=True),
            wave=self.wave[kept],
            values=self.values[runs],
            setting_of_run=(np.cumsum(kept) - 1)[self.setting_of_run[runs]],
        )
