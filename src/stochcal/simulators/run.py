"""One run: what identifies it, and what came of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.digest import digest
from stochcal.data.ensemble import Failure


@dataclass(frozen=True)
class Run:
    """The simulator's raw table at these parameters and this seed, or why there is none."""

    parameters: dict[str, Any]
    seed: int
    output: pd.DataFrame | None = None
    failure: Failure | None = None
    drew: bool = False
    """Whether the simulator drew from its generator or, if a program, was given its seed."""

    def at(self, setting: dict[str, float]) -> Run:
        """The same run, known by its row of θ."""
        failure = self.failure and replace(self.failure, parameters=setting)
        return replace(self, parameters=setting, failure=failure)


@dataclass(frozen=True)
class Task:
    """A run to be made."""

    parameters: dict[str, Any]
    seed: int
    name: str
    """A digest of the two, which names the run's record and folder."""

    @classmethod
    def of(cls, parameters: dict[str, Any], seed: int, replicate: int) -> Task:
        # Many programs take a seed of 0 to mean the clock.
        run_seed = 1 + int(digest([int(seed), _exact(parameters), replicate]), 16) % (2**31 - 2)
        return cls.seeded(parameters, run_seed)

    @classmethod
    def seeded(cls, parameters: dict[str, Any], run_seed: int) -> Task:
        return cls(parameters, run_seed, digest([_exact(parameters), run_seed]))

    def failed(self, kind: str, message: str, folder: str = "", ambiguous: bool = False) -> Run:
        failure = Failure(self.parameters, self.seed, kind, message, folder, ambiguous)
        return Run(self.parameters, self.seed, failure=failure)

    def finished(self, output: Any, drew: bool = False) -> Run:
        """The run that returned `output`: a failure unless that is a table of finite values."""
        if isinstance(output, int | float | np.number | np.ndarray) and np.size(output) == 1:
            output = pd.DataFrame({"value": np.ravel(output)})
        if not isinstance(output, pd.DataFrame):
            kind = type(output).__name__
            return self.failed("error", f"returned {kind}, not a DataFrame or one number")
        if any(name is not None and name not in output for name in output.index.names):
            output = output.reset_index()
        if output.empty:
            return self.failed("error", "the output has no rows")
        finite = np.isfinite(output_values(output))
        if not finite.all():
            count = f"{np.count_nonzero(~finite)} of {finite.size}"
            return self.failed("not finite", f"{count} output values are not finite numbers")
        # The simulator may fill the same table again for its next run.
        return Run(self.parameters, self.seed, output.copy(deep=True), drew=drew)


def _exact(parameters: dict[str, Any]) -> list[tuple[str, str]]:
    items = parameters.items()
    return sorted((name, repr(x) if isinstance(x, str) else (x + 0.0).hex()) for name, x in items)


def value_columns(output: pd.DataFrame) -> list[Any]:
    return [name for name in output.columns.tolist() if str(name).strip().lower() == "value"]


def output_values(output: pd.DataFrame) -> np.ndarray:
    """The `value` column as floats, or all the numbers of a wide table."""
    names = value_columns(output)
    if not names:
        return output.select_dtypes("number").to_numpy(dtype=float, na_value=np.nan).ravel()
    values = output[names[0]].to_numpy().ravel()
    return (
        values
        if values.dtype.kind in "biuf"
        else pd.to_numeric(values, errors="coerce").astype(float)
    )


def show(parameters: dict[str, Any]) -> str:
    items = parameters.items()
    return ", ".join(f"{name} = {x:{'' if isinstance(x, str) else '.6g'}}" for name, x in items)
