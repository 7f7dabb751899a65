"""Daily river temperature from air temperature, after Caissie et al. (1998).

    T_w(s) = a1 + a2 sin(2π (s − s0) / 365) + R_w(s)
    lecture:  R_w(s) = K R_a(s) + ε,    ε ~ N(0, σ²)
    markov:   R_w(s) = A1 R_w(s − 1) + A2 R_w(s − 2) + K(s) R_a(s) + weather(s) + ε

s is the day of the year, and R_a is the air temperature less its own sinusoid.
K(s) = K + K_sin sin(2π s / 365) + K_cos cos(2π s / 365). The floor acts on T_w, and not on R_w.
"""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stochcal.builtin.river.season import YEAR, annual_columns, seasonal_fit
from stochcal.builtin.river.weather import LAGS, weather
from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored

Parameters = Mapping[str, Any]
"""Numbers, or an array each for a batch."""


def is_stable(parameters: Parameters) -> Flags:
    """Whether the Markov recursion forgets its past."""
    first, second = parameters["A1"], parameters["A2"]
    return np.asarray((np.abs(first) + second < 1) & (second > -1))


def gain(parameters: Parameters) -> Floats:
    """The water's settled response to a lasting degree of warmer air."""
    total = parameters["K"] + sum(parameters.get(name, 0) for name in LAGS)
    return np.asarray(total / (1 - parameters["A1"] - parameters["A2"]))


@stored("river_model", "air markov floored k_varies has_weather")
class RiverModel:
    air: pd.DataFrame
    """`date` and `value`, in order of date. The output has the same days."""
    markov: bool = False
    floored: bool = False
    k_varies: bool = False
    has_weather: bool = False

    @property
    def digest(self) -> str:
        days, values = self.air["date"].to_numpy("datetime64[D]"), self.air["value"].to_numpy()
        form = bytes([self.markov, self.floored, self.k_varies])
        # The anomalies too, since they come from code that is no part of the simulator's own key.
        series = days, values, self._forcing.round(9) + 0.0, self._annual.round(9) + 0.0
        return hashlib.sha256(form + b"".join(each.tobytes() for each in series)).hexdigest()

    @cached_property
    def day(self) -> Integers:
        """Each output's day, counted from the first."""
        return (self.air["date"] - self.air["date"].iloc[0]).dt.days.to_numpy()

    @cached_property
    def terms(self) -> dict[str, Floats]:
        """What drives R_w on each day, under the name of its weight."""
        anomaly = seasonal_fit(self.air["date"], self.air["value"].to_numpy())[1]
        names = ("K", "K_sin", "K_cos") if self.k_varies else ("K",)
        own = dict(zip(names, self._annual.T * anomaly, strict=False))
        return own | weather(self.air) if self.has_weather else own

    def unfloored_mean(self, parameters: Parameters) -> Floats:
        """E T_w before the floor, days × batch. Through a gap the air follows its sinusoid."""
        a1, a2, s0 = (np.atleast_1d(parameters[name]) for name in ("a1", "a2", "s0"))
        start = 2 * np.pi * s0 / YEAR
        mean = self._annual @ np.array([a1, a2 * np.cos(start), -a2 * np.sin(start)])
        weights = np.array([np.atleast_1d(parameters[name]) for name in self.terms])
        forced = self._forcing @ weights
        mean += self._remembered(forced, self.day, parameters) if self.markov else forced
        return mean

    def noise_sd(self, parameters: Parameters) -> Floats:
        """The sd that ε gives R_w."""
        sigma = np.atleast_1d(parameters["sigma"])
        if not self.markov:
            return sigma
        first, second = parameters["A1"], parameters["A2"]
        return sigma / np.sqrt((1 - second**2) * (1 - (first / (1 - second)) ** 2))

    def __call__(self, parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
        if self.markov and not is_stable(parameters):
            raise ValueError("the recursion is unstable unless |A1| + A2 < 1 and A2 > −1")
        water = self.unfloored_mean(parameters)[:, 0] + self._noise(parameters, rng)
        water = np.maximum(water, 0) if self.floored else water
        return pd.DataFrame({"state": "water", "date": self.air["date"], "value": water})

    def _noise(self, parameters: dict[str, float], rng: np.random.Generator) -> Floats:
        if not self.markov:
            return rng.normal(0, parameters["sigma"], len(self.day))
        shocks = rng.normal(0, parameters["sigma"], (self.day[-1] + 1, 1))
        # The first two days are drawn from the stationary law, so that no day is special.
        sd, lag_one = self.noise_sd(parameters), parameters["A1"] / (1 - parameters["A2"])
        shocks[0] *= sd / parameters["sigma"]
        shocks[1] *= sd / parameters["sigma"] * np.sqrt(1 - lag_one**2)
        shocks[1] += (lag_one - parameters["A1"]) * shocks[0]
        return self._remembered(shocks, np.arange(len(shocks)), parameters)[self.day, 0]

    @staticmethod
    def _remembered(forced: Floats, day: Integers, parameters: Parameters) -> Floats:
        from stochcal.builtin.river.loops import recur

        lags = (np.array(parameters[name], float, ndmin=1) for name in ("A1", "A2"))
        return recur(forced, day, *lags)

    @cached_property
    def _annual(self) -> Floats:
        return annual_columns(self.air["date"])

    @cached_property
    def _forcing(self) -> Floats:
        return np.column_stack([*self.terms.values()])
