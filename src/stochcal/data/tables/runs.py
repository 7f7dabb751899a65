"""An ensemble from a table of settings and a table of outputs."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.core.limits import outputs_within_limits
from stochcal.data.ensemble import Ensemble, Failure
from stochcal.data.tables.cells import as_text, refuse
from stochcal.data.tables.controls import find_controls, fold, without
from stochcal.data.tables.design import (
    BOOKKEEPING,
    read_settings,
    read_waves,
    refuse_bad_names,
    without_outputs,
)
from stochcal.data.tables.keys import canonical_grid, describe, distinct_rows, labels
from stochcal.data.tables.names import find_column, require_column
from stochcal.data.tables.netcdf import is_array, read_array
from stochcal.data.tables.outputs import OutputReader
from stochcal.data.tables.read import convert, read_rows
from stochcal.data.tables.scattered import ANY_DESIGN, allows_gaps
from stochcal.data.tables.zones import on_clock_of
from stochcal.study.tables import Table


def read_ensemble(
    design: Table,
    outputs: Table,
    observations: pd.DataFrame,
    coordinates: list[str] | None = None,
    parameters: list[str] | None = None,
    scattered: bool | None = False,
    as_columns: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> Ensemble:
    """Runs made elsewhere. The order of either table's rows does not change the result.

    `scattered` runs need share no grid: it is then all their points and the observed ones, and a
    run's values are NaN at the others' points. With None, the tables show whether they are.
    `as_columns` turns the design's rows into numbers, under the names of the `parameters`.
    """
    rows = read_rows(design, [n for n in BOOKKEEPING if not find_column(n, parameters or [])])
    reader = OutputReader(observations, coordinates, outputs.name)
    one_file = design.is_same_as(outputs)
    given, rows = rows.columns, as_columns(rows) if as_columns else rows
    if one_file:
        outputs = _without_parameters(outputs, given, rows, observations)
    free = [n for n in rows if not find_column(n, [*BOOKKEEPING, *(parameters or [])])]
    controls = rows[find_controls(rows[free], outputs, reader, one_file)]
    rows = rows.drop(columns=controls.columns)
    if one_file:
        rows = without_outputs(rows, outputs, observations)
    settings = read_settings(rows, parameters or [], design.name)
    alone = without(reader, list(controls))
    runs, grid, values, has_gaps = _outputs(outputs, alone, scattered)
    row_of_run = _match(rows, settings, runs, design.name, outputs.name)
    if not controls.empty:
        made_at = settings.iloc[row_of_run], controls.iloc[row_of_run]
        first, keys, joined = fold(*made_at, grid, values, scattered, design.name)
        runs, row_of_run = runs.iloc[first], row_of_run[first]
        has_gaps |= len(keys) * len(first) > values.size
        grid, values = _placed(keys, joined)
    scattered = bool(scattered or has_gaps)
    if scattered:
        grid, values = _placed(pd.concat([grid, _observed(reader, grid)]), values)
    order = _run_order(runs, settings.iloc[row_of_run], values)
    used = ~np.isnan(values).all(axis=0) | scattered
    if np.isnan(values).all():
        raise StudyError(f"{outputs.name}: every value is missing")
    grid = grid[used].reset_index(drop=True)
    finite = np.isfinite(values)[:, used]
    finished = np.asarray(finite.any(axis=1) if scattered else finite.all(axis=1))
    failures = tuple(
        Failure(
            parameters={name: float(x) for name, x in settings.iloc[row_of_run[run]].items()},
            seed=0,
            kind="not finite",
            message=f"{outputs.name}: {_run_name(runs, run)} has no finite value at "
            f"{describe(grid, finite[run].argmin())}",
        )
        for run in order[~finished[order]]
    )
    if not finished.any():
        raise StudyError(f"no run is complete; {failures[0].message}")
    kept = order[finished[order]]
    per_run = settings.iloc[row_of_run[kept]]
    setting_of_run = per_run.groupby(list(per_run.columns), sort=False).ngroup().to_numpy()
    waves = read_waves(rows, settings, design.name)[row_of_run[kept]]
    return Ensemble(
        settings=per_run.drop_duplicates().reset_index(drop=True),
        wave=pd.Series(waves).groupby(setting_of_run).min().to_numpy(),
        grid=grid,
        values=values[np.ix_(kept, used)],  # type: ignore[index]
        setting_of_run=setting_of_run,
        failures=failures,
    )


def _without_parameters(
    outputs: Table, given: pd.Index, rows: pd.DataFrame, observations: pd.DataFrame
) -> Table:
    """Of a table that holds both, so that no parameter is taken for a state."""
    observed = [*observations.columns, *observations["state"].unique(), *BOOKKEEPING]
    others = without_outputs(rows, outputs, observations).columns
    names = [n for n in given if (n in others or n not in rows) and not find_column(n, observed)]
    renamed = outputs.columns
    return outputs.model_copy(
        update={"ignore": (*outputs.ignore, *(renamed.get(n, n) for n in names))}
    )


def _outputs(
    table: Table, reader: OutputReader, scattered: bool | None
) -> tuple[pd.DataFrame, pd.DataFrame, Floats, bool]:
    """A row per run with its `run` and `replicate` where given, the grid, and runs × outputs.

    Last comes whether some run lacks a row that another has.
    """
    if is_array(table):
        runs, long, values = read_array(table)
        keys = reader.keys(long := reader.long(long))
        grid, place = canonical_grid(keys)
        reader.refuse_repeats(long, keys, place)
        if "run" not in runs:
            runs["position"] = _positions(runs, np.zeros(len(runs)))
        return runs, grid, values[:, np.argsort(place)], False
    long = reader.long(read_rows(table))
    if "run" in long:
        refuse_bad_names(long["run"], table.name)
    keys = reader.keys(long)
    grid, place = canonical_grid(keys)
    names = long[[name for name in ("run", "replicate") if name in long]]
    if "run" not in names:
        names = names.assign(position=_positions(names, place))
    runs, run = distinct_rows(names[sorted(names, key=lambda name: name == "replicate")])
    cell = run * len(grid) + place
    has_gaps = len(cell) != len(runs) * len(grid)
    if has_gaps or np.bincount(cell).max() > 1:
        reader.refuse_repeats(long, keys, cell)
        if not allows_gaps(scattered, len(cell) / (len(runs) * len(grid))):
            _refuse_other_grids(runs, run, grid, place, table.name)
    outputs_within_limits(len(grid), len(runs), table.name)
    values = np.full(len(runs) * len(grid), np.nan)
    values[cell] = convert(long["value"].to_numpy(), table)
    return runs, grid, values.reshape(len(runs), len(grid)), has_gaps


def _placed(keys: pd.DataFrame, values: Floats) -> tuple[pd.DataFrame, Floats]:
    """The grid of these keys, and on it the values, whose columns are the leading keys."""
    grid, place = canonical_grid(keys)
    placed = np.full((len(values), len(grid)), np.nan)
    placed[:, place[: values.shape[1]]] = values
    return grid, placed


def _observed(reader: OutputReader, keys: pd.DataFrame) -> pd.DataFrame:
    """The observed points that have the states and labels of some run. The rest are mistakes."""
    observed, words = reader.observations, ["state", *labels(keys)]
    points = pd.DataFrame(
        {name: observed[require_column(name, observed, "the observations")] for name in keys}
    )
    for name, column in keys.items():
        if column.dtype.kind == points[name].dtype.kind == "M":
            points[name] = on_clock_of(column, points[name])
    if not points.dtypes.equals(keys.dtypes):
        return keys[:0]
    return points.merge(keys[words].drop_duplicates())


def _positions(names: pd.DataFrame, place: np.ndarray) -> Integers:
    """With no `run`, the n-th value of each output belongs to the n-th row of the design."""
    groups = [place, *(column.to_numpy() for _, column in names.items())]
    return pd.Series(place).groupby(groups, dropna=False).cumcount().to_numpy()


def _refuse_other_grids(
    runs: pd.DataFrame, run: Integers, grid: pd.DataFrame, place: Integers, source: str
) -> None:
    rarest = np.bincount(place).argmin()
    having = run[place == rarest]
    lacking = np.setdiff1d(np.arange(len(runs)), having)[0]
    raise StudyError(
        f"{source}: {_run_name(runs, having[0])} has a row for {describe(grid, rarest)} and "
        f"{_run_name(runs, lacking)} has none; runs must share one grid, with blank values "
        f"where a run failed; {ANY_DESIGN}"
    )


def _run_name(runs: pd.DataFrame, at: int | np.integer) -> str:
    if "position" in runs:
        runs = runs.assign(position=runs["position"] + 1).rename(columns={"position": "run"})
    return describe(runs, at)


def _match(
    rows: pd.DataFrame, settings: pd.DataFrame, runs: pd.DataFrame, design: str, outputs: str
) -> Integers:
    """The row of the design for each run."""
    if ("run" in rows) != ("run" in runs):
        has, lacks = (design, outputs) if "run" in rows else (outputs, design)
        raise StudyError(f"{has} names its runs but {lacks} has no column 'run'; give it one")
    if "run" not in rows:
        if (count := runs["position"].max() + 1) != len(rows):
            raise StudyError(
                f"{design} has {len(rows)} rows but {outputs} has {count} values of each output; "
                "with no column 'run' they match by order, and the counts must agree"
            )
        return runs["position"].to_numpy()
    planned, made = as_text(rows["run"]), as_text(runs["run"])
    first = ~planned.duplicated().to_numpy()
    if (clash := ~first & ~settings.set_index(planned).reset_index().duplicated().to_numpy()).any():
        refuse(rows["run"], clash.argmax(), design, "is listed twice, with different parameters")
    for these, those, has, lacks in (
        (planned, made, design, outputs),
        (made, planned, outputs, design),
    ):
        if len(alone := these[~these.isin(those)]):
            raise StudyError(f"run {alone.iloc[0]!r} is in {has} but not in {lacks}")
    return np.flatnonzero(first)[pd.Index(planned[first]).get_indexer(made)]


def _run_order(runs: pd.DataFrame, settings: pd.DataFrame, values: Floats) -> Integers:
    """By name; runs that have none go by their content."""
    if "run" in runs:
        return np.argsort(distinct_rows(runs)[1], kind="stable")
    setting = distinct_rows(settings)[1]
    return np.array(sorted(range(len(runs)), key=lambda at: (setting[at], values[at].tobytes())))
