"""Reading the cells of a text file or a workbook, with rows numbered as the user sees them."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from stochcal.errors import StudyError
from stochcal.limits import within_limit
from stochcal.study.tables import Table
from stochcal.tables.cells import as_word
from stochcal.tables.header import (
    ROWS_SEARCHED,
    Row,
    find_header,
    first_data_row,
    is_datum,
    usual_width,
)
from stochcal.tables.names import UNNAMED, listed, suggest

_SEPARATORS = ("\t", ";", "|", ",", " ")
_NO_SEPARATOR = "\x1f"
# A comment, but not #N/A or a label like #1; a code fence; Excel's `sep=;` line.
_COMMENT = re.compile(r"\n(?:[ \t]*#(?!N/A|[A-Z/0]+[!?]|[\d,;\t])|```|sep=.(?=\n))[^\n]*")


def read_file(path: Path, table: Table) -> tuple[pd.DataFrame, bool]:
    """The file's columns, not yet typed, and whether semicolons separate them."""
    workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    if path.is_file():
        within_limit(path.stat().st_size, f"bytes of {'xlsx' if workbook else 'text'}", table.name)
    if workbook:
        return _read_workbook(path, table), False
    if path.suffix.lower() in (".xls", ".ods", ".nc", ".parquet", ".gz", ".zip"):
        raise StudyError(f"{table.name}: save this table as CSV or xlsx")
    try:
        text = "\n" + path.read_text(table.encoding)
    except (UnicodeError, LookupError) as error:
        raise StudyError(
            f"{table.name} is not {table.encoding.removesuffix('-sig')} text; save it as UTF-8, "
            "or set `encoding`, such as cp1252 or utf-16"
        ) from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise StudyError(f"{path}: {error.strerror}") from error
    return _read_text(text, table)


def _read_text(text: str, table: Table) -> tuple[pd.DataFrame, bool]:
    """`text` starts with an empty line, so that a line's position is its number."""
    body = _COMMENT.sub("\n", text)
    lines = _first_lines(body)
    separator, rows, at = _layout(list(lines.values()), table)
    if at is None and lines:
        # NumPy and gnuplot write the header as the last comment.
        above = text.split("\n", min(lines))[:-1]
        comment = next((line for line in reversed(above) if line.strip()), "").lstrip("# \t")
        lines = {0: comment, **lines}
        separator, rows, at = _layout(list(lines.values()), table)
        at = at if at == 0 and len(rows[0]) == usual_width(rows) else None
    names, start = _names_and_start(rows, at, table)
    first = list(lines)[start]
    commas = separator != "," and any(re.search(r"\d,\d", cell) for r in rows[start:] for cell in r)
    as_words = separator == ";" or commas or table.decimal == ","
    try:
        cells = pd.read_csv(
            io.BytesIO(("\n" * first + body.split("\n", first)[-1]).encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(max(len(names), *map(len, rows[start:]))),
            skiprows=first,
            dtype=object if as_words else None,
            na_values=[""],
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip().split("C error: ")[-1]
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) - 1), cause)
        raise StudyError(f"{table.name}: rows do not split evenly into columns: {cause}") from error
    cells.index = pd.RangeIndex(first, first + len(cells))
    return _named(cells, names, table, padded=separator == " "), separator == ";"


def _first_lines(text: str) -> dict[int, str]:
    filled = (line for line in enumerate(re.finditer(r"([^\n]*)\n?", text)) if line[1][1].strip())
    return {number: line[1] for number, line in islice(filled, ROWS_SEARCHED)}


def _split(line: str, separator: str) -> Row:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return list(map(as_word, cells))


def _layout(lines: list[str], table: Table) -> tuple[str, list[Row], int | None]:
    """The first separator that gives even rows under a header, the rows, and the header's place."""
    uneven = []
    for separator in _SEPARATORS:
        if 2 * sum(separator in line for line in lines) < len(lines):
            continue
        rows = [_split(line, separator) for line in lines]
        at = find_header(rows, table) if usual_width(rows) > 1 else None
        if at is not None and len(rows[at]) == usual_width(rows[at:]):
            if table.header or not any(map(is_datum, rows[at])) or not _has_lone_name(rows, at):
                return separator, rows, at
        elif at is not None:
            uneven.append((separator, rows, at))
    if uneven:
        return uneven[0]
    rows = [_split(line, _NO_SEPARATOR) for line in lines]
    at = find_header(rows, table)
    # Rows of several numbers look like one column of labels, but they only lack a header.
    several = at is not None and any(map(is_datum, re.split(r"[\s,;|]+", lines[at])))
    return _NO_SEPARATOR, rows, None if several else at


