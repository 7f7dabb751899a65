"""Processes that make runs, so that a crash or a time-out costs one run and no more.

Workers are forked, which lets closures run and spares each a second of imports. Where a copy of
the caller would not work, the fork becomes a new Python. Each leads a session of its own, by which
all that it started can be found and killed.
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
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Protocol

import psutil

from stochcal.core.errors import StudyError
from stochcal.simulators.faults import MachineFault
from stochcal.simulators.following import Follower
from stochcal.simulators.run import Task
from stochcal.simulators.tracing import Trace
from stochcal.study.functions import describe

_POLL_SECONDS = 0.5
_ANEW = """
import pickle, sys
from multiprocessing.connection import Connection
connection = Connection(int(sys.argv[1]))
sys.path[:], work = connection.recv()
from stochcal.simulators.workers import serve
serve(connection, lambda: pickle.loads(work))
"""


@dataclass(frozen=True)
class Lost:
    """A task whose worker ended with this exit status, or ran out of time (None)."""

    status: int | None


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    connection: Connection
    follower: Follower
    deadline: float = math.inf

    def stop(self) -> int:
        assert self.process.pid
        _kill_session(self.process.pid)
        self.process.join()
        self.connection.close()
        return self.process.exitcode or 0


class Work(Protocol):
    def start(self) -> None: ...

    def __call__(self, task: Task) -> Any: ...


class Workers:
    """Calls `work.start()` once in each process, and then `work(task)`."""

    def __init__(self, work: Work, timeout: float | None, forks: bool, follows: bool) -> None:
        self.work, self.timeout, self.follows = work, timeout, follows
        self.has_given_up = False
        self.pickled = None if forks else _pickled(work)
        self.idle: list[_Worker] = []
        self.busy: dict[_Worker, Task] = {}
        self.lifeline = os.pipe()

    def stop_busy(self) -> None:
        while self.busy:
            self.busy.popitem()[0].stop()

    def close(self) -> None:
        self.stop_busy()
        for worker in self.idle:
            worker.stop()
        for end in self.lifeline:
            os.close(end)

    def submit(self, task: Task) -> None:
        worker = self.idle.pop() if self.idle else self._fork()
        worker.deadline = math.inf
        self.busy[worker] = task
        with suppress(OSError):  # `next` will find that it has died.
            worker.connection.send(task)

    def next(self, meanwhile: Callable[[], None] | None = None) -> tuple[Task, Any, Trace]:
        """Wait for any task to end, in its result, a `StudyError` or a `Lost`; and what it opened.

        A task that cannot be followed starts again, and no new worker is followed.
        """
        while True:
            worker, result = self._wait(meanwhile)
            task, trace = self.busy.pop(worker), worker.follower.take()
            if not (trace.was_given_up and isinstance(result, Lost)):
                return task, result, replace(trace, was_given_up=self.has_given_up)
            self.follows, self.has_given_up = False, True
            while self.idle:
                self.idle.pop().stop()
            self.submit(task)

    def _wait(self, meanwhile: Callable[[], None] | None) -> tuple[_Worker, Any]:
        while True:
            left = min(worker.deadline for worker in self.busy) - time.monotonic()
            ready = wait([w.connection for w in self.busy], min(max(left, 0), _POLL_SECONDS))
            for worker in self.busy:
                if worker.connection in ready or not worker.process.is_alive():
                    if (result := self._receive(worker)) is not None:
                        return worker, result
                elif time.monotonic() > worker.deadline:
                    worker.stop()
                    return worker, Lost(None)
            if meanwhile:
                meanwhile()

    def _receive(self, worker: _Worker) -> Any:
        """None says that the run has begun. Loading the simulator is no part of its time."""
        with suppress(EOFError, OSError):
            if worker.connection.poll():
                if (result := worker.connection.recv()) is None:
                    worker.deadline = time.monotonic() + (self.timeout or math.inf)
                else:
                    self.idle.append(worker)
                return result
        # Its pipe closes just before its exit status is known.
        patience = time.monotonic() + 5
        while worker.process.is_alive() and time.monotonic() < patience:
            time.sleep(0.005)
        return Lost(worker.stop())

    def _fork(self) -> _Worker:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        follower = Follower()
        process = context.Process(target=self._serve, args=(theirs, follower))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
            process.start()
        theirs.close()
        if self.pickled:
            with suppress(OSError):
                ours.send((sys.path, self.pickled))
        return _Worker(process, ours, follower)

    def _serve(self, connection: Connection, follower: Follower) -> None:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.close(self.lifeline[1])
        self._leave_a_guard(connection)
        follower.start(self.follows)
        if self.pickled:
            os.set_inheritable(connection.fileno(), True)
            os.execv(sys.executable, [sys.executable, "-P", "-c", _ANEW, str(connection.fileno())])
        serve(connection, lambda: self.work)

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


def serve(connection: Connection, get_work: Callable[[], Work]) -> None:
    work = None
    while True:
        task = connection.recv()
        try:
            if work is None:
                (starting := get_work()).start()
                work = starting
            connection.send(None)
            result = work(task)
        except StudyError as error:
            result = error
        except BaseException as error:
            result = MachineFault.during(task, describe(error, []))
        with suppress(OSError):
            sys.stdout.flush()
        connection.send(result)


def _pickled(work: Work) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(work)
    except Exception as error:
        raise StudyError(
            "this process runs threads that a fork would lose, and the simulator cannot be sent to "
            f"a new one ({error}): name it as FILE:FUNCTION"
        ) from error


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
