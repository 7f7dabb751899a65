"""The table of observations, and the table of points to predict at."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.core.limits import within_limit
from stochcal.data.tables.cells import as_word, refuse
from stochcal.data.tables.censoring import Censoring
from stochcal.data.tables.names import (
    DEFAULT_STATE,
    TIMES,
    closest,
    find_column,
    is_total,
    listed,
    plain,
)
from stochcal.data.tables.read import Edit, in_our_units, read_rows
from stochcal.data.tables.wide import refuse_unnamed, stack_states, state_columns
from stochcal.study.tables import Table


def read_observations(table: Table, coordinates: Sequence[str] = ()) -> pd.DataFrame:
    """`state`, the other columns, `value` (NaN if missing) and `sd` (NaN if not given)."""
    return numbered_observations(table, coordinates).reset_index(drop=True)


def numbered_observations(table: Table, coordinates: Sequence[str] = ()) -> pd.DataFrame:
    """The same, indexed by the row numbers that the user sees."""

    def long(edit: Edit) -> pd.DataFrame:
        rows = read_rows(table, edit=edit)
        return rows if "value" in rows else _from_wide(rows, table, coordinates)

    censoring = Censoring(table, coordinates)
    frame = in_our_units(long(censoring.limits), table)
    if censoring.is_found:
        frame = censoring.applied(frame, long(censoring.marks)["value"])
    frame = frame.assign(state=frame.get("state", DEFAULT_STATE), sd=frame.get("sd", np.nan))
    frame = frame[(frame["state"] != "") | frame["value"].notna()]
    _check(frame, table.name)
    others = [name for name in frame.columns if name not in ("state", "value", "sd")]
    return frame[["state", *others, "value", "sd"]]


def read_points(table: Table) -> pd.DataFrame:
    """Coordinates to predict at, with `state` only if the table has it."""
    return read_rows(table).reset_index(drop=True)


def _from_wide(frame: pd.DataFrame, table: Table, coordinates: Sequence[str]) -> pd.DataFrame:
    """Beside times, dates or a listed coordinate, every other column of numbers is a state."""
    times = [n for n in frame.columns if plain(n) in TIMES or frame[n].dtype.kind == "M"]
    times += [name for name in frame.columns if find_column(name, coordinates)]
    states = state_columns(frame, [*times, *table.columns])
    if close := closest("value", frame.columns):
        raise StudyError(f"{table.name}: no column 'value'; if it is {close!r}, say so in `value`")
    if "state" in frame or not states or not (times or table.columns):
        raise StudyError(
            f"{table.name}: no column 'value' among {listed(frame.columns)}; name it with "
            "`value: COLUMN`, or a column per state with `states: [...]`"
        )
    refuse_unnamed(frame, table.name)
    return stack_states(frame, {name: name for name in states}, table.name)


def _check(frame: pd.DataFrame, source: str) -> None:
    observed = frame["value"].notna()
    if not observed.any():
        raise StudyError(f"{source}: every value is missing")
    within_limit(int(observed.sum()), "observations", source)
    has_sd = frame["sd"].notna() & observed
    lacks_sd = has_sd.groupby(frame["state"].to_numpy()).transform("any") & ~has_sd
    faults = (
        ("state", frame["state"] == "", "is not the name of a state"),
        ("value", np.isinf(frame["value"]), "is not finite"),
        (
            "value",
            frame["value"].abs() > 1e100,
            "is too large; if it is a code, list it in `missing`",
        ),
        ("sd", (frame["sd"] <= 0) | np.isinf(frame["sd"]), "is not a positive, finite sd"),
        ("sd", lacks_sd, "where other rows of this state have an sd; give all or none"),
    )
    for column, faulty, cause in faults:
        if (found := faulty.to_numpy() & observed.to_numpy()).any():
            row = frame.iloc[found.argmax()].drop("state")
            column = next((name for name, cell in row.items() if is_total(as_word(cell))), column)
            refuse(frame[column], found.argmax(), source, cause)