def _has_lone_name(rows: list[Row], at: int) -> bool:
    """Whether this is one column whose numbers were split at their decimal commas."""
    return at > 0 and len(rows[at - 1]) == 1 and all(map(is_datum, rows[at]))


def _read_workbook(path: Path, table: Table) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = pd.read_excel(
                path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise StudyError(f"{table.name} cannot be read as an xlsx workbook: {error}") from error
    cells = _choose_sheet(sheets, table)
    cells = cells.mask(cells == "").set_axis(cells.index + 1).dropna(axis=1, how="all")
    comments = cells.iloc[:, :1].map(lambda cell: bool(_COMMENT.match(f"\n{cell}"))).any(axis=1)
    cells = cells[~comments]
    rows = [list(map(as_word, row)) for row in cells.head(ROWS_SEARCHED).to_numpy()]
    names, start = _names_and_start(rows, find_header(rows, table), table)
    return _named(cells.iloc[start:].infer_objects(), names, table, padded=False)


def _choose_sheet(sheets: dict[str, pd.DataFrame], table: Table) -> pd.DataFrame:
    if table.sheet is not None:
        if table.sheet not in sheets:
            hint = suggest(table.sheet, sheets)
            raise StudyError(f"{table.name}: no sheet {table.sheet!r}; {hint}")
        return sheets[table.sheet]
    with_data = [
        name
        for name, cells in sheets.items()
        if len(cells) > 1 and any(is_datum(as_word(c)) for c in cells.to_numpy()[:200].flat)
    ]
    if len(with_data) > 1:
        raise StudyError(f"{table.name}: set `sheet` to one of {listed(with_data)}")
    return sheets[next(iter(with_data or sheets))]


def _names_and_start(rows: Sequence[Row], at: int | None, table: Table) -> tuple[Row, int]:
    if not any(map(any, rows)):
        raise StudyError(f"{table.name} is empty")
    if at is None and table.header:
        raise StudyError(f"{table.name}: no row has the {len(table.header)} columns of `header`")
    if at is None:
        raise StudyError(
            f"{table.name} has no header; name its columns with `header: [...]`, or, if its "
            "first row holds a coordinate's values, name that with `wide`"
        )
    if table.header:
        return table.header, at
    start = first_data_row(rows, at)
    if start is None:
        raise StudyError(f"{table.name} has no rows under its header")
    return rows[at], start


def _named(cells: pd.DataFrame, names: Row, table: Table, padded: bool) -> pd.DataFrame:
    """The data under their names, without blank rows, repeated headers and index columns."""
    blank = cells.isna().to_numpy()
    kept = ~blank.all(axis=1) & ~_notes(cells, blank, names)
    cells, blank = (cells, blank) if kept.all() else (cells[kept], blank[kept])
    if len(names) > blank.shape[1]:
        raise StudyError(f"{table.name} has {blank.shape[1]} columns, not {len(names)}")
    uneven = ~blank[:, len(names) :].all(axis=1)
    if padded:  # with spaces between cells, nothing says which one is missing
        uneven |= blank[:, : len(names)].any(axis=1)
    if uneven.any():
        raise StudyError(
            f"{table.name}, row {cells.index[uneven.argmax()]}: its cells do not match the "
            f"{len(names)} columns {listed(names)}"
        )
    used = [at for at, name in enumerate(names) if name or not _is_filler(cells.iloc[:, at])]
    cells = cells if len(used) == cells.shape[1] else cells.iloc[:, used]
    return cells.set_axis([names[at] or f"{UNNAMED} {at + 1}" for at in used], axis=1)


def _notes(cells: pd.DataFrame, blank: np.ndarray, names: Row) -> np.ndarray:
    """The rows that repeat the header, hold only spaces, or are a line of prose at the end."""
    notes = np.zeros(len(cells), dtype=bool)
    first: Any = cells.iloc[:, 0]
    if first.dtype.kind != "O":
        return notes
    for at in np.flatnonzero(np.asarray(first) == names[0]).tolist():
        notes[at] = list(map(as_word, cells.iloc[at]))[: len(names)] == list(names)
    for at in reversed(range(len(cells) if len(names) > 1 else 0)):
        word = as_word(first.iloc[at])
        if not blank[at, 1:].all() or is_datum(word) or (word and " " not in word):
            break
        notes[at] = True
    return notes


def _is_filler(column: pd.Series) -> bool:
    """Whether an unnamed column is empty, or counts the rows as R and pandas do."""
    count = pd.to_numeric(column, errors="coerce").to_numpy(float)
    return bool(column.isna().all() or (count[0] in (0, 1) and (np.diff(count) == 1).all()))
