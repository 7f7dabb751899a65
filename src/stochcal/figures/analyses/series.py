"""Cut a table of points into series along its last coordinate."""

import pandas as pd

from stochcal.data.grid import axes
from stochcal.data.tables import DEFAULT_STATE
from stochcal.data.tables.keys import shown


def series_of(table: pd.DataFrame, keys: list[str]) -> list[tuple[str, dict, str | None]]:
    """Each one's title, the values that it holds fixed, and its axis. `keys` begin with `state`."""
    axis = next(iter(axes(table[keys])[::-1]), None)
    fixed = table[[key for key in keys if key != axis]].drop_duplicates().to_dict("records")
    return [(_title(own), own, axis) for own in fixed]


def rows_of(table: pd.DataFrame, fixed: dict) -> pd.DataFrame:
    same = [
        (table[key] == value) | table[key].isna() for key, value in fixed.items() if key in table
    ]
    return table[pd.concat(same, axis=1).all(axis=1)] if same else table


def _title(fixed: dict) -> str:
    words = (value if key == "state" else f"{key} = {shown(value)}" for key, value in fixed.items())
    return ", ".join(word for word in words if word != DEFAULT_STATE)
