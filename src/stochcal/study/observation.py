"""The sections that say how observations relate to the simulator: y = κ χ(θ) + δ + ε."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from stochcal.study.base import Section
from stochcal.study.priors import Normal, Prior, PriorBase

Setting = Annotated[
    Annotated[float, Tag("(number)")] | Annotated[Prior, Tag("(prior)")],
    Discriminator(lambda value: "(number)" if isinstance(value, int | float | str) else "(prior)"),
]
"""A fixed number, or the prior of a value to estimate."""

Correlation = Literal["exponential", "matern32", "gaussian"]
TransformName = Literal["none", "log", "log1p", "sqrt"]
ErrorFamily = Literal["normal", "student_t", "poisson", "negative_binomial", "binomial", "none"]
_ERROR_KEYS = {
    "normal": ("sd", "precision", "relative"),
    "student_t": ("sd", "precision", "relative", "df"),
    "poisson": (),
    "negative_binomial": ("dispersion",),
    "binomial": ("trials",),
    "none": (),
}
EVERY_STATE = "*"


class TermSize(Section):
    """The size of a random term. By default its sd is log-uniform over a range set by the data."""

    sd: Setting | None = None
    """Its standard deviation: a number, or a prior."""
    precision: Setting | None = None
    """One over its variance, in place of `sd`: a number, or a prior such as a Gamma."""

    @model_validator(mode="after")
    def _is_one_positive_size(self) -> Self:
        if self.sd is not None and self.precision is not None:
            raise ValueError("give `sd` or `precision`, not both")
        for name, setting in self:
            if isinstance(setting, PriorBase):
                setting.check_plain(name)
        for name in ("sd", "precision", "length", "periodic_sd", "relative", "df", "dispersion"):
            size = getattr(self, name, None)
            if size is not None and (size <= 0 if isinstance(size, float) else size.support[0] < 0):
                raise ValueError(f"`{name}` must be positive")
        return self


class Error(TermSize):
    """The observation error ε."""

    family: ErrorFamily = "normal"
    """With `none`, the output is itself the observation. For counts it is their mean, or chance."""
    relative: Setting | None = None
    """A further sd in proportion to the true value, added in quadrature: a number, or a prior."""
    df: Setting | None = None
    """For `student_t`, whose scale is the `sd`: a number, or a prior. By default 4."""
    dispersion: Setting | None = None
    """For `negative_binomial`, whose variance is m + m² / dispersion. Estimated by default."""
    trials: PositiveInt | str | None = None
    """For `binomial`: a number, or a column of the observations."""

    @property
    def is_of_counts(self) -> bool:
        return self.family in ("poisson", "negative_binomial", "binomial")

    @model_validator(mode="before")
    @classmethod
    def _from_its_family(cls, given: Any) -> Any:
        return {"family": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.family == "none" and (self.sd or self.precision):
            raise ValueError("an error of `none` has no size")
        for name, value in self:
            if value is not None and name not in ("family", *_ERROR_KEYS[self.family]):
                raise ValueError(f"`{name}` has no effect with `family: {self.family}`")
        if self.family == "binomial" and not self.trials:
            raise ValueError("`family: binomial` needs `trials`: a number, or a column's name")
        return self


class Discrepancy(TermSize):
    """How a state of the real system departs from the simulator."""

    kind: Literal["none", "additive", "multiplicative", "both"] = "additive"
    """Whether there is a Gaussian process δ, a factor κ, both or neither."""
    kappa: Setting = Normal(mean=1, sd=0.5)
    """The factor κ: a number, or a prior."""
    mean: float = 0
    """The mean of δ."""
    correlation: Correlation = "matern32"
    """The correlation of δ along each numeric or date coordinate."""
    length: Setting | None = None
    """Its length scale, in days for dates. By default log-uniform from the spacing to the span."""

    period: PositiveFloat | None = None
    """Adds to δ a smooth part that repeats exactly with this period, in days for dates."""
    periodic_sd: Setting | None = None
    """The sd of that part: a number, or a prior. By default as for `sd`."""
    seasonal: bool = False
    """Whether δ's size changes through the `period`, as the observations' scatter does."""

    @property
    def additive(self) -> bool:
        return self.kind in ("additive", "both")

    @property
    def multiplicative(self) -> bool:
        return self.kind in ("multiplicative", "both")

    def without_delta(self) -> Discrepancy:
        return (
            Discrepancy(kind="multiplicative", kappa=self.kappa)
            if self.multiplicative
            else Discrepancy(kind="none")
        )

    @model_validator(mode="before")
    @classmethod
    def _from_its_kind(cls, given: Any) -> Any:
        return {"kind": given or "none"} if given is None or isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.kappa == 0:
            raise ValueError("`kappa` must not be zero")
        for name, field in type(self).model_fields.items():
            used = self.multiplicative if name == "kappa" else self.additive
            if name != "kind" and not used and getattr(self, name) != field.default:
                raise ValueError(f"`{name}` has no effect with `kind: {self.kind}`")
        return self


def per_state(section: type[Section] | None = None) -> BeforeValidator:
    """Accept one value for every state, or a mapping from states to values."""

    def as_mapping(given: Any) -> Any:
        own_keys = section.model_fields if section else ()
        by_state = isinstance(given, dict) and not any(key in own_keys for key in given)
        return given if by_state else {EVERY_STATE: given}

    return BeforeValidator(as_mapping)
