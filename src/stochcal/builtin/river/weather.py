"""What the water answers besides the day's own air: the days around it, and the winter's frost."""

from itertools import accumulate

import numpy as np
import pandas as pd

from stochcal.builtin.river.season import annual_columns, seasonal_fit
from stochcal.core.arrays import Floats

LAGS, FROST = ("K_next", "K_week"), ("K_thaw", "K_ice")
# A degree-day above zero undoes four below, and fifty of frost close most of a river.
_WEEK, _THAW, _CLOSED = 7, 4, 50
_HARMONICS = 5


def weather(air: pd.DataFrame) -> dict[str, Floats]:
    """Each term on the air's days, under its weight's name. A mild climate has no frost terms."""
    calendar = pd.Series(pd.date_range(air["date"].iloc[0], air["date"].iloc[-1]))
    anomaly = seasonal_fit(air["date"], air["value"].to_numpy())[1]
    known = calendar.isin(air["date"]).to_numpy()
    daily = pd.Series(anomaly, calendar.index[known]).reindex(calendar.index, fill_value=0)
    terms = {
        "K_next": daily.shift(-1, fill_value=0).to_numpy()[known],
        "K_week": daily.ewm(alpha=1 / _WEEK).mean().to_numpy()[known],
    }
    usual = np.linalg.lstsq(annual_columns(air["date"]), air["value"])[0]
    degrees = annual_columns(calendar) @ usual + daily.to_numpy()
    frost = pd.Series(frost_degree_days(degrees)) / _CLOSED
    if frost.max() > 1:
        # Smoothed, or the day-to-day steps would set a weight that is meant for whole winters.
        severity = frost.pow(0.5).ewm(alpha=1 / _WEEK).mean()[known]
        raw = np.column_stack([severity, -np.expm1(-frost.to_numpy()[known]) * air["value"]])
        # What comes every year is the periodic δ's.
        cycle = annual_columns(air["date"], _HARMONICS)
        terms |= zip(FROST, (cycle @ np.linalg.lstsq(cycle, raw)[0] - raw).T, strict=True)
    return terms


def frost_degree_days(air: Floats) -> Floats:
    """The frost that is stored in snow and ice at the end of each day."""
    spent = np.where(air < 0, air, _THAW * air)
    return np.array([*accumulate(spent, lambda store, day: max(store - day, 0), initial=0.0)][1:])
