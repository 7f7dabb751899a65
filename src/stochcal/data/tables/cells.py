"""Giving each column one type: numbers, dates or text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.data.tables.dates import DateError, parse_dates
from stochcal.data.tables.names import TOTALS, is_total
from stochcal.data.tables.numbers import (
    LONGEST_MISSING,
    is_code,
    is_missing,
    is_number,
    marks_that_fit,
    parse_numbers,
)
from stochcal.data.tables.uncalculated import NOT_AVAILABLE, why_uncalculated
from stochcal.data.tables.zones import storable


@dataclass(frozen=True)
class Spelling:
    """What is known of how a table writes its cells."""

    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] = ()
    semicolons: bool = False
    """Where semicolons separate cells, 1.234 may well be a whole number."""


@dataclass(frozen=True)
class _Words:
    """A column of text, with each distinct cell held once."""

    cells: list[str]
    codes: Integers
    present: list[bool]
    filled: list[str]
    marks: str

    @classmethod
    def of(cls, column: pd.Series, missing: Sequence[str]) -> _Words:
        codes, distinct = pd.factorize(np.asarray(column, dtype=object))
        cells = ["" if cell in missing else cell for cell in map(as_word, distinct)]
        present = [len(cell) > LONGEST_MISSING or not is_missing(cell) for cell in cells]
        if set(cells[:3]) - {""} == {NOT_AVAILABLE} and not any(present):
            present = [cell == NOT_AVAILABLE for cell in cells]  # no gaps, but a lookup that failed
        filled = list(compress(cells, present))
        return cls(cells, codes, present, filled, marks_that_fit(filled))

    def spread(self, parsed: Any) -> Any:
        """A value per row, from a value per filled cell."""
        place = np.full(len(self.cells) + 1, -1)
        place[np.flatnonzero(self.present)] = np.arange(len(parsed))
        return take(parsed, place[self.codes], allow_fill=True)


def as_word(cell: Any) -> str:
    if type(cell) is not str and isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else repr(float(cell)).removesuffix(".0")
    return normalize("NFC", str(cell)).rstrip("\0").strip()


def as_text(column: pd.Series) -> pd.Series:
    """The column as labels: 1.0 is "1" and a blank is ""."""
    codes, distinct = pd.factorize(column)
    words = np.array([*map(as_word, distinct), ""], dtype=object)
    return pd.Series(words[codes], index=column.index, dtype="str", name=column.name)


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "fiuM"


def refuse(column: pd.Series, at: Any, source: str, cause: str) -> NoReturn:
    """Name the cell at this position, by its row in the user's file."""
    cell = as_word(column.iloc[at]) if pd.notna(column.iloc[at]) else ""
    shown = repr(cell) if cell else "a blank"
    cause = TOTALS if is_total(cell) else why_uncalculated(cell) or cause
    raise StudyError(f"{source}, row {column.index[at]}, column {column.name!r}: {shown} {cause}")


def as_numbers(column: pd.Series, source: str) -> Floats:
    """The numbers of a typed column, or an error at the cell that is none."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float)
    words = as_text(column)
    odd = (at for at, cell in enumerate(words) if not (is_missing(cell) or is_number(cell)))
    refuse(column, next(odd, (words != "").argmax()), source, "is not a number")


def typed(frame: pd.DataFrame, source: str, spelling: Spelling) -> pd.DataFrame:
    """The frame with each column as float64, datetime64 (with its zone, if any) or str."""
    columns: dict[str, Any] = {}
    words: dict[str, _Words] = {}
    for name, column in frame.items():
        columns[name] = _already_typed(column, spelling)
        if columns[name] is None:
            words[name] = _Words.of(column, spelling.missing)
    marks = {each.marks for each in words.values() if len(each.marks) == 1}
    if words and any(c.dtype.kind == "f" and (np.modf(c)[0] > 0).any() for c in _known(columns)):
        marks.add(".")
    for name, each in words.items():
        columns[name] = _parse(frame[name], each, marks, source, spelling)
    codes = [float(code) for code in spelling.missing if is_number(code, ".") and "," not in code]
    for name, values in columns.items() if codes else ():
        if values.dtype.kind == "f":
            columns[name] = np.where(is_code(values, codes), np.nan, values)
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _known(columns: dict[str, Any]) -> list[np.ndarray]:
    return [values for values in columns.values() if values is not None]


def _already_typed(column: pd.Series, spelling: Spelling) -> Any:
    if column.dtype.kind == "M":
        return storable(column).array
    if column.dtype.kind == "m":
        return (column / pd.Timedelta(days=1)).to_numpy(float)
    if column.dtype.kind in "fiu":
        whole_dates = spelling.date_format == "%Y%m%d" and column.dropna().between(1e7, 3e7).all()
        return None if whole_dates else column.to_numpy(float, na_value=np.nan)
    return None


def _parse(
    column: pd.Series, words: _Words, table_marks: set[str], source: str, spelling: Spelling
) -> Any:
    def refuse_cell(cell: str, cause: str) -> NoReturn:
        refuse(column, np.argmax(words.codes == words.cells.index(cell)), source, cause)

    try:
        dates = parse_dates(words.filled, spelling.date_format)
    except DateError as error:
        refuse_cell(*error.args)
    if dates is not None:
        return words.spread(dates.array)
    if not all(map(is_number, [] if words.marks else words.filled)):
        return pd.array(np.array([*words.cells, ""], dtype=object)[words.codes], dtype="str")
    mark = spelling.decimal or words.marks
    if len(mark) == 2 and len(table_marks) == 1:
        (mark,) = table_marks
    if len(mark) == 2:
        doubtful = (c for c in words.filled if "," in c or (spelling.semicolons and "." in c))
        if cell := next(doubtful, ""):
            refuse_cell(cell, "may hold decimals or thousands; set `decimal` to '.' or ','")
    mark = mark[:1] or "."
    if mark not in words.marks:
        cell = next(cell for cell in words.filled if not is_number(cell, mark))
        refuse_cell(cell, f"is not a number with {mark!r} as its decimal mark, like the others")
    return words.spread(parse_numbers(words.filled, mark))
