"""Priors as a study file writes them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from stochcal.study.base import Section


class PriorBase(Section):
    """Keys that every prior takes."""

    low: float | None = None
    """Truncates the prior below."""
    high: float | None = None
    """Truncates the prior above."""
    log: bool | None = None
    """Design and emulate on the log scale. On by default for the skewed, positive families."""
    correlation: dict[str, Annotated[float, Field(gt=-1, lt=1)]] = {}  # noqa: RUF012
    """With other parameters, as `{NAME: 0.8}`. Unless both are normal, it is their copula's."""

    @property
    def untruncated_support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.untruncated_support
        return (
            low if self.low is None else max(low, self.low),
            high if self.high is None else min(high, self.high),
        )

    @property
    def on_log_scale(self) -> bool:
        skewed = isinstance(self, LogUniform | _Positive | _HeavyTailed) and self.support[0] >= 0
        return skewed if self.log is None else self.log

    def check_plain(self, key: str) -> None:
        """For the prior of anything but a simulator's parameter."""
        if self.correlation or getattr(self, "periodic", False):
            raise ValueError(f"the prior of `{key}` cannot be correlated or periodic")

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        low, high = self.support
        if low >= high:
            raise ValueError(f"the prior allows no value: it runs from {low:g} to {high:g}")
        if self.log and low < 0:
            raise ValueError("`log: true` needs a prior without negative values; set `low`")
        return self


class Uniform(PriorBase):
    prior: Literal["uniform"] = "uniform"
    low: float
    """The lower end."""
    high: float
    """The upper end."""
    periodic: bool = False
    """Whether the two ends are one point, as for an angle or a phase."""

    @model_validator(mode="after")
    def _goes_round_evenly(self) -> Self:
        if self.periodic and self.log:
            raise ValueError("a periodic parameter cannot be on the log scale")
        return self


class Integer(PriorBase):
    prior: Literal["integer"] = "integer"
    low: int
    """The least value."""
    high: int
    """The greatest. The simulator is given an `int`."""

    @model_validator(mode="after")
    def _has_a_log(self) -> Self:
        if self.log and self.low < 1:
            raise ValueError("`log: true` needs whole numbers from 1 up")
        return self


class LogUniform(PriorBase):
    prior: Literal["loguniform"] = "loguniform"
    low: PositiveFloat
    """The lower end."""
    high: PositiveFloat
    """The upper end."""


class Normal(PriorBase):
    prior: Literal["normal"] = "normal"
    mean: float
    """The mean before truncation."""
    sd: PositiveFloat
    """The standard deviation before truncation."""


class _HeavyTailed(PriorBase):
    location: float = 0
    """The centre before truncation."""
    scale: PositiveFloat
    """The scale."""


class Cauchy(_HeavyTailed):
    prior: Literal["cauchy"] = "cauchy"


class StudentT(_HeavyTailed):
    prior: Literal["student_t"] = "student_t"
    df: PositiveFloat
    """Degrees of freedom."""


class Beta(PriorBase):
    prior: Literal["beta"] = "beta"
    a: PositiveFloat
    """The first shape."""
    b: PositiveFloat
    """The second shape."""
    shift: float = 0
    """The lower end."""
    scale: PositiveFloat = 1
    """The distance between the ends."""

    @property
    def untruncated_support(self) -> tuple[float, float]:
        return self.shift, self.shift + self.scale


class _Positive(PriorBase):
    shift: float = 0
    """Added to the variable, before any truncation."""

    @property
    def untruncated_support(self) -> tuple[float, float]:
        return self.shift, math.inf


class LogNormal(_Positive):
    prior: Literal["lognormal"] = "lognormal"
    mu: float
    """The mean of the natural logarithm."""
    sigma: PositiveFloat
    """The standard deviation of the natural logarithm."""


class Gamma(_Positive):
    prior: Literal["gamma"] = "gamma"
    shape: PositiveFloat
    """The shape."""
    rate: PositiveFloat
    """The rate: the mean is shape / rate."""


class Chi2(_Positive):
    prior: Literal["chi2"] = "chi2"
    df: PositiveFloat
    """Degrees of freedom."""


class Exponential(_Positive):
    prior: Literal["exponential"] = "exponential"
    rate: PositiveFloat
    """The rate: the mean is 1 / rate."""


def _uniform_unless_named(prior: Any) -> Any:
    if not isinstance(prior, dict):
        return prior
    if any(isinstance(value, dict) for key, value in prior.items() if key != "correlation"):
        raise ValueError("a prior's own numbers may be priors only with `per: experiment`")
    return {"prior": "uniform", **prior}


Prior = Annotated[
    Uniform
    | LogUniform
    | Normal
    | LogNormal
    | Gamma
    | Beta
    | Chi2
    | Exponential
    | Cauchy
    | StudentT
    | Integer,
    Field(discriminator="prior"),
    BeforeValidator(_uniform_unless_named),
]
