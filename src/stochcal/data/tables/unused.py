"""Columns of the observations that play no part, and whether one was meant to."""

import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.tables.cells import as_text, is_text
from stochcal.data.tables.names import (
    ADDED,
    RESERVED,
    TOTALS,
    closest,
    find_column,
    is_total,
    plain,
)

_SD_NAMES = ("sd", "std", "stdev", "standard deviation", "se", "sem", "stderr", "standard error")
_ERROR_NAMES = ("sigma", "err", "error", "uncertainty", "variance")
# Where USGS gives several quantities in one column of values.
_QUANTITY_NAMES = ("parameter code", "statistic id", "unit of measure")


def unused_columns(observations: pd.DataFrame, grid: pd.DataFrame) -> list[str]:
    used = {find_column(name, observations) for name in grid.columns}
    return [name for name in observations.columns if name not in (*RESERVED, *ADDED, *used)]


def check_unused(observations: pd.DataFrame, grid: pd.DataFrame, source: str) -> None:
    """Refuse what would otherwise change the answer in silence."""
    for name in unused_columns(observations, grid):
        column, otherwise = observations[name], "or leave it out with `ignore`"
        if (
            plain(name) in _QUANTITY_NAMES
            and column.groupby(observations["state"]).nunique().max() > 1
        ):
            raise StudyError(
                f"{source}: its values differ in {name!r}, so they are of several quantities; "
                f"keep the rows of one, or name that column in `state`, {otherwise}"
            )
        if not is_text(column):
            if observations["sd"].isna().all() and _names_an_error(name):
                raise StudyError(
                    f"{source}: if {name!r} holds the standard deviations, say so in `sd`; "
                    + otherwise
                )
        elif find_column(name, grid["state"].unique()):
            raise StudyError(f"{source}: the state {name!r} has text, not numbers, in its column")
        elif total := next(filter(is_total, as_text(column).unique()), ""):
            raise StudyError(f"{source}, column {name!r}: {total!r} {TOTALS}")


def _names_an_error(name: str) -> bool:
    words = {*plain(name).split(), plain(name)}
    return bool(words & {*_SD_NAMES, *_ERROR_NAMES} or closest(name, _SD_NAMES[:4]))
