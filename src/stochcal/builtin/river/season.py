"""The annual sinusoid, mean + amplitude sin(2π (s − s0) / 365), at day s of the year."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats

YEAR = 365


def annual_columns(dates: pd.Series, harmonics: int = 1) -> Floats:
    """Days × (1, then each harmonic's sine and cosine)."""
    angle = 2 * np.pi * dates.dt.day_of_year.to_numpy() / YEAR
    waves = (wave(n * angle) for n in range(1, harmonics + 1) for wave in (np.sin, np.cos))
    return np.column_stack([np.ones(len(angle)), *waves])


def seasonal_fit(dates: pd.Series, values: Floats) -> tuple[Floats, Floats]:
    """The least-squares sinusoid's mean, amplitude and s0, and the residuals."""
    columns = annual_columns(dates)
    mean, sine, cosine = coefficients = np.linalg.lstsq(columns, values)[0]
    start = np.arctan2(-cosine, sine) % (2 * np.pi) * YEAR / (2 * np.pi)
    return np.array([mean, np.hypot(sine, cosine), start]), values - columns @ coefficients


def longest_unseen(dates: pd.Series) -> int:
    """The most days in a row of the calendar on which none of these dates falls, in any year."""
    days = np.unique(dates.dt.day_of_year)
    return int(np.diff(days, append=days[0] + YEAR).max()) - 1
