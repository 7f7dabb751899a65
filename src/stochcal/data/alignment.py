"""Put runs that end early, or leave rows out, on the grid of a whole one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.data.grid import locate
from stochcal.data.tables.assemble import Shortcut, read_run
from stochcal.data.tables.keys import axes, describe, labels, positions_or_nan, snap
from stochcal.data.tables.names import listed
from stochcal.data.tables.outputs import OutputReader

OUTPUT = "the simulator's output"
_ONE_GRID = "the simulator must give every run on one grid, whatever its parameters, but"


def grid_of(
    table: pd.DataFrame, observations: pd.DataFrame, coordinates: list[str] | None
) -> pd.DataFrame:
    """A run's states and coordinates, in their canonical order."""
    return read_run(table, OutputReader(observations, coordinates, OUTPUT))[0]


def as_run_table(
    grid: pd.DataFrame, example: pd.DataFrame | None
) -> Callable[[Floats], pd.DataFrame]:
    """From values on the grid to a table laid out like the example, or else a long one."""
    alignment = Alignment(grid, grid[:0])
    if example is not None:
        alignment.values(example)
    shortcut, _, place = next(iter(alignment._by_length.values()), (None, grid, np.zeros(0, int)))
    if shortcut is None:
        return lambda values: grid.assign(value=values)
    first, source = shortcut.first, np.full(len(shortcut.value_columns) * len(shortcut.first), -1)
    source[shortcut.order] = place
    columns = {
        name: first[name].array
        for name in first
        if name in shortcut.keys or name in shortcut.value_columns
    }

    def table(values: Floats) -> pd.DataFrame:
        cells = np.append(values, np.nan)[source].reshape(-1, len(first))
        return pd.DataFrame(columns | dict(zip(shortcut.value_columns, cells, strict=True)))

    return table


class Alignment:
    def __init__(
        self, grid: pd.DataFrame, observations: pd.DataFrame, predicted: Sequence[pd.DataFrame] = ()
    ) -> None:
        self.grid, self.observations, self.predicted = grid, observations, predicted
        self._reader = OutputReader(grid, list(grid.columns[1:]), OUTPUT)
        self._by_length: dict[int, tuple[Shortcut | None, pd.DataFrame, Integers]] = {}

    @cached_property
    def observed(self) -> Flags:
        """The outputs from which the observations are interpolated."""
        return self._used_by(self.observations)

    @cached_property
    def needed(self) -> Flags:
        """Those, and the ones that the predicted points need."""
        return np.any([self.observed, *map(self._used_by, self.predicted)], axis=0)

    def values(self, table: pd.DataFrame) -> Floats:
        """The run on the grid, NaN where it has no row. Raises if its own grid is another one."""
        shortcut, own, place = self._by_length.get(len(table), (None, self.grid, np.zeros(0, int)))
        if not shortcut or (given := shortcut.values(table)) is None:
            own, given = read_run(table, self._reader)
            place = self._places(own)
            if len(table) not in self._by_length:
                self._by_length[len(table)] = Shortcut.of(table, own, self._reader), own, place
        values = np.full(len(self.grid) + 1, np.nan)
        values[place], values = given, values[:-1]
        if not (np.isnan(values).any() and (np.isnan(values) & self.needed).any()):
            return values
        # A run that stops at an event has one row of its own in each series, and no more.
        series = len(own.drop_duplicates(["state", *labels(own), *axes(own)[:-1]]))
        if (place < 0).sum() > min(series, len(own) / 2):
            raise StudyError(
                f"{_ONE_GRID} one has {describe(own, place.argmin())} and another has not: "
                "interpolate to fixed coordinates in the simulator"
            )
        for needed in (self.observed, self.needed):
            if (gaps := np.isnan(values) & needed).any():
                with suppress(StudyError):  # It ends too soon.
                    values[gaps] = locate(own, self.grid[gaps]).interpolation @ given
        return values

    def _used_by(self, points: pd.DataFrame) -> Flags:
        return np.isin(np.arange(len(self.grid)), locate(self.grid, points).interpolation.indices)

    def _places(self, own: pd.DataFrame) -> Integers:
        """Each row's place in the grid, or -1."""
        grid, names = self.grid, axes(self.grid)
        if own.equals(grid):
            return np.arange(len(grid))
        if _kinds(own) != _kinds(grid):
            raise StudyError(
                f"{_ONE_GRID} their coordinates differ in name, type or time zone: "
                f"{listed(own.columns[1:])} and {listed(grid.columns[1:])}"
            )
        ours, theirs = positions_or_nan(grid, names).T, positions_or_nan(own, names).T
        words = ["state", *labels(grid)]
        keys = (
            pd.MultiIndex.from_arrays([*(table[name].to_numpy() for name in words), *numbers])
            for table, numbers in ((grid, ours), (own, map(snap, theirs, ours, strict=True)))
        )
        return next(keys).get_indexer(next(keys))


def _kinds(grid: pd.DataFrame) -> dict[str, tuple[str, bool]]:
    return {name: (kind.kind, hasattr(kind, "tz")) for name, kind in grid.dtypes.items()}
