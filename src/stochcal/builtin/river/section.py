"""`builtin: river` in a study."""

from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import model_validator

from stochcal.study.model import Design, Study
from stochcal.study.observation import EVERY_STATE, Discrepancy, Error
from stochcal.study.priors import LogNormal
from stochcal.study.simulators import BuiltinSimulator
from stochcal.study.tables import Table

if TYPE_CHECKING:
    from stochcal.builtin.river.model import RiverModel

# In °C and days. Priors that are flat over decades would let δ pass for a1 or for the Markov noise,
# which a short record cannot rule out, and whose ridges the chains cross too seldom.
_DISCREPANCY = {
    "correlation": "exponential",
    "sd": LogNormal(mu=log(0.5), sigma=0.7),
    "length": LogNormal(mu=log(20), sigma=0.7),
    "period": 365.25,
    "periodic_sd": LogNormal(mu=log(0.7), sigma=0.6),
    "seasonal": True,
}
_LOGGER_ERROR = Error(sd=LogNormal(mu=log(0.07), sigma=0.7))


class Simulator(BuiltinSimulator):
    """Daily water temperature from air temperature."""

    air: Table
    """Air temperature: daily, or readings that are averaged to days."""
    model: Literal["markov", "lecture"] = "markov"
    """`markov` remembers the last two days, and `lecture` answers the same day's air alone."""
    floor: bool = True
    """For `markov`: whether the water stops at 0 °C."""
    seasonal_k: bool = True
    """For `markov`: whether K varies through the year, by `K_sin` and `K_cos`."""
    weather: bool = True
    """For `markov`: whether the next day's air, the past week's and frost also act."""

    code: ClassVar = ("builtin.river.model", "builtin.river.loops")

    @property
    def floored(self) -> bool:
        return self.model == "markov" and self.floor

    @property
    def k_varies(self) -> bool:
        return self.model == "markov" and self.seasonal_k

    def function(self) -> RiverModel:
        from stochcal.builtin.river.model import RiverModel
        from stochcal.builtin.river.records import Air

        air = Air.read(self.air).days[["date", "value"]]
        markov = self.model == "markov"
        return RiverModel(air, markov, self.floored, self.k_varies, markov and self.weather)

    def content(self) -> str:
        return self.function().digest

    def defaults(self, study: Study) -> dict[str, Any]:
        keys: dict[str, Any] = {"analyses": list(dict.fromkeys(["record", *study.analyses]))}
        if self.model != "markov":
            return keys
        given = {EVERY_STATE: Discrepancy(), **study.discrepancy}.items()
        keys["discrepancy"] = {state: _with_defaults(own) for state, own in given}
        keys["error"] = {EVERY_STATE: _LOGGER_ERROR, **study.error}
        keys["method"] = study.method if "method" in study.model_fields_set else "direct"
        if keys["method"] == "direct" and "design" not in study.model_fields_set:
            # The likelihood has a closed form, so the runs only illustrate the prior.
            keys["design"] = Design(settings=30, replicates=1)
        return keys

    def input_files(self) -> list[Path]:
        return self.air.input_files()

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        if self.model == "lecture" and not (self.floor and self.seasonal_k and self.weather):
            raise ValueError(
                "`floor`, `seasonal_k` and `weather` have no effect with `model: lecture`"
            )
        return self


def _with_defaults(given: Discrepancy) -> Discrepancy:
    """The Markov model's δ, in whatever the study leaves open."""
    settled = given.model_fields_set | ({"sd"} if given.precision else set())
    if "period" in settled and given.period is None:
        settled |= {"seasonal", "periodic_sd"}
    unset = {key: value for key, value in _DISCREPANCY.items() if key not in settled}
    return given.model_copy(update=unset) if given.additive else given
