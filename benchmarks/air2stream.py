"""air2stream's five-parameter model (Toffolon & Piccolroaz 2015), fitted by least squares.

    dT/dt = a1 + a2 T_air − a3 T + a6 cos(2π (t / year − a7)),    T ≥ 0

It takes Crank–Nicolson steps of a day. The cosine is written as a sine and a cosine, which spares
the search a phase.
"""

import numpy as np
import pandas as pd
from numba import njit
from scipy import optimize


@njit
def _solved(forcing: np.ndarray, rate: float, first: float) -> np.ndarray:
    water = np.full(len(forcing), first)
    for n in range(1, len(forcing)):
        gained = (forcing[n - 1] + forcing[n]) / 2
        water[n] = max((water[n - 1] * (1 - rate / 2) + gained) / (1 + rate / 2), 0)
    return water


def predicted(air: pd.Series, water: pd.Series, shift: int = 0) -> pd.Series:
    """For every day of `air`, from the days of `water`. With `shift` 1, by the next day's air."""
    daily = air.asfreq("D").interpolate().shift(-shift).ffill().bfill()
    angle = 2 * np.pi * daily.index.day_of_year / 365.25
    columns = np.column_stack([np.ones(len(daily)), daily, np.cos(angle), np.sin(angle)])
    seen = daily.index.get_indexer(water.index)

    def model(a: np.ndarray) -> np.ndarray:
        return _solved(columns @ a[:4], a[4], max(daily.iloc[0], 0.0))

    def fit(rate: float) -> optimize.OptimizeResult:
        start = rate * np.array([2, 0.7, 0, 0, 1])
        return optimize.least_squares(
            lambda a: model(a)[seen] - water.to_numpy(), start, x_scale="jac"
        )

    best = min(map(fit, (0.1, 0.3, 1)), key=lambda found: found.cost)
    return pd.Series(model(best.x), daily.index)
