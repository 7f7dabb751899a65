"""An ensemble from a table of settings and a table of outputs."""

import numpy as np
import pandas as pd

from stochcal.arrays import Floats, Integers
from stochcal.ensemble import Ensemble, Failure
from stochcal.errors import StudyError
from stochcal.study.tables import Table
from stochcal.tables.cells import as_numbers, as_text, is_text, refuse
from stochcal.tables.header import is_datum
from stochcal.tables.keys import canonical_grid, describe, distinct_rows, labels
from stochcal.tables.names import UNNAMED, find_column, require_column
from stochcal.tables.netcdf import SUFFIXES, read_netcdf
from stochcal.tables.outputs import OutputReader
from stochcal.tables.read import convert, read_rows
from stochcal.tables.wide import holds_numbers

_BOOKKEEPING = ("run", "replicate", "wave", "seed")


def read_ensemble(
    design: Table,
    outputs: Table,
    observations: pd.DataFrame,
    coordinates: list[str] | None = None,
    parameters: list[str] | None = None,
    scattered: bool = False,
) -> Ensemble:
    """Runs made elsewhere. The order of either table's rows does not change the result.

    `scattered` runs need share no grid: it is then all their points and the observed ones, and a
    run's values are NaN at the others' points.
    """
    rows = read_rows(design, [n for n in _BOOKKEEPING if not find_column(n, parameters or [])])
    if design.file is not None and design.file == outputs.file:
        rows = _without_outputs(rows, outputs, observations)
    settings = _settings(rows, parameters or [], design.name)
    runs, grid, values = _outputs(
        outputs, OutputReader(observations, coordinates, outputs.name), scattered
    )
    row_of_run = _match(rows, settings, runs, design.name, outputs.name)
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
    waves = _waves(rows, settings, design.name)[row_of_run[kept]]
    return Ensemble(
        settings=per_run.drop_duplicates().reset_index(drop=True),
        wave=pd.Series(waves).groupby(setting_of_run).min().to_numpy(),
        grid=grid,
        values=values[np.ix_(kept, used)],
        setting_of_run=setting_of_run,
        failures=failures,
    )


def _without_outputs(rows: pd.DataFrame, outputs: Table, observed: pd.DataFrame) -> pd.DataFrame:
    """For a file that holds both tables, so that no output is taken for a parameter."""
    names = [outputs.value or "value", "sd", *outputs.states.values(), *observed.columns]
    names += list(observed["state"].unique())
    taken = {find_column(name, rows) for name in names} - set(_BOOKKEEPING)
    return rows[[name for name in rows.columns if name not in taken and not is_datum(name)]]


def _settings(rows: pd.DataFrame, parameters: list[str], source: str) -> pd.DataFrame:
    """The columns that the study names, and the other columns of numbers that vary."""
    named = {require_column(name, rows, source): name for name in parameters}
    settings = {}
    for name, column in rows.items():
        varies = name not in _BOOKKEEPING and column.nunique() > 1 and holds_numbers(column)
        if name in named or varies:
            if UNNAMED in name:
                raise StudyError(f"{source}: {name} needs a name, such as `run`")
            settings[named.get(name, name)] = _finite(column, source)
    if not settings:
        raise StudyError(f"{source} has no column of numbers that varies between runs")
    return pd.DataFrame(settings)[list(dict.fromkeys([*parameters, *settings]))]


def _finite(column: pd.Series, source: str) -> Floats:
    values = as_numbers(column, source)
    if not np.isfinite(values).all():
        refuse(column, np.isfinite(values).argmin(), source, "is not a finite number")
    return values


def _waves(rows: pd.DataFrame, settings: pd.DataFrame, source: str) -> Integers:
    if "wave" not in rows or "wave" in settings:
        return np.zeros(len(rows), dtype=np.int64)
    return np.unique(_finite(rows["wave"], source), return_inverse=True)[1]


def _outputs(
    table: Table, reader: OutputReader, scattered: bool
) -> tuple[pd.DataFrame, pd.DataFrame, Floats]:
    """A row per run with its `run` and `replicate` where given, the grid, and runs × outputs."""
    if table.file is not None and table.file.suffix.lower() in SUFFIXES:
        runs, long, values = read_netcdf(table)
        keys = reader.keys(long := reader.long(long))
        grid, place = canonical_grid(keys)
        reader.refuse_repeats(long, keys, place)
        if "run" not in runs:
            runs["position"] = _positions(runs, np.zeros(len(runs)))
        return runs, grid, values[:, np.argsort(place)]
    long = reader.long(read_rows(table))
    keys = reader.keys(long)
    grid, place = canonical_grid(pd.concat([keys, _observed(reader, keys)]) if scattered else keys)
    place = place[: len(keys)]
    names = long[[name for name in ("run", "replicate") if name in long]]
    if "run" in names:
        _refuse_blanks(names["run"], table.name)
    else:
        names = names.assign(position=_positions(names, place))
    runs, run = distinct_rows(names[sorted(names, key=lambda name: name == "replicate")])
    cell = run * len(grid) + place
    if len(cell) != len(runs) * len(grid) or np.bincount(cell).max() > 1:
        reader.refuse_repeats(long, keys, cell)
        if not scattered:
            _refuse_other_grids(runs, run, grid, place, table.name)
    values = np.full(len(runs) * len(grid), np.nan)
    values[cell] = convert(long["value"].to_numpy(), table)
    return runs, grid, values.reshape(len(runs), len(grid))


def _observed(reader: OutputReader, keys: pd.DataFrame) -> pd.DataFrame:
    """The observed points that have the states and labels of some run. The rest are mistakes."""
    observed, words = reader.observations, ["state", *labels(keys)]
    points = pd.DataFrame(
        {name: observed[require_column(name, observed, "the observations")] for name in keys}
    )
    if not points.dtypes.equals(keys.dtypes):
        return keys[:0]
    return points.merge(keys[words].drop_duplicates())


def _positions(names: pd.DataFrame, place: np.ndarray) -> Integers:
    """With no `run`, the n-th value of each output belongs to the n-th row of the design."""
    groups = [place, *(column.to_numpy() for _, column in names.items())]
    return pd.Series(place).groupby(groups, dropna=False).cumcount().to_numpy()


def _refuse_blanks(run: pd.Series, source: str) -> None:
    if (blank := (run == "") if is_text(run) else run.isna()).any():
        refuse(run, blank.argmax(), source, "is not the name of a run")


def _refuse_other_grids(
    runs: pd.DataFrame, run: Integers, grid: pd.DataFrame, place: Integers, source: str
) -> None:
    rarest = np.bincount(place).argmin()
    having = run[place == rarest]
    lacking = np.setdiff1d(np.arange(len(runs)), having)[0]
    raise StudyError(
        f"{source}: {_run_name(runs, having[0])} has a row for {describe(grid, rarest)} and "
        f"{_run_name(runs, lacking)} has none; runs must share one grid, with blank values "
        "where a run failed, unless the method is `koh`"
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
    _refuse_blanks(rows["run"], design)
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
