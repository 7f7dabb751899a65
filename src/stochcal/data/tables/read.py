"""The one reader: from a `Table` to typed columns under our names."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from stochcal.core.errors import StudyError
from stochcal.data.tables.cells import Spelling, as_numbers, as_text, as_word, refuse, typed
from stochcal.data.tables.files import read_file
from stochcal.data.tables.flags import without_flagged
from stochcal.data.tables.names import RESERVED, TIMES, find_column, plain, require_column
from stochcal.data.tables.wide import holds_numbers, stack_coordinate, stack_states
from stochcal.data.tables.zones import across, in_utc
from stochcal.study.tables import Table

type Edit = Callable[[pd.DataFrame], pd.DataFrame]

_TO_CELSIUS = {None: (0.0, 1.0), "degC": (0.0, 1.0), "degF": (32.0, 5 / 9), "K": (273.15, 1.0)}


def read_table(table: Table) -> pd.DataFrame:
    """The table with its mapping applied, each column as float64, datetime64 or str."""
    frame = read_rows(table)
    if "value" in frame:
        frame = in_our_units(frame, table)
    elif table.units or table.scale != 1:
        raise StudyError(f"{table.name}: to convert units, name the column with `value: COLUMN`")
    return frame.reset_index(drop=True)


def read_rows(
    table: Table, reserved: Sequence[str] = RESERVED, edit: Edit | None = None
) -> pd.DataFrame:
    """The table in its own units, indexed by the row numbers that the user sees.

    `edit` may change the cells once the columns have their names, and before they have types.
    """
    if table.append:
        return _joined(table, reserved, edit)
    if table.file is not None:
        frame, semicolons = read_file(table.file, table)
    else:
        frame, semicolons = from_memory(_given_frame(table), table.name), False
    frame = _renamed(without_flagged(frame), table, reserved)
    spelling = Spelling(table.decimal, table.date_format, table.missing, semicolons)
    frame = _with_types(edit(frame) if edit else frame, table.name, spelling, reserved)
    if isinstance(table.date, tuple):
        frame = _with_date(frame, table.date, table.name)
    if table.maximum and table.minimum:
        ends = (require_column(name, frame, table.name) for name in (table.maximum, table.minimum))
        frame["value"] = np.mean([as_numbers(frame[end], table.name) for end in ends], axis=0)
    if table.states:
        columns = {s: require_column(c, frame, table.name) for s, c in table.states.items()}
        frame = stack_states(frame, columns, table.name)
    elif table.wide:
        frame = stack_coordinate(frame, table.wide, table.name, spelling)
    return with_timezone(frame, table)


def with_timezone(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    if table.timezone is None:
        return frame
    dated = {name: column for name, column in frame.items() if column.dtype.kind == "M"}
    return frame.assign(**{n: across(c, table.timezone, table.name) for n, c in dated.items()})


def _joined(table: Table, reserved: Sequence[str], edit: Edit | None) -> pd.DataFrame:
    """The rows of `file` and of those that it appends, numbered on from file to file."""
    alone = {"append": (), "timezone": None}
    files = [table.model_copy(update={"file": file, **alone}) for file in table.input_files()]
    frames = [read_rows(files[0], reserved, edit)]
    for other in files[1:]:
        frame = read_rows(other, reserved, edit)
        for name in ("state", "value", "sd", "date"):
            if (name in frame) != (name in frames[0]):
                raise StudyError(f"only one of {table.name} and {other.name} has a column {name!r}")
        frames.append(frame.set_axis(frame.index + frames[-1].index[-1]))
    joined = pd.concat(frames)
    # Files may differ in a column's type or time zone.
    mixed = joined[[name for name, kind in joined.dtypes.items() if kind == np.dtype(object)]]
    source = f"{table.name} with the files that it appends"
    return with_timezone(joined.assign(**typed(mixed, source, Spelling())), table)


def tidy(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """A DataFrame from the user's code, named and typed as if read from a file."""
    frame = from_memory(frame, source)
    names = _with_reserved(list(frame.columns), RESERVED, source)
    return _with_types(frame.set_axis(names, axis=1), source, Spelling(), RESERVED)


