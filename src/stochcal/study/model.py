"""A study: everything that one calibration needs."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from stochcal.study.base import Section
from stochcal.study.functions import UserFunction
from stochcal.study.observation import EVERY_STATE, Discrepancy, Spread, Transform, per_state
from stochcal.study.priors import Prior
from stochcal.study.river import LOGGER_ERROR, RiverSimulator, with_river_defaults
from stochcal.study.simulators import EnsembleSimulator, SimulatorSpec, UserSimulator
from stochcal.study.tables import Table

R_HAT_LIMIT = 1.01
MOST_PARAMETERS = 100
MOST_SETTINGS = 10_000
MOST_RUNS = 200_000
# Columns of the design table, placeholders of a command, and dimensions of the posterior.
_RESERVED = {"run", "wave", "replicate", "seed", "output", "study", "chain", "draw"}
_KEYS_OF_METHODS = {
    "hyperparameters": ("emulator", "published", "koh", "deterministic"),
    "components": ("published",),
    "closed_form": ("direct",),
}


def _as_day(given: Any) -> str:
    try:
        return date.fromisoformat(str(given).removesuffix(" 00:00:00")).isoformat()
    except ValueError:
        raise ValueError(f"{str(given)!r} is not a date such as 2020-01-31") from None


class Design(Section):
    """Where the simulator is run."""

    settings: int = Field(default=100, ge=4, le=MOST_SETTINGS)
    """The whole budget of parameter settings."""
    replicates: int | None = Field(default=None, ge=1, le=1000)
    """Runs per setting. By default 1 for a deterministic simulator and 5 for a stochastic one."""
    waves: Annotated[int, Field(ge=1)] | None = None
    """The number of waves; 1 is a one-shot design. By default it follows from `wave_size`."""
    wave_size: int = Field(default=10, ge=1)
    """Settings in each wave after the first."""

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if self.settings * (self.replicates or 1) > MOST_RUNS:
            raise ValueError(f"settings × replicates is past the limit of {MOST_RUNS:,} runs")
        return self

    def wave_sizes(self, parameter_count: int) -> list[int]:
        """Settings per wave. A larger budget appends to the list, so finished waves stand."""
        first = min(max(30, 2 * parameter_count + 8), self.settings)
        rest = self.settings - first
        if self.waves == 1 or rest == 0:
            return [self.settings]
        size = -(-rest // (self.waves - 1)) if self.waves else self.wave_size
        return [first, *(min(size, rest - done) for done in range(0, rest, size))]


class Sampler(Section):
    """When to stop sampling."""

    ess: int = Field(default=1000, ge=100, le=1_000_000)
    """The bulk and tail effective sample size that every parameter must reach."""
    max_draws: int = Field(default=20_000, ge=10, le=1_000_000)
    """Draws per chain after which a run that has not converged fails."""


class Validation(Section):
    """Simulation-based calibration."""

    truths: int = Field(default=100, ge=5, le=10_000)
    """Synthetic data sets to calibrate. Each costs one simulator run."""
    waves: bool = False
    """Run the study's later waves afresh for each truth, in place of one shared ensemble."""


