"""An ensemble's table of settings."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.core.limits import within_limit
from stochcal.data.tables.cells import as_numbers, is_text, refuse
from stochcal.data.tables.header import is_datum
from stochcal.data.tables.names import UNNAMED, find_column, is_total, listed, plain, require_column
from stochcal.data.tables.uncalculated import is_uncalculated, why_uncalculated
from stochcal.data.tables.wide import holds_numbers
from stochcal.study.tables import Table

BOOKKEEPING = ("run", "replicate", "wave", "seed")
_OF_THE_POSTERIOR = ("chain", "draw")
_IDENTIFIERS = {
    "id",
    "index",
    "run",
    "case",
    "member",
    "sample",
    "sim",
    "simulation",
    "job",
    "seed",
}


def without_outputs(rows: pd.DataFrame, outputs: Table, observed: pd.DataFrame) -> pd.DataFrame:
    """For a file that holds both tables, so that no output is taken for a parameter."""
    names = [outputs.value or "value", "sd", *outputs.states.values(), *observed.columns]
    names += list(observed["state"].unique())
    taken = {find_column(name, rows) for name in names} - set(BOOKKEEPING)
    return rows[[name for name in rows.columns if name not in taken and not is_datum(name)]]


def read_settings(rows: pd.DataFrame, parameters: list[str], source: str) -> pd.DataFrame:
    """The columns that the study names, and the other columns of numbers that vary."""
    if "run" in rows:
        refuse_bad_names(rows["run"], source)
    named = {require_column(name, rows, source): name for name in parameters}
    settings = {}
    for name, column in rows.items():
        # One error, such as #REF!, may stand in every row for numbers that differed.
        differs = column.nunique() > 1 or (
            is_text(column) and bool(why_uncalculated(column.iloc[0]))
        )
        varies = name not in BOOKKEEPING and differs and holds_numbers(column)
        if name in named or varies:
            if UNNAMED in name:
                raise StudyError(f"{source}: {name} needs a name, such as `run`")
            if name not in named and _is_counter(column) and _has_rival(rows, name):
                raise StudyError(
                    f"{source}: {name!r} seems to number the runs; say so with `run`, or leave it "
                    "out with `ignore`, or give it a prior if it is a parameter"
                )
            if name in _OF_THE_POSTERIOR:
                raise StudyError(
                    f"{source}: a parameter cannot be named {name!r}; rename it with `columns`, "
                    "or leave it out with `ignore`"
                )
            settings[named.get(name, name)] = _finite(column, source)
        elif name not in BOOKKEEPING and _is_switch(column):
            raise StudyError(
                f"{source}: the runs differ in {name!r} ({listed(column.unique(), 3)}), which is "
                "not a number; give it `prior: categorical`, keep one kind, or `ignore` it"
            )
    if not settings:
        raise StudyError(f"{source} has no column of numbers that varies between runs")
    within_limit(len(settings), "parameters", source)
    table = pd.DataFrame(settings)[list(dict.fromkeys([*parameters, *settings]))]
    within_limit(len(table.drop_duplicates()), "settings", source)
    return table


def _is_counter(column: pd.Series) -> bool:
    """Distinct whole numbers that count from 0 or 1, or that are named as identifiers are."""
    if is_text(column) or not column.is_unique or not (column % 1 == 0).all():
        return False
    counts = column.min() in (0, 1) and column.max() - column.min() == len(column) - 1
    return counts or not _IDENTIFIERS.isdisjoint(plain(str(column.name)).split())


def _has_rival(rows: pd.DataFrame, name: str) -> bool:
    """With nothing else to calibrate, 1, 2, 3, … can only be the parameter."""
    others = rows.drop(columns=[name, *BOOKKEEPING], errors="ignore").select_dtypes("number")
    return bool((others.nunique() > 1).any())


def _is_switch(column: pd.Series) -> bool:
    """A few words that each stand on many rows, unlike notes or the names of files."""
    counts = column.value_counts()
    return is_text(column) and "" not in counts and len(counts) > 1 and counts.min() >= 3


def _finite(column: pd.Series, source: str) -> Floats:
    values = as_numbers(column, source)
    if not np.isfinite(values).all():
        refuse(column, np.isfinite(values).argmin(), source, "is not a finite number")
    return values


def read_waves(rows: pd.DataFrame, settings: pd.DataFrame, source: str) -> Integers:
    if "wave" not in rows or "wave" in settings:
        return np.zeros(len(rows), dtype=np.int64)
    waves = np.nan_to_num(as_numbers(rows["wave"], source))
    return np.unique(waves, return_inverse=True)[1]


def refuse_bad_names(run: pd.Series, source: str) -> None:
    if is_text(run):
        bad = run.isin(
            ["", *(name for name in run.unique() if is_total(name) or is_uncalculated(name))]
        )
    else:
        bad = run.isna()
    if bad.any():
        refuse(run, bad.argmax(), source, "is not the name of a run")
