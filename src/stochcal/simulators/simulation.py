"""Run a simulator at a design's settings, fetching whatever is stored."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stochcal.core.arrays import Integers
from stochcal.core.atomic import replace_text
from stochcal.core.limits import MOST_PROBES, STOCHASTIC_REPLICATES
from stochcal.simulators.gather import all_failed, gather
from stochcal.simulators.loaded import Loaded
from stochcal.simulators.recorder import Recorder
from stochcal.simulators.run import Run, Task, output_values
from stochcal.simulators.runner import Runner
from stochcal.simulators.store import Store
from stochcal.study.simulators import (
    CommandSimulator,
    EnsembleSimulator,
    PythonSimulator,
    SimulatorSpec,
)

__all__ = ["Run", "Simulation", "check_simulator", "gather", "simulate"]

_FAILURES_ALONE = 3
_QUIET_SECONDS = 3

type ToArguments = Callable[[dict[str, float]], dict[str, Any]]


def check_simulator(spec: SimulatorSpec, parameter_names: Collection[str]) -> None:
    """Raise a `StudyError` for whatever is wrong that can be known without making a run."""
    if not isinstance(spec, EnsembleSimulator):
        Loaded(spec, parameter_names).load()


def simulate(
    spec: SimulatorSpec,
    settings: pd.DataFrame,
    *,
    seed: int,
    replicates: int,
    store: Path | None,
    cores: int = 1,
    arguments: ToArguments = dict,
) -> list[Run]:
    """One call's worth of `Simulation.runs`. With no store, it does not look out for edits."""
    simulation = Simulation(spec, seed, store, cores, records=bool(store), arguments=arguments)
    return simulation.runs(settings, replicates)


class Simulation:
    """The runs of one version of a simulator. None is made twice, even without a `store`.

    A run's seed follows from `seed`, its parameter values and its replicate's number alone.
    `check` sees each output, the first before the other runs start, and may raise. The simulator is
    given the `arguments` of each setting, and the runs that come back name the setting itself.
    """

    def __init__(
        self,
        spec: SimulatorSpec,
        seed: int,
        store: Path | None,
        cores: int = 1,
        check: Callable[[pd.DataFrame], None] | None = None,
        records: bool = True,
        on_a_cluster: bool = False,
        arguments: ToArguments = dict,
    ) -> None:
        self.arguments = arguments
        self.spec, self.seed, self.cores, self.check = spec, seed, max(cores, 1), check
        self.store, self.on_a_cluster = Store(store, spec), on_a_cluster
        self.recorder = None
        if records and isinstance(spec, PythonSimulator | CommandSimulator):
            self.recorder = Recorder(spec, store)
        self._made: dict[str, Run] = {}
        self._has_output = False
        self._seconds: list[float] = []
        self._runner: Runner | None = None

    def runs(
        self, settings: pd.DataFrame, replicates: int | Integers, part: slice | None = None
    ) -> list[Run]:
        """Every replicate of every setting, in that order; or one job's `part`, in no order."""
        rows, counts = _rows(settings), np.broadcast_to(replicates, len(settings))
        index, row = np.nonzero(np.arange(counts.max(initial=0))[:, None] < counts)
        index, row, given = index[part or ...], row[part or ...], [*map(self.arguments, rows)]
        # One replicate of each setting comes first, so that a bad setting does not delay the check.
        # Its others come together, since a simulator may keep what they share.
        order = np.lexsort((row, index > 0))
        index, row = index[order], row[order]
        tasks = [Task.of(given[at], self.seed, int(n)) for at, n in zip(row, index, strict=True)]
        runs = [run.at(rows[at]) for at, run in zip(row, self.obtain(tasks), strict=True)]
        return runs if part else [runs[at] for at in np.argsort(row, kind="stable")]

    def count_replicates(self, settings: pd.DataFrame, probes: int = MOST_PROBES) -> int:
        """1 if two seeds give the same output, or else a handful. These runs are used again."""
        failures, agreements = [], 0
        for row in _rows(settings):
            outputs = []
            for replicate in (0, 1):
                (run,) = self.obtain([Task.of(self.arguments(row), self.seed, replicate)])
                if run.output is None:
                    failures.append(run.failure)
                    break
                outputs.append(run.output)
            else:
                # A program may be given a seed that it has no use for.
                drew = run.drew and not isinstance(self.spec, CommandSimulator)
                if drew or not outputs[0].equals(outputs[1]):
                    return STOCHASTIC_REPLICATES
                agreements += 1
                if agreements == probes or not _could_agree_by_chance(outputs[0]):
                    return 1
            if len(outputs) == 1 and run.failure and run.failure.kind == "not finite":
                return STOCHASTIC_REPLICATES
        if agreements:
            return 1
        all_failed([failure for failure in failures if failure])

    def seconds_a_run(self) -> float | None:
        """The longest of those that were made alone, now or else earlier in this store."""
        assert self.store.folder
        file = self.store.folder / "seconds.txt"
        if self._seconds:  # The first also started the worker.
            replace_text(file, f"{max(self._seconds[1:] or self._seconds):.3g}\n")
        return float(file.read_text()) if file.exists() else None

    def release(self) -> None:
        """Let the workers and the runs' tables go."""
        self._made, self._runner = {}, None

    def obtain(self, tasks: list[Task]) -> list[Run]:
        """Fetch or make these runs."""
        new = {task.name: task for task in tasks if task.name not in self._made}
        for task in new.values():
            if stored := self.store.find(task):
                self._accept(task, stored)
        if missing := [task for name, task in new.items() if name not in self._made]:
            runner = self._runner = self._runner or Runner(
                self.spec, list(missing[0].parameters), self.store, self.recorder, self.on_a_cluster
            )
            # Only a process of its own can load a file's code as it is now, and show what it reads.
            afresh = self.recorder and runner.loaded.has_code_files
            in_workers = bool(afresh or self.store.folder or self.cores > 1)
            with closing(runner.runs(missing, self._width, in_workers)) as finishing:
                start = time.monotonic()
                for task, run in _with_progress(finishing, len(missing)):
                    self._accept(task, run)
            if len(missing) == 1 and run.output is not None:
                self._seconds.append(time.monotonic() - start)
        return [self._made[task.name] for task in tasks]

    def _accept(self, task: Task, run: Run) -> None:
        if self.check and run.output is not None:
            self.check(run.output)
            self._has_output = True
        self._made[task.name] = run

    def _width(self) -> int:
        unchecked = self.check and not self._has_output and len(self._made) < _FAILURES_ALONE
        return 1 if unchecked else self.cores


def _rows(settings: pd.DataFrame) -> list[dict[str, float]]:
    names = settings.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in settings.to_numpy(dtype=float).tolist()]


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
