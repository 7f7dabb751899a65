"""Dates as people spell them."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

DATE_TYPE = "datetime64[us]"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SPELLING = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d[\d:.]*\s?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?))?",
    re.IGNORECASE,
)
_WHOLE_MONTH = re.compile(rf"\d{{4}}[-/]\d\d|\d\d?/\d{{4}}|{_MONTH}[-/, ]*\d{{4}}", re.IGNORECASE)
_MONTH_FORMATS = ("%Y %m", "%m %Y", "%b %Y")
_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y"),
)


class DateError(ValueError):
    """A cell, and why it gives no one date."""


def is_date(cell: str) -> bool:
    return bool(_SPELLING.fullmatch(cell) or _WHOLE_MONTH.fullmatch(cell))


def naive(dates: pd.Series | pd.Index) -> np.ndarray:
    """Dates in one resolution; those with a time zone in UTC."""
    return pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None).to_numpy(DATE_TYPE)


def parse_dates(cells: Sequence[str], date_format: str | None) -> np.ndarray | None:
    """The cells as dates, or None for a column of something else."""
    if date_format and any(_fits(cell, date_format) for cell in cells[:20]):
        dates = pd.to_datetime(pd.Index(cells), format=date_format, errors="coerce", utc=True)
        if dates.hasnans:
            raise DateError(cells[dates.isna().argmax()], f"does not fit {date_format}")
        return naive(dates)
    if 2 * sum(bool(_SPELLING.fullmatch(cell)) for cell in cells[:20]) <= len(cells[:20]):
        return parse_months(cells)
    dates = pd.to_datetime(pd.Index(cells), format="ISO8601", errors="coerce", utc=True)
    return _spelled_dates(cells) if dates.hasnans else naive(dates)


def parse_months(cells: Sequence[str]) -> np.ndarray | None:
    """The first of each month, if all cells are months and they are not seasons like 2010-11."""
    if not cells or not all(map(_WHOLE_MONTH.fullmatch, cells)):
        return None
    if all(cell[:4].isdecimal() and cell[5:] == str(int(cell[:4]) + 1)[2:] for cell in cells):
        return None
    readings = (pd.to_datetime(_words(cells), format=f, errors="coerce") for f in _MONTH_FORMATS)
    return next((naive(reading) for reading in readings if not reading.hasnans), None)


def _fits(cell: str, date_format: str) -> bool:
    try:
        datetime.strptime(cell, date_format)
    except (ValueError, re.error):
        return False
    return True


def _spelled_dates(cells: Sequence[str]) -> np.ndarray:
    days, times = [], []
    for cell in cells:
        parts = _SPELLING.fullmatch(cell)
        if parts is None:
            raise DateError(cell, "is not a date")
        days.append(parts["day"])
        times.append(f"2000-01-01 {parts['time'] or '00:00'}")
    clock = naive(pd.to_datetime(pd.Index(times), format="mixed", errors="coerce", utc=True))
    if np.isnat(clock).any():
        raise DateError(cells[np.isnat(clock).argmax()], "is not a time of day")
    return _days(days, cells) + (clock - np.datetime64("2000-01-01"))


def _days(days: list[str], cells: Sequence[str]) -> np.ndarray:
    """The one reading that fits all days."""
    words = _words(days)
    # Nobody writes the month first with dots.
    formats = [f for f in _FORMATS if not (f.startswith("%m") and "." in days[0])]
    readings = [naive(pd.to_datetime(words, format=f, errors="coerce")) for f in formats]
    best = min(readings, key=lambda reading: np.isnat(reading).sum())
    if np.isnat(best).any():
        raise DateError(cells[np.isnat(best).argmax()], "is not a date in the form of the others")
    for reading in readings:
        if not np.isnat(reading).any() and (reading != best).any():
            raise DateError(
                cells[(reading != best).argmax()],
                "may have the day or the month first; set `date_format`, such as '%d/%m/%Y'",
            )
    return best


def _words(dates: Sequence[str]) -> pd.Index:
    """Each date's numbers and the first three letters of its month, between spaces."""
    parts = (re.findall(r"\d+|[A-Za-z]+", date) for date in dates)
    return pd.Index([" ".join(w[:3] if w.isalpha() else w for w in words) for words in parts])
