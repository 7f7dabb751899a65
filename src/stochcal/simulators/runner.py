"""Make and store the runs of any kind of simulator, in this process or in workers."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from stochcal.core.errors import StudyError
from stochcal.simulators import faults, function
from stochcal.simulators.command import with_last_words
from stochcal.simulators.loaded import Loaded
from stochcal.simulators.recorder import Recorder
from stochcal.simulators.run import Run, Task
from stochcal.simulators.store import Store, encode
from stochcal.simulators.surroundings import PROGRAM
from stochcal.simulators.tracing import Trace, tracing
from stochcal.simulators.workers import Lost, Workers
from stochcal.study.simulators import CommandSimulator, SimulatorSpec, UserSimulator

# A cluster tries a failed job twice more, each time with more memory.
_KILLS_HERE, _KILLS_ON_A_CLUSTER = 2, 3
Attempts = Generator[tuple[Task, Run | StudyError]]


class Runner:
    """Its workers last as long as it does, so each loads the simulator once."""

    def __init__(
        self,
        spec: SimulatorSpec,
        parameter_names: Collection[str],
        store: Store,
        recorder: Recorder | None = None,
        on_a_cluster: bool = False,
    ) -> None:
        self.spec, self.store, self.recorder = spec, store, recorder
        self.loaded, self.on_a_cluster = Loaded(spec, parameter_names), on_a_cluster
        self._workers: Workers | None = None

    def runs(
        self, tasks: Sequence[Task], width: Callable[[], int], in_workers: bool
    ) -> Generator[tuple[Task, Run]]:
        """Yield runs as they end, with no more than `width()` under way at any time.

        A run that is killed is tried again, alone. If it never ends, it is stored as `killed`.
        """
        needs_workers = isinstance(self.spec, CommandSimulator) or self.store.timeout
        attempts = self._in_workers if in_workers or needs_workers else self._in_process
        most = _KILLS_ON_A_CLUSTER if self.on_a_cluster else _KILLS_HERE
        while tasks:
            killed: list[tuple[Task, StudyError]] = []
            under_way = self.recorder.under_way() if self.recorder else nullcontext()
            with under_way, closing(attempts(tasks, width)) as ending:
                for task, result in ending:
                    if isinstance(result, Run):
                        yield task, result
                    elif not isinstance(result, faults.Killed):
                        raise result
                    elif self.store.count_kill(task) < most:
                        killed.append((task, result))
                    else:
                        yield task, self._keep(task, task.failed("killed", result.cause))
            if killed and self.on_a_cluster:
                raise killed[0][1]
            spoilt = self.recorder.take_spoilt() if self.recorder else []
            tasks, width = [*(task for task, _ in killed), *spoilt], lambda: 1

    def _keep(self, task: Task, run: Run) -> Run:
        return self.store.keep(task, encode(run, self.store.limits))

    def _in_process(self, tasks: Sequence[Task], _: Callable[[], int]) -> Attempts:
        with function.global_generators_kept():
            for task in tasks:
                start = time.time_ns()
                result: Run | StudyError
                with tracing() if self.recorder else nullcontext(Trace()) as trace:
                    try:
                        result = self.loaded.run(task, Path())
                    except faults.Killed as fault:
                        result = fault
                if self.recorder:
                    self.recorder.record(task, trace, Trace(), start)
                yield task, result

    def _in_workers(self, tasks: Sequence[Task], width: Callable[[], int]) -> Attempts:
        waiting, workers, starts = deque(tasks), self._workers or self._start_workers(), {}
        fault: tuple[Task, StudyError] | None = None
        try:
            while waiting or workers.busy:
                while waiting and len(workers.busy) < width():
                    starts[waiting[0].name] = time.time_ns()
                    workers.submit(waiting.popleft())
                task, ended, followed = workers.next(self.recorder.poll if self.recorder else None)
                result = self._stored(task, ended, followed, starts.pop(task.name))
                if isinstance(result, Run | faults.Killed) or not self.store.folder:
                    yield task, result
                else:  # Runs under way may be hours old: let them be stored.
                    fault = fault or (task, result)
                    waiting.clear()
        finally:
            workers.stop_busy()
        if fault:
            yield fault

    def _stored(self, task: Task, ended: Any, followed: Trace, start: int) -> Run | StudyError:
        ended = self._of_loss(task, ended) if isinstance(ended, Lost) else ended
        record, trace = ended if isinstance(ended, tuple) else (ended, Trace())
        if self.recorder:
            self.recorder.record(task, trace, followed, start)
        seconds = (time.time_ns() - start) / 1e9
        run = record if isinstance(record, StudyError) else self.store.keep(task, record, seconds)
        if self.recorder and isinstance(run, Run) and run.failure:
            self.recorder.add_suspects(PROGRAM + p for p in faults.not_found(run.failure.message))
        elif self.recorder and isinstance(run, Run):
            self.recorder.note_finished()
        return run

    def _of_loss(self, task: Task, lost: Lost) -> bytes | StudyError:
        if lost.status is None:
            message = f"stopped at the timeout of {self.store.timeout:g} s"
            run = task.failed("timeout", with_last_words(message, self._work.parent / task.name))
        elif fault := faults.fault_of(lost.status, ""):
            return fault.during(task, faults.describe_exit(lost.status))
        else:
            run = task.failed("error", faults.describe_exit(lost.status), ambiguous=True)
        return encode(run, self.store.limits)

    def _start_workers(self) -> Workers:
        scratch = Path(tempfile.mkdtemp(prefix="stochcal-"))
        Finalize(self, shutil.rmtree, [scratch, True], exitpriority=0)
        if self.recorder:
            self.recorder.scratch.append(scratch)
        loaded = Loaded(self.spec, self.loaded.names)
        if not isinstance(self.spec, UserSimulator):
            loaded.load()  # Forked workers then share it.
        self._work = _Work(loaded, scratch, self.store.folder or scratch, self.store.limits)
        follows = bool(self.recorder and self.recorder.known.can_be_followed)
        self._workers = Workers(self._work, self.store.timeout, loaded.works_in_a_fork, follows)
        Finalize(self, self._workers.close, exitpriority=1)
        return self._workers


@dataclass
class _Work:
    """What a worker does. The files that loading opens count for its first run."""

    loaded: Loaded
    scratch: Path
    parent: Path
    limits: dict[str, Any]

    def start(self) -> None:
        with tracing() as self._trace:
            self.loaded.settle(self.scratch)

    def __call__(self, task: Task) -> tuple[bytes, Trace]:
        with tracing() as trace:
            run = self.loaded.run(task, self.parent)
        trace.read |= self._trace.read
        trace.written |= self._trace.written
        self._trace = Trace()
        return encode(run, self.limits), trace
