"""From each run's own table to one grid and a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from stochcal.arrays import Floats, Integers
from stochcal.errors import StudyError
from stochcal.limits import outputs_within_limits
from stochcal.tables.cells import as_word
from stochcal.tables.keys import (
    axes,
    canonical_grid,
    describe,
    labels,
    positions_or_nan,
    snap,
)
from stochcal.tables.names import find_column, listed
from stochcal.tables.outputs import OutputReader
from stochcal.tables.read import tidy


def assemble(
    tables: Sequence[pd.DataFrame], observations: pd.DataFrame, coordinates: list[str] | None = None
) -> tuple[pd.DataFrame, Floats]:
    """The grid of the runs' tables, and runs × outputs. Values that are not finite are kept."""
    if not len(tables):
        raise StudyError("no run of the simulator has finished")
    reader = OutputReader(observations, coordinates, "the simulator's output")
    grid, first = _one_run(tables[0], reader)
    shortcut = _Shortcut.of(tables[0], grid, reader) if len(tables) > 1 else None
    outputs_within_limits(len(grid), len(tables), reader.source)
    values = np.empty((len(tables), len(grid)))
    values[0] = first
    for run, table in enumerate(tables[1:], 1):
        if shortcut and shortcut.fits(table):
            values[run] = shortcut.values(table)
        else:
            own, values_on_own = _one_run(table, replace(reader, source=f"output of run {run + 1}"))
            _check_same_grid(grid, own, run)
            values[run] = values_on_own
    return grid, values


def _one_run(table: pd.DataFrame, reader: OutputReader) -> tuple[pd.DataFrame, Floats]:
    long = reader.long(tidy(table, reader.source))
    keys = reader.keys(long)
    grid, place = canonical_grid(keys)
    reader.refuse_repeats(long, keys, place)
    return grid, long["value"].to_numpy()[np.argsort(place)]


@dataclass(frozen=True)
class _Shortcut:
    """Where the values lie in any table whose keys equal the first one's, cell for cell."""

    first: pd.DataFrame
    keys: dict[object, np.ndarray]
    value_columns: list[object]
    order: Integers

    @classmethod
    def of(cls, first: pd.DataFrame, grid: pd.DataFrame, reader: OutputReader) -> Self | None:
        keys = [name for name in first.columns if find_column(as_word(name), grid.columns)]
        numeric = [n for n in first.columns if n not in keys and first[n].dtype.kind in "fiu"]
        # Reading a table that holds the cells' own numbers shows where each one goes. The
        # offset tells them from values that the table spells as text, which have no shortcut.
        offset, numbered = 0.3141592653589793, first.copy()
        for at, name in enumerate(numeric):
            numbered[name] = np.arange(at * len(first), (at + 1) * len(first)) + offset
        marks = _one_run(numbered, reader)[1]
        if not (np.floor(marks) + offset == marks).all():
            return None
        column, row = np.divmod(marks.astype(int), len(first))
        used, column = np.unique(column, return_inverse=True)
        cells = {name: np.asarray(first[name]) for name in keys}
        return cls(first, cells, [numeric[at] for at in used], column * len(first) + row)

    def fits(self, table: pd.DataFrame) -> bool:
        return (
            isinstance(table, pd.DataFrame)
            and table.columns.equals(self.first.columns)
            and table.index.equals(self.first.index)
            and all(table[name].dtype.kind in "fiu" for name in self.value_columns)
            and all(_equal(table[name], self.first[name], c) for name, c in self.keys.items())
        )

    def values(self, table: pd.DataFrame) -> Floats:
        columns = [table[name].to_numpy(float, na_value=np.nan) for name in self.value_columns]
        return np.concatenate(columns)[self.order]


def _equal(column: pd.Series, first: pd.Series, cells: np.ndarray) -> bool:
    # Comparing lists is quick for text, since equal words are mostly the same object.
    if column.dtype == "str" and first.dtype == "str":
        return bool(np.asarray(column).tolist() == cells.tolist())
    return bool(column.array.equals(first.array))


def _check_same_grid(grid: pd.DataFrame, own: pd.DataFrame, run: int) -> None:
    if len(own) != len(grid):
        cause = f"has {len(own)} outputs and run 1 has {len(grid)}"
    elif list(own.columns) != list(grid.columns) or axes(own) != axes(grid):
        cause = f"has the coordinates {listed(own.columns[1:])}, unlike run 1 in name or type"
    else:
        words = ["state", *labels(grid)]
        differs = (own[words] != grid[words]).any(axis=1).to_numpy()
        ours, theirs = positions_or_nan(grid, axes(grid)), positions_or_nan(own, axes(grid))
        for knots, values in zip(ours.T, theirs.T, strict=True):
            differs = differs | ~np.isclose(snap(values, knots), knots, 0, 0, equal_nan=True)
        if not differs.any():
            return
        at = differs.argmax()
        cause = f"has {describe(own, at)} where run 1 has {describe(grid, at)}"
    raise StudyError(f"the simulator must give every run on one grid, but run {run + 1} {cause}")
