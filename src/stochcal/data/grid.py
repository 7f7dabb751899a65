"""The simulator's grid: built from its runs, and the way from it to any other point."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.data.tables.cells import as_text, as_word, is_text
from stochcal.data.tables.dates import parse_months
from stochcal.data.tables.interpolation import (
    Weights,
    as_matrix,
    interpolation_weights,
    joined,
    or_nearest,
)
from stochcal.data.tables.keys import (
    axes,
    describe,
    labels,
    positions,
    positions_or_nan,
    shown,
    snap,
)
from stochcal.data.tables.names import DEFAULT_STATE, TOTALS, find_column, is_total, listed, suggest
from stochcal.data.tables.numbers import is_missing, is_number
from stochcal.data.tables.read import tidy
from stochcal.data.tables.uncalculated import why_uncalculated
from stochcal.data.tables.zones import on_clock_of

__all__ = ["Located", "OutsideGrid", "axes", "labels", "locate", "positions"]

_SERIAL_DAYS = (10_000, 80_000)  # 1927 to 2119


class OutsideGrid(StudyError):
    """A point lies beyond the outputs, which are never extrapolated."""


@dataclass(frozen=True)
class Located:
    """Points, and where they lie on a grid."""

    points: pd.DataFrame
    """The rows as given, with `state` and the coordinates named and typed as in the grid."""
    interpolation: sparse.csr_array
    """Points × outputs: it takes values on the grid to values at the points."""
    nearest: Integers
    """For each point, the row of the grid with the largest weight."""

    def take(self, rows: Integers) -> Located:
        return Located(self.points.iloc[rows], self.interpolation[rows], self.nearest[rows])


def locate(
    grid: pd.DataFrame, points: pd.DataFrame, source: str = "the points", anywhere: bool = False
) -> Located:
    """Place each point among the outputs of its state and labels, never beyond them.

    For what predicts `anywhere`, and so interpolates nothing, a point beyond gets the nearest.
    """
    if not len(points):
        empty = points.assign(**{name: column.iloc[:0] for name, column in grid.items()})
        return Located(empty, sparse.csr_array((0, len(grid))), np.zeros(0, int))
    points = tidy(points, source)
    try:
        return _locate(grid, _like_grid(grid, points), anywhere)
    except StudyError as error:
        raise type(error)(f"{source}: {error}") from None


def _locate(grid: pd.DataFrame, points: pd.DataFrame, anywhere: bool) -> Located:
    words, names = ["state", *labels(grid)], axes(grid)
    nodes, places = positions_or_nan(grid, names), positions_or_nan(points, names)
    outputs_of = grid.groupby(words).indices
    parts: list[Weights] = []
    for group, rows in points.groupby(words).indices.items():
        if group not in outputs_of:
            _refuse_labels(grid, points, rows[0])
        outputs = outputs_of[group]
        point, node, weight = _weights(nodes[outputs], places[rows], anywhere)
        parts.append((rows[point], outputs[node], weight))
    point, node, weight = joined(parts)
    matrix, outside = as_matrix((point, node, weight), (len(points), len(grid)))
    if outside.any():
        _refuse_outside(grid, points[grid.columns], outside)
    by_weight = np.lexsort((node, -weight, point))
    return Located(points, matrix, node[by_weight][np.searchsorted(point[by_weight], points.index)])


def _weights(nodes: Floats, places: Floats, anywhere: bool) -> Weights:
    used = ~np.isnan(nodes).all(axis=0)
    nodes, places = nodes[:, used], places[:, used]
    for axis in range(nodes.shape[1]):
        places[:, axis] = snap(places[:, axis], nodes[:, axis])
    whole, given = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (nodes, places))
    if not (len(whole) and len(given)):
        return given[:0], whole[:0], np.zeros(0)
    weights = interpolation_weights(nodes[whole], places[given])
    point, node, weight = or_nearest(weights, nodes[whole], places[given]) if anywhere else weights
    return given[point], whole[node], weight


def _like_grid(grid: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    states = list(grid["state"].unique())
    given = list(points["state"].unique()) if "state" in points else [DEFAULT_STATE]
    if len(states) == len(given) == 1 and DEFAULT_STATE in (*states, *given):
        points["state"] = states[0]
    elif given == [DEFAULT_STATE] and DEFAULT_STATE not in states:
        raise StudyError(f"a column 'state' must say which of {listed(states)} each row is for")
    points["state"] = _like(
        grid["state"], points.get("state", pd.Series(DEFAULT_STATE, points.index))
    )
    for name, column in grid.drop(columns="state").items():
        found = find_column(name, points)
        if found is None:
            needed = as_text(column[grid["state"].isin(points["state"])]) != ""
            if needed.any():
                hint = suggest(name, points.columns.drop("state"))
                raise StudyError(f"no column for the simulator's coordinate {name!r}; {hint}")
        points = points.rename(columns={found: name})
        points[name] = _like(column, points.get(name, pd.Series(np.nan, index=points.index)))
    return points.reset_index(drop=True)


def _like(column: pd.Series, given: pd.Series) -> pd.Series:
    if is_text(column):
        # A column that holds only labels like 01 and 02 was read as numbers.
        words = set(column.unique())
        if given.dtype.kind == "M":  # Likewise for months, from among labels like 2024-01 and all.
            months = ((parse_months([word]), word) for word in words)
            spelled = {
                as_word(pd.Timestamp(day[0])): word for day, word in months if day is not None
            }
            return as_text(given).replace(spelled)
        numbers = {as_word(float(word)): word for word in sorted(words) if word.isdecimal()}
        return as_text(given).replace({n: word for n, word in numbers.items() if n not in words})
    if given.isna().all():
        return pd.Series(None, index=given.index, dtype=column.dtype)
    if is_text(given):
        _refuse_text(column, given)
    if (column.dtype.kind == "M") != (given.dtype.kind == "M"):
        raise StudyError(
            f"the coordinate {column.name!r} is like {shown(column.dropna().iloc[0])} in the "
            f"simulator's output but like {shown(given.dropna().iloc[0])} in the table; "
            + _advice_on_dates(given if column.dtype.kind == "M" else column)
        )
    return on_clock_of(column, given) if given.dtype.kind == "M" else given


def _refuse_text(column: pd.Series, given: pd.Series) -> NoReturn:
    """Name the cell that keeps a column from being numbers or dates, as the simulator's is."""
    dated = column.dtype.kind == "M"
    words = [word for word in given.unique() if not is_missing(word)] or [given.max()]
    odd = (w for w in words if (parse_months([w]) is None if dated else not is_number(w)))
    word = next(odd, words[0])
    kind = "a date (see `date_format`)" if dated else "a number"
    cause = TOTALS if is_total(word) else f"is not {kind}, as in the simulator's output"
    raise StudyError(f"{word!r} in the column {column.name!r} {why_uncalculated(word) or cause}")


