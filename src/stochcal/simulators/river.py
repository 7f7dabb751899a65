"""Daily river temperature from air temperature, after Caissie et al. (1998).

    T_w(s) = a1 + a2 sin(2π (s − s0) / 365) + K R_a(s) + ε,    ε ~ N(0, σ²)

s is the day of the year, and R_a is the air temperature less its own sinusoid.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stochcal.arrays import Floats
from stochcal.errors import StudyError
from stochcal.study.priors import LogUniform, Prior, Uniform
from stochcal.study.river import RiverSimulator
from stochcal.tables import find_column, read_observations

YEAR = 365


def _angle(dates: pd.Series) -> Floats:
    return 2 * np.pi * dates.dt.day_of_year.to_numpy() / YEAR


def seasonal_fit(dates: pd.Series, values: Floats) -> tuple[Floats, Floats]:
    """The least-squares sinusoid's mean, amplitude and s0, and the residuals."""
    angle = _angle(dates)
    columns = np.column_stack([np.ones(len(angle)), np.sin(angle), np.cos(angle)])
    mean, sine, cosine = coefficients = np.linalg.lstsq(columns, values)[0]
    start = np.arctan2(-cosine, sine) % (2 * np.pi) * YEAR / (2 * np.pi)
    return np.array([mean, np.hypot(sine, cosine), start]), values - columns @ coefficients


def _dates(table: pd.DataFrame, name: str) -> pd.Series:
    column = find_column("date", table.columns)
    if column is None or not pd.api.types.is_datetime64_any_dtype(table[column]):
        raise StudyError(f"{name} needs a column of dates; name it with `date: COLUMN`")
    return table[column]


@dataclass(frozen=True)
class RiverModel:
    dates: pd.Series
    air: Floats
    anomaly: Floats
    angle: Floats

    @classmethod
    def from_spec(cls, spec: RiverSimulator) -> "RiverModel":
        table = read_observations(spec.air).dropna(subset="value")
        dates = _dates(table, spec.air.name).reset_index(drop=True)
        return cls.from_air(dates, table["value"].to_numpy())

    @classmethod
    def from_air(cls, dates: pd.Series, air: Floats) -> "RiverModel":
        return cls(dates, air, seasonal_fit(dates, air)[1], _angle(dates))

    @property
    def digest(self) -> str:
        days = self.dates.to_numpy("datetime64[D]")
        return hashlib.sha256(days.tobytes() + self.air.tobytes()).hexdigest()

    def mean(self, parameters: Mapping[str, Any]) -> Floats:
        """For each day, and for each member of a batch if the parameters are arrays."""
        a2, start = parameters["a2"], 2 * np.pi * parameters["s0"] / YEAR
        return self._columns @ [
            parameters["a1"],
            a2 * np.cos(start),
            -a2 * np.sin(start),
            parameters["K"],
        ]

    @cached_property
    def _columns(self) -> Floats:
        return np.column_stack(
            [np.ones(len(self.air)), np.sin(self.angle), np.cos(self.angle), self.anomaly]
        )

    def __call__(self, parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
        water = rng.normal(self.mean(parameters), parameters["sigma"])
        return pd.DataFrame({"state": "water", "date": self.dates, "value": water})


def default_priors(spec: RiverSimulator, observations: pd.DataFrame) -> dict[str, Prior]:
    dates, water = _dates(observations, "the water record"), observations["value"].to_numpy()
    (mean, amplitude, start), residuals = seasonal_fit(dates, water)
    return {
        "a1": Uniform(low=mean - 5, high=mean + 5),
        "a2": Uniform(low=amplitude / 2, high=1.5 * amplitude),
        "s0": Uniform(low=start - 25, high=start + 25),
        "K": Uniform(low=0, high=1),
        "sigma": LogUniform(low=0.02, high=2 * residuals.std()),
    }
