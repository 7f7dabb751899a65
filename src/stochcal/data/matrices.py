"""Plain arrays, as the Python API takes them, turned into a study's tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.core.limits import outputs_within_limits
from stochcal.data.tables.netcdf import Matrix


def with_tables(keys: dict[str, Any], grid: Any, sd: Any) -> dict[str, Any]:
    """A study's keys with its arrays as DataFrames. `grid` says what each output is."""
    keys, simulator, observed = dict(keys), keys.get("simulator"), keys.get("observations")
    if isinstance(simulator, tuple) and len(simulator) == 2:
        simulator = {"ensemble": dict(zip(("design", "outputs"), simulator, strict=True))}
    if _is_array(observed):
        values = _numbers(observed, "observations", 1)
        grid = _grid(grid, len(values))
        keys["observations"] = observed = grid.assign(value=values)
    if sd is not None:
        if not isinstance(observed, pd.DataFrame) or np.size(sd) not in (1, len(observed)):
            raise StudyError("`sd` is one number, or one for each of the observations in memory")
        sds = np.broadcast_to(_numbers(sd, "sd", 1), len(observed))
        keys["observations"] = observed.assign(sd=sds)
    if isinstance(simulator, dict) and isinstance(simulator.get("ensemble"), dict):
        tables = _ensemble(simulator["ensemble"], list(keys.get("parameters", ())), grid)
        keys["simulator"] = simulator | {"ensemble": tables}
    elif callable(simulator) and grid is not None:
        keys["simulator"] = _OnGrid(simulator, _grid(grid, len(grid)))
    return keys


@dataclass(frozen=True)
class _OnGrid:
    """A simulator that may return its values alone."""

    simulate: Callable[..., Any]
    grid: pd.DataFrame

    def __call__(self, parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
        output = self.simulate(parameters, rng)
        if isinstance(output, pd.DataFrame):
            return output
        return self.grid.assign(value=np.atleast_1d(output))


def _ensemble(tables: dict[str, Any], names: list[str], grid: Any) -> dict[str, Any]:
    design: Any = tables.get("design")
    outputs: Any = tables.get("outputs")
    if _is_array(design):
        matrix = _numbers(design, "the design", 2)
        names = names or [f"x{column + 1}" for column in range(matrix.shape[1])]
        if len(names) != matrix.shape[1]:
            raise StudyError(
                f"the design has {matrix.shape[1]} columns but `parameters` names {len(names)}: "
                "name them all, in order, or give the design as a DataFrame"
            )
        design = pd.DataFrame(matrix, columns=names)
    if _is_array(outputs):
        values = _numbers(outputs, "the outputs", 3)
        if np.ndim(outputs) < 3:
            values = values.swapaxes(1, 2)
        if not isinstance(design, pd.DataFrame) or len(design) != len(values):
            raise StudyError(f"the outputs have {len(values)} rows, and so must the design's table")
        if not any(str(name).strip().lower() == "run" for name in design):
            design = design.assign(run=np.arange(len(design)))
        runs = next(column for name, column in design.items() if str(name).strip().lower() == "run")
        outputs_within_limits(values.shape[2], values[..., 0].size, "the outputs")
        row, replicate = np.indices(values.shape[:2]).reshape(2, -1)
        rows = pd.DataFrame({"run": runs.to_numpy()[row], "replicate": replicate})
        flat = values.reshape(len(rows), -1)
        if grid is None and values.shape[2] == 1:
            # One value needs no coordinate, and the design may have an `x` of its own.
            grid = pd.DataFrame(index=[0])
        outputs = {"frame": Matrix(rows, _grid(grid, values.shape[2]), flat)}
    return tables | {"design": design, "outputs": outputs}


def _is_array(given: Any) -> bool:
    return isinstance(given, np.ndarray | list | tuple | float | int)


def _numbers(given: Any, name: str, axes: int) -> np.ndarray:
    try:
        values: np.ndarray = np.ma.filled(np.ma.asarray(given, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise StudyError(f"{name} must be an array of numbers: {error}") from None
    if values.ndim > axes:
        raise StudyError(f"{name} may have {axes} axes at most, not the shape {values.shape}")
    return values.reshape(values.shape + (1,) * (axes - values.ndim))


def _grid(grid: Any, count: int) -> pd.DataFrame:
    if grid is None:
        grid = np.arange(count)
    if not isinstance(grid, pd.DataFrame):
        grid = pd.DataFrame({getattr(grid, "name", None) or "x": np.asarray(grid)})
    if len(grid) != count:
        raise StudyError(
            f"one array has {count} outputs where the grid or the observations have {len(grid)}"
        )
    return grid.reset_index(drop=True)