def _advice_on_dates(other: pd.Series) -> str:
    if other.dtype.kind == "f" and other.dropna().between(*_SERIAL_DAYS).all():
        return "those look like a spreadsheet's serial days: format them as dates and save again"
    return "use dates in both or numbers in both, or set `date_format`"


def _refuse_labels(grid: pd.DataFrame, points: pd.DataFrame, at: int) -> NoReturn:
    for name in ("state", *labels(grid)):
        word = points[name].iloc[at]
        if not (grid[name] == word).any():
            break
        grid = grid[grid[name] == word]
    if name == "state" and find_column(word, grid.columns):
        raise StudyError(f"{word!r} was taken for a state; list the study's `coordinates`")
    if is_total(word):
        raise StudyError(f"the simulator has no {name} {word!r}, which {TOTALS}")
    if cause := why_uncalculated(word):
        raise StudyError(f"{word!r} in the column {name!r} {cause}")
    within = "" if name == "state" else f" for the state {points['state'].iloc[at]!r}"
    hint = suggest(word, grid[name].unique())
    raise StudyError(f"the simulator has no {name} {word!r}{within}; {hint}")


def _refuse_outside(grid: pd.DataFrame, points: pd.DataFrame, outside: np.ndarray) -> NoReturn:
    at, words = outside.argmax(), ["state", *labels(grid)]
    own = grid[(grid[words] == points[words].iloc[at]).all(axis=1)].dropna(axis=1, how="all")
    for name in axes(own):
        if pd.isna(points[name].iloc[at]):
            raise StudyError(f"the row for {describe(points, at)} has a blank {name!r}")
    spans = (f"{name} {shown(own[name].min())} to {shown(own[name].max())}" for name in axes(own))
    more = f" (and {outside.sum() - 1} more)" if outside.sum() > 1 else ""
    raise OutsideGrid(
        f"{describe(points, at)}{more} lies outside the simulator's grid, which spans "
        + ", ".join(spans)
    )
