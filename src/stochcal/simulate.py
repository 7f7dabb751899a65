"""Run a simulator at a design's settings, and gather the runs into an ensemble."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from stochcal.ensemble import Ensemble, Failure
from stochcal.errors import StudyError
from stochcal.grid import assemble
from stochcal.simulators.keys import simulator_key
from stochcal.simulators.run import Run, Task, output_values, show
from stochcal.simulators.runner import Runner
from stochcal.simulators.store import Store, forget_failures
from stochcal.study.simulators import EnsembleSimulator, SimulatorSpec

__all__ = [
    "Run",
    "check_simulator",
    "count_replicates",
    "forget_failures",
    "gather",
    "simulate",
    "simulator_key",
]

STOCHASTIC_REPLICATES = 5
_PROBED_SETTINGS = 6
_FAILURES_ALONE = 3
_QUIET_SECONDS = 3


def check_simulator(spec: SimulatorSpec, parameter_names: Collection[str]) -> None:
    """Raise a `StudyError` for whatever is wrong that can be known without making a run."""
    if not isinstance(spec, EnsembleSimulator):
        Runner(spec, list(parameter_names))


def simulate(
    spec: SimulatorSpec,
    settings: pd.DataFrame,
    *,
    seed: int,
    replicates: int,
    store: Path | None,
    cores: int = 1,
    first_output_check: Callable[[pd.DataFrame], None] | None = None,
    part: slice | None = None,
    made: dict[str, Run] | None = None,
) -> list[Run]:
    """Every replicate of every setting, in that order: from `store`, or made `cores` at a time.

    A run's seed follows from `seed`, its parameter values and its replicate's number alone.
    `first_output_check` sees the first output before the other runs start, and may raise.
    `part` picks one job's share of the runs, which then come in no useful order.
    `made` remembers the runs from call to call, so that none is repeated even without a store.
    """
    rows = _rows(settings)
    # One replicate of each setting comes first, so that a bad setting does not hold up the check.
    tasks = [Task.of(row, seed, replicate) for replicate in range(replicates) for row in rows]
    tasks = tasks[part] if part else tasks
    runs = _obtain(spec, tasks, _open(spec, store), max(cores, 1), first_output_check, made)
    return [run for i in range(len(rows)) for run in runs[i :: len(rows)]]


def count_replicates(
    spec: SimulatorSpec,
    settings: pd.DataFrame,
    *,
    seed: int,
    store: Path | None,
    made: dict[str, Run] | None = None,
) -> int:
    """1 if two seeds give the same output, or else a handful. `simulate` reuses these runs."""
    records = _open(spec, store)
    failures, agreements = [], 0
    for row in _rows(settings):
        outputs = []
        for replicate in (0, 1):
            (run,) = _obtain(spec, [Task.of(row, seed, replicate)], records, 1, None, made)
            if run.output is None:
                failures.append(run.failure)
                break
            outputs.append(run.output)
        else:
            if run.drew or not outputs[0].equals(outputs[1]):
                return STOCHASTIC_REPLICATES
            agreements += 1
            if agreements == _PROBED_SETTINGS or not _could_agree_by_chance(outputs[0]):
                return 1
        if len(outputs) == 1 and run.failure and run.failure.kind == "not finite":
            return STOCHASTIC_REPLICATES
    if agreements:
        return 1
    _all_failed([failure for failure in failures if failure])


def gather(
    waves: Sequence[Sequence[Run]], observations: pd.DataFrame, coordinates: list[str] | None
) -> Ensemble:
    """The ensemble of these waves' runs. A run that appears twice counts once."""
    distinct: dict[tuple[Any, int], tuple[int, Run]] = {}
    for wave, runs in enumerate(waves):
        for run in runs:
            distinct.setdefault((frozenset(run.parameters.items()), run.seed), (wave, run))
    checked = _without_truncated([run for _, run in distinct.values()])
    failures = [run.failure for run in checked if run.failure]
    numbers: dict[Any, int] = {}
    rows: list[dict[str, float]] = []
    wave_of_setting, setting_of_run, tables = [], [], []
    for ((setting, _), (wave, _)), run in zip(distinct.items(), checked, strict=True):
        if run.output is not None:
            if setting not in numbers:
                numbers[setting] = len(rows)
                rows.append(run.parameters)
                wave_of_setting.append(wave)
            setting_of_run.append(numbers[setting])
            tables.append(run.output)
    if not tables:
        _all_failed(failures)
    grid, values = assemble(tables, observations, coordinates)
    return Ensemble(
        pd.DataFrame(rows),
        np.array(wave_of_setting),
        grid,
        values,
        np.array(setting_of_run),
        tuple(failures),
    )


