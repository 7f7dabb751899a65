"""A study's parameters: fixed values, priors of one number, and the kinds that take more."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    PositiveFloat,
    StrictBool,
    StrictInt,
    StrictStr,
    Tag,
    model_validator,
)

from stochcal.study.base import Section, StudyPath
from stochcal.study.priors import Prior, PriorBase

type Value = bool | int | float | str
"""What a simulator is given for a parameter."""

_POSITIVE = ("sd", "sigma", "scale", "shape", "rate", "a", "b", "df")
_FREE = ("mean", "mu", "location")


class Categorical(Section):
    prior: Literal["categorical"] = "categorical"
    choices: tuple[str, ...] = Field(min_length=2, max_length=20)
    """The simulator is given one of them, as text."""
    weights: tuple[PositiveFloat, ...] | None = None
    """In proportion to their prior probabilities. By default they are equal."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.choices)) < len(self.choices):
            raise ValueError("a choice is listed twice")
        if self.weights and len(self.weights) != len(self.choices):
            raise ValueError(f"{len(self.choices)} choices need as many `weights`")
        return self


class Share(Section):
    prior: Literal["share"] = "share"
    of: str = ""
    """The whole, if there are several. The shares of each sum to 1."""
    concentration: PositiveFloat = 1
    """In their Dirichlet prior. With 1 for each, all splits are equally likely."""


class Earlier(Section):
    prior: Literal["posterior"] = "posterior"
    file: StudyPath
    """An earlier study's `posterior.nc`. The parameters that name one file keep their joint law."""
    name: str | None = None
    """The parameter's name there, if it differs."""

    def input_files(self) -> list[Path]:
        return [self.file]


class PerExperiment(Section):
    """A value for each experiment, from a family some of whose numbers may have priors."""

    per: Literal["experiment"]
    family: Prior
    hyperpriors: dict[str, Prior] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _from_one_mapping(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "family" in given:
            return given
        if given.get("prior") in _KINDS or "correlation" in given:
            raise ValueError("`per` needs an independent prior of one number")
        nested = {key: value for key, value in given.items() if isinstance(value, dict)}
        ends = {"scale"} if given.get("prior") == "beta" else set()
        for key in nested.keys() - ({*_POSITIVE, *_FREE} - ends):
            raise ValueError(f"`{key}` must be a number")
        family = {key: value for key, value in given.items() if key != "per"}
        return {
            "per": given["per"],
            "family": family | dict.fromkeys(nested, 1),
            "hyperpriors": nested,
        }

    @model_validator(mode="after")
    def _has_possible_numbers(self) -> Self:
        for key, prior in self.hyperpriors.items():
            prior.check_plain(key)
            if key in _POSITIVE and prior.support[0] < 0:
                raise ValueError(f"`{key}` must be positive: give its prior `low: 0`")
        return self


_KINDS = {"categorical": Categorical, "share": Share, "posterior": Earlier}


def _kind(given: Any) -> str:
    if not isinstance(given, dict | Section):
        return "(value)" if isinstance(given, int | float | str) else "(prior)"
    keys = dict(given)
    if "per" in keys:
        return "(per)"
    return f"({keys['prior']})" if str(keys.get("prior")) in _KINDS else "(prior)"


Fixed = StrictBool | StrictInt | StrictStr | float
Parameter = Annotated[
    Annotated[Fixed, Tag("(value)")]
    | Annotated[Prior, Tag("(prior)")]
    | Annotated[Categorical, Tag("(categorical)")]
    | Annotated[Share, Tag("(share)")]
    | Annotated[Earlier, Tag("(posterior)")]
    | Annotated[PerExperiment, Tag("(per)")],
    Discriminator(_kind),
]


def check_together(parameters: dict[str, Parameter]) -> None:
    """Raise a `ValueError` for what no one of them shows by itself."""
    wholes = [prior.of for prior in parameters.values() if isinstance(prior, Share)]
    for name, prior in parameters.items():
        if isinstance(prior, Share) and wholes.count(prior.of) < 2:
            raise ValueError(f"{name!r} is the only share of its whole, and so is always 1")
        for other in prior.correlation if isinstance(prior, PriorBase) else ():
            if other == name or not isinstance(theirs := parameters.get(other), PriorBase):
                raise ValueError(f"{name!r} is correlated with {other!r}, which has no such prior")
            if theirs.correlation.get(name, own := prior.correlation[other]) != own:  # type: ignore[union-attr]
                raise ValueError(f"{name!r} and {other!r} give two different correlations")
