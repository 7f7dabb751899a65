"""Processes that make runs, so that a crash or a time-out costs one run and no more.

Workers are forked, which lets closures run and spares each a second of imports. Each leads a
session of its own, by which all that it started can be found and killed.
"""

import math
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import psutil

from stochcal.errors import StudyError
from stochcal.simulators.faults import MachineFault
from stochcal.simulators.run import Task
from stochcal.study.functions import describe

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Lost:
    """A task whose worker ended with this exit status, or ran out of time (None)."""

    status: int | None


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    connection: Connection
    deadline: float = math.inf

    def stop(self) -> int:
        assert self.process.pid
        _kill_session(self.process.pid)
        self.process.join()
        self.connection.close()
        return self.process.exitcode or 0


class Workers:
    """Calls `start()` once in each process, then `work(task)`, which returns a run's record."""

    def __init__(
        self, start: Callable[[], None], work: Callable[[Task], bytes], timeout: float | None
    ) -> None:
        self.start, self.work, self.timeout = start, work, timeout
        self.idle: list[_Worker] = []
        self.busy: dict[_Worker, Task] = {}
        self.lifeline = os.pipe()

    def close(self) -> None:
        for worker in [*self.idle, *self.busy]:
            worker.stop()
        for end in self.lifeline:
            os.close(end)

    def submit(self, task: Task) -> None:
        worker = self.idle.pop() if self.idle else self._fork()
        worker.deadline = time.monotonic() + (self.timeout or math.inf)
        self.busy[worker] = task
        with suppress(BrokenPipeError):  # `next` will find that it has died.
            worker.connection.send(task)

    def next(self) -> tuple[Task, bytes | StudyError | Lost]:
        """Wait for any task to end."""
        while True:
            left = min(worker.deadline for worker in self.busy) - time.monotonic()
            ready = wait([w.connection for w in self.busy], min(max(left, 0), _POLL_SECONDS))
            for worker in self.busy:
                if worker.connection in ready or not worker.process.is_alive():
                    result = self._receive(worker)
                    return self.busy.pop(worker), result
                if time.monotonic() > worker.deadline:
                    worker.stop()
                    return self.busy.pop(worker), Lost(None)

    def _receive(self, worker: _Worker) -> bytes | StudyError | Lost:
        with suppress(EOFError, OSError):
            if worker.connection.poll():
                result: bytes | StudyError = worker.connection.recv()
                self.idle.append(worker)
                return result
        worker.process.join(5)  # Its pipe closes just before its exit status is known.
        return Lost(worker.stop())

    def _fork(self) -> _Worker:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = context.Process(target=self._serve, args=(theirs,))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
            process.start()
        theirs.close()
        return _Worker(process, ours)

    def _serve(self, connection: Connection) -> None:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.close(self.lifeline[1])
        self._leave_a_guard(connection)
        started = False
        while True:
            task = connection.recv()
            result: bytes | StudyError
            try:
                if not started:
                    self.start()
                    started = True
                result = self.work(task)
            except StudyError as error:
                result = error
            except BaseException as error:
                result = MachineFault.during(task, describe(error, []))
            with suppress(OSError):
                sys.stdout.flush()
            connection.send(result)

    def _leave_a_guard(self, connection: Connection) -> None:
        """Fork a process that kills this session when the caller dies, even by SIGKILL."""
        session = os.getpid()
        if os.fork() == 0:
            try:
                connection.close()
                os.read(self.lifeline[0], 1)
                _kill_session(session)
            finally:
                os._exit(0)


def _kill_session(leader: int) -> None:
    """Kill a session's members, and their descendants that have left it."""
    members = {leader}
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getsid(pid) == leader:
                members.add(pid)
    for pid in list(members):
        with suppress(psutil.Error):
            members.update(child.pid for child in psutil.Process(pid).children(recursive=True))
    # The worker goes first, so that it cannot take its program's death for a result.
    for pid in sorted(members - {os.getpid()}, key=lambda pid: pid != leader):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