def _rows(settings: pd.DataFrame) -> list[dict[str, float]]:
    names = settings.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in settings.to_numpy(dtype=float).tolist()]


def _open(spec: SimulatorSpec, store: Path | None) -> Store:
    folder = Path(store).absolute() / simulator_key(spec) if store else None
    return Store(folder, getattr(spec, "timeout", None))


def _obtain(
    spec: SimulatorSpec,
    tasks: list[Task],
    store: Store,
    cores: int,
    check: Callable[[pd.DataFrame], None] | None,
    made: dict[str, Run] | None,
) -> list[Run]:
    made = {} if made is None else made
    distinct = {task.name: task for task in tasks}
    runs: dict[str, Run] = {}

    def accept(task: Task, run: Run) -> None:
        nonlocal check
        runs[task.name] = made[task.name] = run
        if check and run.output is not None:
            check(run.output)
            check = None

    def width() -> int:
        return 1 if check and len(runs) < _FAILURES_ALONE else cores

    for task in distinct.values():
        if stored := made.get(task.name) or store.find(task):
            accept(task, stored)
    if missing := [task for name, task in distinct.items() if name not in runs]:
        runner = Runner(spec, list(missing[0].parameters))
        with closing(runner.runs(missing, store, cores, width)) as finishing:
            for task, run in _with_progress(finishing, len(missing)):
                accept(task, run)
    return [runs[task.name] for task in tasks]


def _with_progress(items: Iterable[tuple[Task, Run]], total: int) -> Iterator[tuple[Task, Run]]:
    """Pass `items` on, with a bar once they have taken a few seconds."""
    start, remaining = time.monotonic(), iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if done < total and time.monotonic() - start > _QUIET_SECONDS:
            from tqdm import tqdm

            yield from tqdm(remaining, "simulate", total, initial=done, unit="run", mininterval=1)


def _could_agree_by_chance(output: pd.DataFrame) -> bool:
    """Counts, and outputs that mostly repeat a value, as when an epidemic dies out at once."""
    values = output_values(output).astype(float)
    return bool((values == values.round()).all() or 2 * len(np.unique(values)) <= len(values))


def _without_truncated(runs: list[Run]) -> list[Run]:
    """Fail the runs that hold only a part of the rows that most runs hold."""
    outputs = [run.output for run in runs if run.output is not None]
    lengths = Counter(map(len, outputs))
    usual = max(lengths, key=lambda length: (lengths[length], length), default=0)
    if 2 * lengths[usual] < len(outputs) or min(lengths, default=0) == usual:
        return runs
    return [
        Task(run.parameters, run.seed, "").failed(
            "error", f"the output has {len(run.output)} rows, where most runs have {usual}"
        )
        if run.output is not None and len(run.output) < usual
        else run
        for run in runs
    ]


def _all_failed(failures: list[Failure]) -> NoReturn:
    if not failures:
        raise StudyError("there are no runs")
    first = failures[0]
    folder = f" (see {first.folder})" if first.folder else ""
    raise StudyError(
        f"all {len(failures)} runs failed; the first, at {show(first.parameters)}: "
        f"{first.message}{folder}"
    )
