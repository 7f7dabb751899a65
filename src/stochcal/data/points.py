"""The points to predict at, with the errors that their observations would have."""

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.grid import locate
from stochcal.data.tables import read_points
from stochcal.data.tables.cells import as_numbers
from stochcal.data.tables.read import in_our_units
from stochcal.study.tables import Table


def default_points(grid: pd.DataFrame, table: Table | None, anywhere: bool = False) -> pd.DataFrame:
    """The grid, then the study's `predict`. A point comes once for each sd that it is given."""
    if table is None:
        return grid
    asked = in_our_units(read_points(table).assign(value=np.nan), table)
    points = pd.concat([grid, with_sd(grid, asked, table.name, anywhere)], ignore_index=True)
    first = points.groupby(list(grid.columns), dropna=False)["sd"].transform("first")
    return points.fillna({"sd": first}).drop_duplicates(ignore_index=True)


def with_sd(
    grid: pd.DataFrame, points: pd.DataFrame, source: str, anywhere: bool = False
) -> pd.DataFrame:
    """The grid's columns, and `sd`, which is NaN where none is stated."""
    points = locate(grid, points, source, anywhere).points.reindex(columns=[*grid.columns, "sd"])
    sd = as_numbers(points["sd"], source)
    if (faulty := (sd <= 0) | np.isinf(sd)).any():
        raise StudyError(f"{source}: {sd[faulty][0]:g} is not a positive, finite sd")
    return points.assign(sd=sd).reset_index(drop=True)
