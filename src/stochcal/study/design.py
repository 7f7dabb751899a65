"""Where the simulator is run, and the budget that follows from that."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from stochcal.core.limits import (
    FEWEST_SETTINGS,
    MOST_PROBES,
    MOST_RUNS,
    MOST_SETTINGS,
    STOCHASTIC_REPLICATES,
)
from stochcal.study.base import Section
from stochcal.study.simulators import EnsembleTables

TOLERANCE, WAVE_SIZE, RANDOM_CEILING = 0.1, 10, 1000
_FIXED_SETTINGS, _RUNS_PER_PARAMETER = 100, 50


class Design(Section):
    """Where the simulator is run."""

    runs: int | None = Field(default=None, ge=10, le=MOST_RUNS)
    """The most simulator calls. By default 50 (parameters + 2); at least 1,000 if random."""
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Waves stop once the estimated distance is below it: by default 0.1, or 0 with `settings`."""
    start: EnsembleTables | None = None
    """Finished runs of the same simulator to begin from. They count towards no budget."""
    settings: int | None = Field(default=None, ge=4, le=MOST_SETTINGS)
    """A fixed number of parameter settings. With `waves` and no `runs` it is 100 by default."""
    replicates: int | None = Field(default=None, ge=1, le=1000)
    """Runs per setting. By default as suits the noise; with `settings`, 5 if random and else 1."""
    waves: int | None = Field(default=None, ge=1)
    """The most waves; 1 is a one-shot design. By default it follows from `wave_size`."""
    wave_size: int | None = Field(default=None, ge=1)
    """Settings in each later wave, or runs if stochcal chooses replicates. By default it grows."""

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        rows = Budget(self, 1).most_rows()
        runs = rows * (self.replicates or 1)
        if runs > MOST_RUNS:
            raise ValueError(f"settings × replicates is past the limit of {MOST_RUNS:,} runs")
        if rows > MOST_SETTINGS:
            raise ValueError(f"over {MOST_SETTINGS:,} `runs` need `settings` or `replicates` too")
        if self.runs and (runs > self.runs or rows < FEWEST_SETTINGS):
            raise ValueError(f"{self.runs:,} `runs` are too few for these settings and replicates")
        return self


@dataclass(frozen=True)
class Budget:
    """It is counted in rows: settings, or runs where the replicates are left to stochcal."""

    design: Design
    parameters: int

    @property
    def settings(self) -> int | None:
        """A number that is fixed beforehand."""
        design = self.design
        return design.settings or (_FIXED_SETTINGS if design.waves and not design.runs else None)

    @property
    def counts_runs(self) -> bool:
        return not (self.design.replicates or self.settings)

    @property
    def tolerance(self) -> float:
        given = self.design.tolerance
        return TOLERANCE * (not self.settings) if given is None else given

    @property
    def is_open_ended(self) -> bool:
        """Whether only the runs can tell how many waves there are."""
        return self.design.waves != 1 and (self.counts_runs or self.tolerance > 0)

    @property
    def probes(self) -> int:
        """The most settings to run twice, to learn whether the simulator is random."""
        runs = self.design.runs
        if runs and not self.counts_runs:
            return min(runs - self.most_rows(), MOST_PROBES)
        return min(-(-runs // 50), MOST_PROBES) if runs else MOST_PROBES

    def ceiling(self, is_random: bool) -> int:
        """The most simulator calls, where no number of settings is fixed."""
        usual = _RUNS_PER_PARAMETER * (self.parameters + 2)
        return self.design.runs or (max(RANDOM_CEILING, usual) if is_random else usual)

    def most_rows(self, is_random: bool = False) -> int:
        if self.settings:
            return self.settings
        if replicates := self.design.replicates:
            fewest = 0 if self.design.runs else _FIXED_SETTINGS
            return max(self.ceiling(replicates > 1) // replicates, fewest)
        return self.ceiling(is_random) - self.probes

    def most_runs(self, is_random: bool = True) -> int:
        if self.counts_runs:
            return self.ceiling(is_random)
        replicates = self.design.replicates or (STOCHASTIC_REPLICATES if is_random else 1)
        return min(self.most_rows() * replicates, self.design.runs or MOST_RUNS)

    @property
    def space_filling(self) -> int:
        """The settings that are needed before a wave can be aimed."""
        return max(30, 2 * self.parameters + 8)

    @property
    def first_wave(self) -> int:
        """In settings. After runs made elsewhere, it only repeats one of them."""
        if self.design.waves == 1:
            return self.most_rows()
        return 1 if self.design.start else min(self.space_filling, self.most_rows())

    def next_wave(self, index: int, rows: int, is_random: bool = False) -> int | None:
        """The size of this wave, after so many rows, if the study sets it."""
        if waves := self.design.waves:
            return -(-(self.most_rows(is_random) - rows) // max(waves - index, 1))
        return self.design.wave_size or (_grown(rows) if self.settings else None)

    def growth(self, settings: int) -> int:
        return max(self.parameters, _grown(settings))

    def wave_sizes(self) -> list[int]:
        """Where rows are settings. A larger budget appends to it, so finished waves stand."""
        sizes, rows, most = [self.first_wave], self.first_wave, self.most_rows()
        while rows < most:
            sizes.append(min(self.next_wave(len(sizes), rows) or self.growth(rows), most - rows))
            rows += sizes[-1]
        return sizes


def _grown(settings: int) -> int:
    """Each wave costs a fit, so waves grow with the design."""
    return max(1, settings // (6 * WAVE_SIZE)) * WAVE_SIZE
