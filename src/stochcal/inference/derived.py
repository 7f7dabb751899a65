"""The quantities that a study's `derived` function makes of each draw of θ and the field."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, in_batches
from stochcal.core.errors import StudyError
from stochcal.data.alignment import as_run_table
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.tables.names import EXPERIMENT
from stochcal.inference.draws import Draws
from stochcal.inference.predict import quantities_at
from stochcal.problem import Problem
from stochcal.study.functions import describe
from stochcal.surrogates.protocol import Surrogate

_VALUES_HELD = 5_000_000


def with_quantities(
    problem: Problem, surrogate: Surrogate, ensemble: Ensemble, draws: Draws
) -> Draws:
    table, rng = draws.table(), problem.random("derived")
    parts = in_batches(np.arange(len(table)), len(surrogate.grid), _VALUES_HELD)
    found = []
    for rows in (table.iloc[part] for part in parts):
        field = quantities_at(problem, surrogate, rows, surrogate.grid, rng)["field"]
        found.append(of_the_field(problem, surrogate.grid, ensemble, rows, field))
    quantities = pd.concat(found)
    for name in quantities.columns.intersection([*draws.names, "chain", "draw"]):
        raise StudyError(f"derived: the name {name!r} is taken; return it under another")
    shape = draws.values.shape[:2]
    return draws.followed_by(
        {str(n): c.to_numpy().reshape(shape) for n, c in quantities.items()}, derived=True
    )


def of_the_field(
    problem: Problem, grid: pd.DataFrame, ensemble: Ensemble, rows: pd.DataFrame, field: Floats
) -> pd.DataFrame:
    """`field` is on the study's `grid`, with a column for each of these draws."""
    names = problem.experiments.names if problem.experiments else [None]
    points = (ensemble.grid.assign(**{EXPERIMENT: name} if name else {}) for name in names)
    fields = [field[locate(grid, own).nearest] for own in points]
    return quantities(problem, rows, [(ensemble.grid, own, ensemble.example) for own in fields])


def quantities(
    problem: Problem,
    rows: pd.DataFrame,
    fields: Sequence[tuple[pd.DataFrame, Floats, pd.DataFrame | None]],
    changes: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each draw. Each experiment has a grid, the field on it, and a run's table."""
    function, space = problem.study.derived, problem.space
    assert function
    forms = [as_run_table(grid, example) for grid, _, example in fields]

    def table(draw: int) -> pd.DataFrame:
        each = [form(field[:, draw]) for form, (_, field, _) in zip(forms, fields, strict=True)]
        if not problem.experiments:
            return each[0]
        named = zip(each, problem.experiments.names, strict=True)
        return pd.concat([own.assign(**{EXPERIMENT: n}) for own, n in named], ignore_index=True)

    given = (
        space.arguments(row) | dict(changes or {}) for row in rows[space.names].to_dict("records")
    )
    try:
        return _numbers(function.load(), zip(given, map(table, range(len(rows))), strict=True))
    except Exception as error:
        raise StudyError(f"derived: {describe(error, function.input_files())}") from error


def _numbers(function: Callable[..., Any], arguments: Iterable[tuple[Any, Any]]) -> pd.DataFrame:
    found = pd.DataFrame(
        [{str(k): float(v) for k, v in function(*each).items()} for each in arguments]
    )
    for name in found.columns[~np.isfinite(found).all()]:
        raise ValueError(f"{name!r} must be a finite number for every draw")
    return found
