"""Matching the names of columns, whatever their case and spaces."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from stochcal.core.errors import StudyError

DEFAULT_STATE = "value"
RESERVED = ("state", "value", "sd", "run", "replicate")
EXPERIMENT = "experiment"
CENSORED, TRIALS, OF_EXPERIMENT = ADDED = "(censored)", "(trials)", "(experiment)"
"""Columns that are added to the observations, and are no coordinates."""
UNNAMED = "unnamed column"
TIMES = ("t", "time", "date", "year", "month", "week", "day", "hour", "minute", "step")
TOTALS = "looks like a row of totals or averages; delete that row"
_TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
_OF_PREDICTIONS = ("quantity", "mean", "lower", "upper", "replicate_sd")


def is_total(cell: str) -> bool:
    return _TOTAL.fullmatch(cell) is not None


def as_coordinate(name: str) -> str:
    """A name that no column of the predictions has. It still matches the user's own."""
    return f"{name}_" if name in _OF_PREDICTIONS else name


def plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column with this name, or else the only one that differs in case and spaces alone."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if plain(column) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def require_column(name: str, columns: Iterable[str], source: str) -> str:
    columns = list(columns)
    found = find_column(name, columns)
    if found is None:
        raise StudyError(f"{source}: no column {name!r}; {suggest(name, columns)}")
    return found


def closest(name: str, known: Iterable[str]) -> str | None:
    by_plain = {plain(each): each for each in known}
    close = get_close_matches(plain(name), by_plain, n=1, cutoff=0.7)
    return by_plain[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = closest(name, known)
    return f"did you mean {close!r}?" if close else f"found {listed(known)}"


def listed(names: Iterable[str], limit: int = 12) -> str:
    names = list(names)
    return (", ".join(map(repr, names[:limit])) or "none") + (", …" if len(names) > limit else "")
