"""Dates as people spell them."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd

from stochcal.data.tables.zones import in_utc, offset_of, zoned

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SPELLING = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d[\d:.]*\s?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?))?",
    re.IGNORECASE,
)
_ZONE = r"Z|UTC|[-+]\d\d?:?(?:\d\d)?"
_ZONE_AFTER_TIME = re.compile(rf":\d\d(?:\.\d*)?\s?(?:[ap]m)? ?({_ZONE})$", re.I | re.MULTILINE)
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


def parse_dates(cells: Sequence[str], date_format: str | None) -> pd.DatetimeIndex | None:
    """The cells as dates, in their time zone if they have one, or None for anything else."""
    if date_format:
        date_format = re.sub(r"(?<!%)(?:Z|[-+]\d\d:\d\d)$", "%z", date_format)
    instants = _instants(cells, date_format)
    if instants is None:
        return None
    zones = _ZONE_AFTER_TIME.findall("\n".join(cells))
    if not zones:
        named = date_format and "%z" in date_format.lower() and _fits(cells[0], date_format)
        return pd.DatetimeIndex(instants, tz="UTC" if named else None)
    if len(zones) < len(cells):
        plain = next(cell for cell in cells if not _ZONE_AFTER_TIME.search(cell))
        raise DateError(plain, "has no time zone, unlike other times in its column")
    codes, distinct = pd.factorize(np.array(zones, dtype=object))
    return zoned(instants, np.array([*map(offset_of, distinct)], dtype="m8[s]")[codes])


def _instants(cells: Sequence[str], date_format: str | None) -> np.ndarray | None:
    if date_format and any(_fits(cell, date_format) for cell in cells[:20]):
        dates = pd.to_datetime(pd.Index(cells), format=date_format, errors="coerce", utc=True)
        if dates.hasnans:
            raise DateError(cells[dates.isna().argmax()], f"does not fit {date_format}")
        return in_utc(dates)
    if 2 * sum(bool(_SPELLING.fullmatch(cell)) for cell in cells[:20]) <= len(cells[:20]):
        return parse_months(cells)
    dates = pd.to_datetime(pd.Index(cells), format="ISO8601", errors="coerce", utc=True)
    return _spelled_dates(cells) if dates.hasnans else in_utc(dates)


def parse_months(cells: Sequence[str]) -> np.ndarray | None:
    """The first of each month, if all cells are months and they are not seasons like 2010-11."""
    if not cells or not all(map(_WHOLE_MONTH.fullmatch, cells)):
        return None
    if all(cell[:4].isdecimal() and cell[5:] == str(int(cell[:4]) + 1)[2:] for cell in cells):
        return None
    readings = (pd.to_datetime(_words(cells), format=f, errors="coerce") for f in _MONTH_FORMATS)
    return next((in_utc(reading) for reading in readings if not reading.hasnans), None)


def _fits(cell: str, date_format: str) -> bool:
    try:
        datetime.strptime(cell, date_format)
    except ValueError, re.error:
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
    clock = in_utc(pd.to_datetime(pd.Index(times), format="mixed", errors="coerce", utc=True))
    if np.isnat(clock).any():
        raise DateError(cells[int(np.isnat(clock).argmax())], "is not a time of day")
    return _days(days, cells) + (clock - np.datetime64("2000-01-01"))


def _days(days: list[str], cells: Sequence[str]) -> np.ndarray:
    """The one reading that fits all days."""
    words = _words(days)
    # Nobody writes the month first with dots.
    formats = [f for f in _FORMATS if not (f.startswith("%m") and "." in days[0])]
    readings = [in_utc(pd.to_datetime(words, format=f, errors="coerce")) for f in formats]
    best = min(readings, key=lambda reading: np.isnat(reading).sum())
    if np.isnat(best).any():
        raise DateError(
            cells[int(np.isnat(best).argmax())], "is not a date in the form of the others"
        )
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
