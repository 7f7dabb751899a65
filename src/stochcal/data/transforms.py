"""Transforms that make a state's errors closer to Gaussian and of one size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats
from stochcal.core.errors import StudyError
from stochcal.data.tables import DEFAULT_STATE
from stochcal.data.tables.keys import describe
from stochcal.data.tables.names import ADDED, CENSORED, TRIALS
from stochcal.study.model import Study


@dataclass(frozen=True)
class Transform:
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    moments: Callable[[Floats, Floats], tuple[Floats, Floats]]
    """The mean and variance in the user's units, of a normal variable with the given ones."""
    sd: Callable[[Floats, Floats], Floats]
    """The transformed sd of a value with this sd."""
    lowest: float = -np.inf
    """Where the domain ends."""
    widest: float = np.inf
    """The most that a predicted error's transformed sd can be, since `back` may magnify it."""
    power: float = 1
    """Box and Cox's: the slope goes as the height above the domain's end to this power, less 1."""

    def slope(self, x: Floats) -> Floats:
        """Of `forward`, for x inside the domain."""
        return (self.power or 1) * (x - self.lowest) ** (self.power - 1)

    def predicted_sd(self, value: Floats, sd: Floats) -> Floats:
        """The same as `sd`, for a value that may be at or past the end of the domain."""
        with np.errstate(all="ignore"):
            return np.fmin(self.sd(np.maximum(value, self.lowest), sd), self.widest)

    def excludes(self, x: Floats) -> Flags:
        with np.errstate(all="ignore"):
            return (x <= self.lowest) & ~np.isfinite(self.forward(x))

    def continued(self, x: Floats, knot: Floats | float = 0) -> Floats:
        """`forward` for any x. It follows its tangent from `knot` above the domain's end downwards.

        Where the knot is 0, what lies outside is taken to the nearest value inside.
        """
        z = self.forward(np.where(self.excludes(x), np.nextafter(self.lowest, np.inf), x))
        if not np.any(knot):
            return z
        start, level, slope = self._tangent(knot)
        return np.where(x < start, level + slope * (x - start), z)

    def continued_back(self, z: Floats, knot: Floats) -> Floats:
        if not knot.any():
            return self.back(z)
        start, level, slope = self._tangent(knot)
        return np.where(z < level, start + (z - level) / slope, self.back(z))

    def continued_moments(self, mean: Floats, variance: Floats, knot: Floats) -> Floats:
        """`moments`, with a knot for each row."""
        moments, own = np.array(self.moments(mean, variance)), knot[:, 0] > 0
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        z = mean[own] + np.sqrt(variance[own]) * nodes[:, None, None]
        x = self.continued_back(z, knot[own])
        moments[0, own] = np.average(x, 0, weights)
        moments[1, own] = np.average((x - moments[0, own]) ** 2, 0, weights)
        return moments

    def _tangent(self, knot: Floats | float) -> tuple[Floats, Floats, Floats]:
        """Its point and its slope; NaN where the knot is 0."""
        height = np.where(knot, knot, np.nan)
        start = self.lowest + height
        return start, self.forward(start), self.sd(start, height) / height


def _lognormal(mean: Floats, variance: Floats, shift: float) -> tuple[Floats, Floats]:
    return np.exp(mean + variance / 2) - shift, np.expm1(variance) * np.exp(2 * mean + variance)


TRANSFORMS = {
    "none": Transform(lambda x: x, lambda x: x, lambda m, v: (m, v), lambda x, sd: sd),
    "log": Transform(np.log, np.exp, partial(_lognormal, shift=0), lambda x, sd: sd / x, 0, 1, 0),
    "log1p": Transform(
        np.log1p, np.expm1, partial(_lognormal, shift=1), lambda x, sd: sd / (1 + x), -1, 1, 0
    ),
    "sqrt": Transform(
        np.sqrt,
        lambda x: np.maximum(x, 0) ** 2,
        lambda m, v: (m**2 + v, 4 * m**2 * v + 2 * v**2),
        # The slope at zero is infinite, so it is taken no nearer to zero than the error allows.
        lambda x, sd: sd / (2 * np.sqrt(np.maximum(x, sd / 4))),
        0,
        power=0.5,
    ),
}


def transformed_states(study: Study, states: pd.Series) -> Iterator[tuple[Transform, Flags]]:
    for state in states.unique():
        if (name := study.transform_of(state)) != "none":
            yield TRANSFORMS[name], (states == state).to_numpy()


def transform_values(
    study: Study, states: pd.Series, values: Floats, knots: Floats | None = None
) -> Floats:
    """Transform each state's values, which run along the last axis, by `Transform.continued`."""
    changed = list(transformed_states(study, states))
    values = values.copy() if changed else values
    for transform, own in changed:
        values[..., own] = transform.continued(values[..., own], 0 if knots is None else knots[own])
    return values


def outside_domain(study: Study, states: pd.Series, values: Floats) -> Flags:
    outside = np.zeros(values.shape, dtype=bool)
    for transform, own in transformed_states(study, states):
        outside[..., own] = transform.excludes(values[..., own])
    return outside


def heights(study: Study, states: pd.Series, values: Floats) -> Floats:
    """Above the end of the domain; NaN for a state that has no transform."""
    height = np.full(values.shape, np.nan)
    for transform, own in transformed_states(study, states):
        height[..., own] = values[..., own] - transform.lowest
    return height


def describe_outside(study: Study, points: pd.DataFrame, at: int, value: float) -> str:
    name = study.transform_of(points["state"].iloc[at])
    place = describe(points, at).removeprefix(f"state {DEFAULT_STATE!r}, ")
    advice = "; log1p and sqrt allow a zero" if value == 0 else ""
    return f"at {place} reach {value:g}, which has no {name}{advice}"


def transform_observations(study: Study, observations: pd.DataFrame) -> pd.DataFrame:
    states, (value, sd) = observations["state"], observations[["value", "sd"]].to_numpy().T.copy()
    if TRIALS in observations:  # A binomial's output is a chance, so its counts become shares.
        value /= observations[TRIALS].fillna(1).to_numpy()
    if (outside := outside_domain(study, states, value)).any():
        points = observations.drop(columns=["value", "sd", *ADDED], errors="ignore")
        at = int(outside.argmax())
        raise StudyError(f"the observations {describe_outside(study, points, at, value[at])}")
    transformed = transform_values(study, states, value)
    for state, rows in observations.groupby("state").indices.items():
        sd[rows] = TRANSFORMS[study.transform_of(str(state))].sd(value[rows], sd[rows])
    return observations.assign(value=transformed, sd=sd)


def log_slopes(study: Study, observations: pd.DataFrame) -> Floats:
    """What takes the density of each transformed observation to one in the user's units."""
    # Counts and censored values have probabilities, which no transform changes.
    has_density = ~observations["state"].map(lambda state: study.error_of(state).is_of_counts)
    has_density, found = (
        has_density & (observations.get(CENSORED, 0) == 0),
        np.zeros(len(observations)),
    )
    for transform, own in transformed_states(study, observations["state"]):
        own = own & has_density.to_numpy()
        value, sd = observations.loc[own, ["value", "sd"]].to_numpy(float).T
        # A root's slope is infinite at zero, so there the least positive value stands for the sd.
        sd = np.where(sd > 0, sd, np.min(value, where=value > 0, initial=1))
        found[own] = np.log(transform.sd(value, sd) / sd)
    return found
