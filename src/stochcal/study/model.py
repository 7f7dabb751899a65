"""A study: everything that one calibration needs."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from stochcal.core.limits import MOST_PARAMETERS
from stochcal.study.base import Section
from stochcal.study.design import Budget, Design
from stochcal.study.functions import UserFunction
from stochcal.study.methods import METHODS, FamilyName, Method
from stochcal.study.observation import EVERY_STATE, Discrepancy, Error, TransformName, per_state
from stochcal.study.parameters import Fixed, Parameter, PerExperiment, Value, check_together
from stochcal.study.simulators import (
    BuiltinSimulator,
    EnsembleSimulator,
    SimulatorSpec,
    UserSimulator,
)
from stochcal.study.tables import Table

# Columns of the design table, placeholders of a command, and dimensions of the posterior.
RESERVED_NAMES = {"run", "wave", "replicate", "seed", "output", "study", "chain", "draw"}
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*METHODS]


def _as_day(given: Any) -> str:
    try:
        return date.fromisoformat(str(given).removesuffix(" 00:00:00")).isoformat()
    except ValueError:
        raise ValueError(f"{str(given)!r} is not a date such as 2020-01-31") from None


class Sampler(Section):
    """When to stop sampling."""

    ess: int = Field(default=1000, ge=100, le=1_000_000)
    """The bulk and tail effective sample size that every parameter must reach."""
    max_draws: int = Field(default=20_000, ge=10, le=1_000_000)
    """Draws per chain after which a run that has not converged fails."""


class Validation(Section):
    """Simulation-based calibration."""

    truths: int = Field(default=100, ge=5, le=10_000)
    """Synthetic data sets to calibrate. Each costs one simulator run, or `replicates`."""
    waves: bool = False
    """Run the study's later waves afresh for each truth, in place of one shared ensemble."""
    replicates: int = Field(default=100, ge=1, le=10_000)
    """With `observed: mean`, the runs of a noisy simulator that are averaged for each truth."""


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
    observed: Literal["realization", "mean"] = "realization"
    """What the data measure: one run of a noisy simulator, or its mean over all runs."""
    parameters: dict[str, Parameter] = Field(default_factory=dict, max_length=MOST_PARAMETERS)
    """A prior or a fixed value each. Built-in simulators and ensembles supply those left out."""
    experiments: Table | None = None
    """A column `experiment`, as in the observations, and then known inputs such as a dose."""
    constraint: UserFunction | None = None
    """`FILE:FUNCTION`, given a dict of parameters; the prior is zero where it returns false."""
    hooks: UserFunction | None = None
    """`FILE:CLASS`, a subclass of `stochcal.Hooks`: default priors, derived quantities and more."""
    coordinates: list[str] | None = None
    """The coordinates. By default, the other columns that outputs and observations share."""
    design: Design = Design()
    """Where the simulator is run."""
    discrepancy: Annotated[dict[str, Discrepancy], per_state(Discrepancy)] = {}  # noqa: RUF012
    """`none`, `additive` (the default), `multiplicative`, `both` or a mapping; or one per state."""
    error: Annotated[dict[str, Error], per_state(Error)] = {}  # noqa: RUF012
    """The error's family and, where the observations have no `sd`, its size; or one per state."""
    transform: Annotated[dict[str, TransformName], per_state()] = {}  # noqa: RUF012
    """`log`, `log1p`, `sqrt` or `none`, for outputs and observations alike; or one per state."""
    method: MethodName = "emulator"
    """What stands for the simulator in the likelihood. All but `emulator` design in one shot."""
    family: FamilyName | None = None
    """For `emulator`: one family of surrogate. By default, held-out runs choose and pool them."""
    hyperparameters: Literal["fitted", "joint"] = "fitted"
    """Whether the emulator's hyperparameters are fitted to the runs, or sampled along with θ."""
    components: PositiveInt | None = None
    """For `published`: the number of components. By default it is cross-validated."""
    closed_form: UserFunction | None = None
    """For `direct`: `FILE:FUNCTION` from parameters to the mean outputs and their covariance."""
    analyses: list[str] = []  # noqa: RUF012
    """For the report: `compare`, `history`, `measure`, `sensitivity`, `sweep`, `validate`."""
    derived: UserFunction | None = None
    """`FILE:FUNCTION`, from a draw's parameters and its table of outputs to a dict of numbers."""
    scenarios: dict[str, dict[str, Fixed]] = Field(default_factory=dict, max_length=20)
    """For each name, the parameters that it changes. With none changed, it is a plain forecast."""
    scenario_runs: int | None = Field(default=None, ge=20, le=20_000)
    """For each scenario and experiment. By default 200, or 1,000 of a random simulator."""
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
        implied = [name for name in ("scenarios", "holdout") if getattr(self, name)]
        return list(dict.fromkeys([*implied, *self.analyses]))

    def runs_of_a_scenario(self, is_random: bool = True) -> int:
        return self.scenario_runs or (1000 if is_random else 200)

    @property
    def traits(self) -> Method:
        return METHODS[self.method]

    @property
    def possible_methods(self) -> list[Method]:
        """Its own, and the one that would serve if its ensemble proved to be scattered."""
        other = None if self.runnable else self.traits.if_scattered
        return [self.traits, *([METHODS[other]] if other else [])]

    @property
    def budget(self) -> Budget:
        return Budget(self.design, len(self.parameters) - len(self.fixed))

    @property
    def fixed(self) -> dict[str, Value]:
        return {k: v for k, v in self.parameters.items() if not isinstance(v, Section)}

    @property
    def has_experiments(self) -> bool:
        has_own = any(isinstance(prior, PerExperiment) for prior in self.parameters.values())
        return has_own or self.experiments is not None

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

    def error_of(self, state: str) -> Error:
        return self.error.get(state) or self.error.get(EVERY_STATE) or Error()

    def transform_of(self, state: str) -> TransformName:
        """For counts it is only the scale on which their mean is emulated."""
        is_unbounded = self.error_of(state).family in ("poisson", "negative_binomial")
        default: TransformName = "log1p" if is_unbounded else "none"
        return self.transform.get(state) or self.transform.get(EVERY_STATE) or default

    @model_validator(mode="after")
    def _takes_its_simulators_defaults(self) -> Self:
        if isinstance(self.simulator, BuiltinSimulator):
            vars(self).update(self.simulator.defaults(self))
        return self

    @model_validator(mode="after")
    def _suits_its_method(self) -> Self:
        for key in {key for method in METHODS.values() for key in method.keys}:
            if (
                getattr(self, key) != Study.model_fields[key].default
                and key not in self.traits.keys
            ):
                raise ValueError(f"`{key}` has no effect with `method: {self.method}`")
        if self.traits.calls_simulator and not self.runnable:
            raise ValueError(
                f"`method: {self.method}` runs the simulator, which an ensemble cannot do"
            )
        if self.scenarios and not self.runnable:
            raise ValueError("`scenarios` run the simulator, which an ensemble cannot do")
        if self.design.start and not self.runnable:
            raise ValueError(
                "`design.start` needs a simulator to run: add its runs to the ensemble"
            )
        if not self.traits.has_waves:
            if self.design.waves not in (None, 1):
                raise ValueError(f"`method: {self.method}` needs a one-shot design: `waves: 1`")
            # The model is frozen, and this default depends on another key.
            vars(self)["design"] = self.design.model_copy(update={"waves": 1})
        return self

    @model_validator(mode="after")
    def _names_its_parameters(self) -> Self:
        if isinstance(self.simulator, UserSimulator) and not (self.parameters or self.hooks):
            raise ValueError(
                "`parameters` must give a prior for each of the simulator's parameters"
            )
        for name in self.parameters:
            if name in RESERVED_NAMES or not name.strip(" .\t\n"):
                raise ValueError(f"a parameter cannot be named {name!r}")
        check_together(self.parameters)
        if self.has_experiments and self.hyperparameters == "joint":
            raise ValueError("`hyperparameters: joint` does not take experiments")
        return self