class Study(Section):
    """One calibration. Paths are relative to the study file."""

    title: str | None = None
    """The report's heading. By default, the study's name."""
    seed: NonNegativeInt = 1
    """Fixes the design, each run's seed and the draws."""
    simulator: SimulatorSpec
    """What to calibrate."""
    observations: Table
    """What to calibrate it against."""
    parameters: dict[str, Prior] = Field(default_factory=dict, max_length=MOST_PARAMETERS)
    """A prior per parameter. Built-in simulators and ensembles supply those left out."""
    constraint: UserFunction | None = None
    """`FILE:FUNCTION`, given a dict of parameters; the prior is zero where it returns false."""
    coordinates: list[str] | None = None
    """The coordinates. By default, the other columns that outputs and observations share."""
    design: Design = Design()
    """Where the simulator is run."""
    discrepancy: Annotated[dict[str, Discrepancy], per_state(Discrepancy)] = {}  # noqa: RUF012
    """`none`, `additive` (the default), `multiplicative`, `both` or a mapping; or one per state."""
    error: Annotated[dict[str, Spread], per_state(Spread)] = {}  # noqa: RUF012
    """The size of the observation error, where the observations have no `sd`; or one per state."""
    transform: Annotated[dict[str, Transform], per_state()] = {}  # noqa: RUF012
    """`log`, `log1p` or `sqrt`, applied to outputs and observations alike; or one per state."""
    method: Literal["emulator", "published", "koh", "direct", "deterministic"] = "emulator"
    """What stands for the simulator in the likelihood. All but `emulator` design in one shot."""
    hyperparameters: Literal["fitted", "joint"] = "fitted"
    """Whether the emulator's hyperparameters are fitted to the runs, or sampled along with θ."""
    components: PositiveInt | None = None
    """For `published`: the number of components. By default it is cross-validated."""
    closed_form: UserFunction | None = None
    """For `direct`: `FILE:FUNCTION` from parameters to the mean outputs and their covariance."""
    analyses: list[Literal["compare", "sweep", "sensitivity", "validate"]] = []  # noqa: RUF012
    """Further analyses to run by default and to put in the report."""
    validation: Validation = Validation()
    """The settings of the `validate` target."""
    sampler: Sampler = Sampler()
    """When to stop sampling."""
    predict: Table | None = None
    """Further states and coordinates to predict at, besides the simulator's grid."""
    holdout: Annotated[str, BeforeValidator(_as_day)] | None = None
    """A date. Observations from that day on are left out of the fit, and score its predictions."""

    _name: str = PrivateAttr("study")

    def model_post_init(self, context: Any) -> None:
        self._name = (context or {}).get("name", "study")

    @property
    def name(self) -> str:
        return self._name

    @property
    def sections(self) -> list[str]:
        """The analyses that the report holds."""
        always = {"holdout": self.holdout, "record": isinstance(self.simulator, RiverSimulator)}
        return list(dict.fromkeys([*(name for name in always if always[name]), *self.analyses]))

    @property
    def markov_river(self) -> RiverSimulator | None:
        river = self.simulator
        return river if isinstance(river, RiverSimulator) and river.model == "markov" else None

    @property
    def samples_simulator(self) -> bool:
        """Whether the sampler calls a simulator's own code, which threads must not share."""
        river = isinstance(self.simulator, RiverSimulator)
        return self.method == "direct" and bool(self.closed_form or not river)

    @property
    def runnable(self) -> bool:
        return not isinstance(self.simulator, EnsembleSimulator)

    @property
    def truth_file(self) -> Path | None:
        """`NAME.truth.json` beside the observations marks them as synthetic."""
        file = self.observations.file and self.observations.file.with_suffix(".truth.json")
        return file if file and file.is_file() else None

    def discrepancy_of(self, state: str) -> Discrepancy:
        return self.discrepancy.get(state) or self.discrepancy.get(EVERY_STATE) or Discrepancy()

    def error_of(self, state: str) -> Spread:
        default = LOGGER_ERROR if self.markov_river else Spread()
        return self.error.get(state) or self.error.get(EVERY_STATE) or default

    def transform_of(self, state: str) -> Transform:
        return self.transform.get(state) or self.transform.get(EVERY_STATE) or "none"

    @model_validator(mode="after")
    def _takes_the_markov_rivers_defaults(self) -> Self:
        if not self.markov_river:
            return self
        given = {EVERY_STATE: Discrepancy(), **self.discrepancy}.items()
        vars(self)["discrepancy"] = {state: with_river_defaults(own) for state, own in given}
        if "method" not in self.model_fields_set:
            vars(self)["method"] = "direct"
        if self.method == "direct" and "design" not in self.model_fields_set:
            # The likelihood has a closed form, so the runs only illustrate the prior.
            vars(self)["design"] = Design(settings=30, replicates=1)
        return self

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        for key, methods in _KEYS_OF_METHODS.items():
            if getattr(self, key) != Study.model_fields[key].default and self.method not in methods:
                raise ValueError(f"`{key}` has no effect with `method: {self.method}`")
        if self.method == "direct" and not self.runnable:
            raise ValueError("`method: direct` runs the simulator, which an ensemble cannot do")
        if self.method != "emulator":
            if self.design.waves not in (None, 1):
                raise ValueError(f"`method: {self.method}` needs a one-shot design: `waves: 1`")
            # The model is frozen, and this default depends on another key.
            vars(self)["design"] = self.design.model_copy(update={"waves": 1})
        return self

    @model_validator(mode="after")
    def _names_its_parameters(self) -> Self:
        if isinstance(self.simulator, UserSimulator) and not self.parameters:
            raise ValueError(
                "`parameters` must give a prior for each of the simulator's parameters"
            )
        for name in self.parameters:
            if name in _RESERVED or not name.strip(" .\t\n"):
                raise ValueError(f"a parameter cannot be named {name!r}")
        return self
