"""Make the runs of any kind of simulator, in this process or in workers."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import chdir, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from stochcal.errors import StudyError
from stochcal.simulators import faults, function
from stochcal.simulators.command import Command, with_last_words
from stochcal.simulators.folders import copy_into
from stochcal.simulators.run import Run, Task
from stochcal.simulators.store import Store
from stochcal.simulators.workers import Lost, Workers
from stochcal.study.river import RiverSimulator
from stochcal.study.simulators import (
    CommandSimulator,
    JakstatSimulator,
    PythonSimulator,
    SimulatorSpec,
    UserSimulator,
)

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")


class Runner:
    """A loaded simulator. Building one finds all that can be wrong before a run."""

    def __init__(self, spec: SimulatorSpec, parameter_names: Collection[str]) -> None:
        self.threads = spec.resources.threads if isinstance(spec, UserSimulator) else 1
        self.script = spec if isinstance(spec, PythonSimulator) and spec.python.file else None
        self.command = (
            Command(spec, parameter_names) if isinstance(spec, CommandSimulator) else None
        )
        if self.command is None:
            sources = self.script.python.input_files() if self.script else []
            with self._in_study_folder():
                self.call = partial(function.call, _function_of(spec), sources)

    def runs(
        self, tasks: Sequence[Task], store: Store, cores: int, width: Callable[[], int]
    ) -> Generator[tuple[Task, Run], None, None]:
        """Yield runs as they end, with no more than `width()` under way at any time."""
        if self.command or store.folder or store.timeout or cores > 1:
            return self._in_workers(tasks, store, width)
        return self._in_process(tasks)

    def _in_study_folder(self) -> Any:
        return chdir(self.script.folder) if self.script else nullcontext()

    def _in_process(self, tasks: Sequence[Task]) -> Generator[tuple[Task, Run], None, None]:
        with function.global_generators_kept():
            for task in tasks:
                with self._in_study_folder():
                    run = self.call(task)
                yield task, run

    def _in_workers(
        self, tasks: Sequence[Task], store: Store, width: Callable[[], int]
    ) -> Generator[tuple[Task, Run], None, None]:
        waiting = deque(tasks)
        fault: StudyError | None = None
        with tempfile.TemporaryDirectory(prefix="stochcal-", ignore_cleanup_errors=True) as scratch:
            parent = store.folder or Path(scratch)

            def work(task: Task) -> bytes:
                run = self.command(task, parent / task.name) if self.command else self.call(task)
                return store.keep(task, run)

            with closing(Workers(partial(self._settle, scratch), work, store.timeout)) as workers:
                while waiting or workers.busy:
                    while waiting and len(workers.busy) < width():
                        workers.submit(waiting.popleft())
                    task, result = workers.next()
                    if isinstance(result, Lost):
                        result = _record_loss(task, result, store, parent / task.name)
                    if isinstance(result, bytes):
                        run = store.decode(task, result)
                        assert run
                        yield task, run
                    elif store.folder:  # Runs under way may be hours old: let them be stored.
                        fault = fault or result
                        waiting.clear()
                    else:
                        raise result
        if fault:
            raise fault

    def _settle(self, scratch: str) -> None:
        """Give a worker its share of the cores, and a folder where no other worker writes."""
        from threadpoolctl import threadpool_limits

        os.environ.update({f"{name}_NUM_THREADS": str(self.threads) for name in _THREAD_VARIABLES})
        threadpool_limits(self.threads)
        if self.script:
            os.chdir(tempfile.mkdtemp(dir=scratch))
            copy_into(Path.cwd(), self.script.files, self.script.folder)


def _record_loss(task: Task, lost: Lost, store: Store, folder: Path) -> bytes | StudyError:
    if lost.status is None:
        message = with_last_words(f"stopped at the timeout of {store.timeout:g} s", folder)
        return store.keep(task, task.failed("timeout", message))
    if faults.was_killed(lost.status):
        return faults.MachineFault.during(task, faults.describe_exit(lost.status))
    return store.keep(task, task.failed("error", faults.describe_exit(lost.status)))


def _function_of(spec: SimulatorSpec) -> Callable[..., Any]:
    if isinstance(spec, PythonSimulator):
        return spec.python.load()
    if isinstance(spec, JakstatSimulator):
        from stochcal.simulators import jakstat

        return jakstat.simulate_accurately if spec.solver == "accurate" else jakstat.simulate
    if isinstance(spec, RiverSimulator):
        from stochcal.simulators.river import RiverModel

        return RiverModel.from_spec(spec)
    raise StudyError("an ensemble holds runs made elsewhere, and cannot make new ones")