def from_memory(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise StudyError(f"{source} must be a DataFrame, not {type(frame).__name__}")
    if frame.empty:
        raise StudyError(f"{source} is empty")
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("date")
    if keys := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(keys)
    for name, column in frame.items():
        if column.dtype == object and is_list_like(column.iloc[0]):
            raise StudyError(f"{source}: column {name!r} holds arrays; give each value its own row")
    frame = frame.set_axis([as_word(name) for name in frame.columns], axis=1)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def in_our_units(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    if isinstance(table.sd, float):
        frame = frame.assign(sd=table.sd)
    frame = frame.assign(value=convert(as_numbers(frame["value"], table.name), table))
    if "sd" in frame:
        factor = abs(table.scale) * _TO_CELSIUS[table.units][1]
        frame["sd"] = as_numbers(frame["sd"], table.name) * factor
    return frame


def convert(values: np.ndarray, table: Table) -> np.ndarray:
    zero, degree = _TO_CELSIUS[table.units]
    return (values * table.scale - zero) * degree if table.units or table.scale != 1 else values


def _given_frame(table: Table) -> pd.DataFrame:
    if table.python is None:
        return table.frame
    function = table.python.load()
    try:
        return function()
    except Exception as error:
        cause = " ".join(str(error).split())
        raise StudyError(f"{table.name}: {type(error).__name__}: {cause}") from error


def mapped_names(table: Table) -> dict[str, str]:
    """Our name for a column, and the table's."""
    named = {key: getattr(table, key) for key in (*RESERVED, "date")}
    return table.columns | {ours: name for ours, name in named.items() if isinstance(name, str)}


def _renamed(frame: pd.DataFrame, table: Table, reserved: Sequence[str]) -> pd.DataFrame:
    names = list(frame.columns)
    ours = {require_column(c, names, table.name): new for new, c in mapped_names(table).items()}
    if len(ours) < len(mapped_names(table)):
        raise StudyError(f"{table.name}: the study gives one of its columns two roles")
    ignored = {require_column(name, names, table.name) for name in table.ignore}
    # A column that is called `value` gives way to the one that the study calls so.
    ignored |= {name for name in names if name not in ours and find_column(name, ours.values())}
    if ignored:
        frame = frame.loc[:, [name not in ignored for name in names]]
    names = [ours.get(name, name) for name in frame.columns]
    frame = _repeats_apart(frame.set_axis(names, axis=1), table, reserved)
    return frame.set_axis(_with_reserved(list(frame.columns), reserved, table.name), axis=1)


def _repeats_apart(frame: pd.DataFrame, table: Table, reserved: Sequence[str]) -> pd.DataFrame:
    """Columns that share a name get their position added, if they can play no part."""
    if frame.columns.is_unique:
        return frame
    names = list(frame.columns)
    values = [*filter(None, (table.maximum, table.minimum)), *table.states.values()]
    needed = {*map(plain, (*reserved, *TIMES, *values, *mapped_names(table)))}
    # Otherwise any column of numbers is a state or a parameter.
    numbers_are_idle = "value" in reserved and bool(values or find_column("value", names))
    for at in np.flatnonzero(frame.columns.duplicated(keep=False)):
        filled = frame.iloc[:, at].dropna()
        idle = numbers_are_idle or filled.empty or not holds_numbers(filled)
        if plain(names[at]) in needed or not idle:
            raise StudyError(
                f"{table.name}: {(frame.columns == names[at]).sum()} columns are called "
                f"{names[at]!r}; rename them, or list the name in `ignore` if none is needed"
            )
        names[at] = f"{names[at]} ({at + 1})"
    return frame.set_axis(names, axis=1)


def _with_reserved(names: list[str], reserved: Sequence[str], source: str) -> list[str]:
    names = [plain(name) if plain(name) in reserved else name for name in names]
    for name, count in Counter(names).items():
        if count > 1:
            raise StudyError(f"{source}: {count} columns are called {name!r}")
    return names


def _with_types(
    frame: pd.DataFrame, source: str, spelling: Spelling, reserved: Sequence[str]
) -> pd.DataFrame:
    if "state" not in frame or "state" not in reserved:
        return typed(frame, source, spelling)
    state = as_text(frame["state"])
    result = typed(frame.drop(columns="state"), source, spelling)
    result.insert(frame.columns.get_loc("state"), "state", state)
    return result


def _with_date(frame: pd.DataFrame, parts: Sequence[str], source: str) -> pd.DataFrame:
    columns = [require_column(part, frame, source) for part in parts]
    numbers = [as_numbers(frame[column], source) for column in columns]
    fields = pd.DataFrame(dict(zip(("year", "month", "day"), numbers, strict=True)))
    dates = in_utc(pd.to_datetime(fields.fillna(0), errors="coerce"))
    if np.isnat(dates).any():
        refuse(frame[columns[2]], np.isnat(dates).argmax(), source, "is not a day of that month")
    return frame.drop(columns=columns).assign(date=dates)
