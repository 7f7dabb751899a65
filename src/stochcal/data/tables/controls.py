"""Controllable inputs: columns of an ensemble's design that the observations have too."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.core.limits import outputs_within_limits
from stochcal.data.tables.keys import describe, distinct_rows
from stochcal.data.tables.names import find_column, listed
from stochcal.data.tables.netcdf import is_array, read_array
from stochcal.data.tables.outputs import OutputReader
from stochcal.data.tables.read import read_rows
from stochcal.data.tables.scattered import ANY_DESIGN, allows_gaps
from stochcal.data.tables.zones import as_written, in_utc
from stochcal.study.tables import Table


def find_controls(
    rows: pd.DataFrame, outputs: Table, reader: OutputReader, one_file: bool
) -> list[str]:
    """Those of the design's columns that say where a run was made, and are no parameters."""
    shared = [name for name in rows if _is_observed(rows[name], reader)]
    if not shared:
        return []
    made = read_array(outputs)[1] if is_array(outputs) else read_rows(outputs)

    def changes_within_a_run(name: str) -> bool:
        column = find_column(name, made)
        if column is None:
            return reader.heads_columns(name, list(made.columns))
        if "run" in made:
            return bool(made.groupby("run")[column].nunique().max() > 1)
        return not one_file

    return [name for name in shared if not changes_within_a_run(name)]


def _is_observed(column: pd.Series, reader: OutputReader) -> bool:
    name = find_column(str(column.name), reader.candidates)
    observed = name and find_column(name, reader.observations)
    if not observed or column.nunique() < 2:
        return False
    # Both tables may well have notes, or the date on which a row was made.
    theirs = reader.observations[observed]
    if column.dtype.kind == theirs.dtype.kind == "M":
        return any(np.isin(clock(theirs), clock(column)).any() for clock in (in_utc, as_written))
    return column.dtype.kind == "f" or bool(theirs.isin(column).any())


def without(reader: OutputReader, controls: list[str]) -> OutputReader:
    """The reader of a single run's outputs."""
    observed = [find_column(name, reader.observations) for name in controls]
    return replace(
        reader,
        observations=reader.observations.drop(columns=observed),
        coordinates=reader.coordinates
        and [name for name in reader.coordinates if not find_column(name, controls)],
    )


def fold(
    settings: pd.DataFrame,
    controls: pd.DataFrame,
    grid: pd.DataFrame,
    values: Floats,
    scattered: bool | None,
    source: str,
) -> tuple[Integers, pd.DataFrame, Floats]:
    """Join one setting's runs across the controls, which become coordinates.

    `settings`, `controls` and `values` have a row per run. The result is each joined run's first
    member, a row per output, and joined runs × outputs.
    """
    levels, level = distinct_rows(controls)
    setting = distinct_rows(settings)[1]
    replicate = pd.Series(level).groupby([setting, level]).cumcount().to_numpy()
    _, first, joined = np.unique(
        setting * len(level) + replicate, return_index=True, return_inverse=True
    )
    filled = len(level) / (len(first) * len(levels))
    if filled < 1 and not allows_gaps(scattered, filled):
        short = np.bincount(joined).argmin()
        lacking = np.setdiff1d(np.arange(len(levels)), level[joined == short])[0]
        raise StudyError(
            f"{source}: {listed(controls)} is in the observations too, so it is a controllable "
            f"input, but {describe(settings, first[short])} lacks a run at "
            f"{describe(levels, lacking)}; run each setting equally often at each value, or "
            f"give it a prior if it is a parameter; {ANY_DESIGN}"
        )
    if filled < 1 and scattered is None:
        _refuse_confounded(settings, controls, source)
    outputs_within_limits(len(levels) * len(grid), len(first), source)
    cube = np.full((len(first), len(levels), len(grid)), np.nan)
    cube[joined, level] = values
    keys = levels.merge(grid, how="cross")[[*grid.columns, *levels.columns]]
    return first, keys, cube.reshape(len(first), -1)


def _refuse_confounded(settings: pd.DataFrame, controls: pd.DataFrame, source: str) -> None:
    """A column that rises or falls with a parameter is more likely derived from it than a site."""
    for (control, places), (name, values) in product(controls.items(), settings.items()):
        ranks = places.rank().to_numpy()
        if any(np.array_equal(ranks, (sign * values).rank()) for sign in (1, -1)):
            raise StudyError(
                f"{source}: {control!r} is in the observations too, so it is a controllable input, "
                f"but it moves in step with {name!r}, so the runs cannot tell their effects apart; "
                "vary them separately, or leave one out with `ignore`"
            )
