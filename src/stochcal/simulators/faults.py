"""Tell a machine's faults, which say nothing about the parameters, from the model's failures."""

import errno
import os
import re
import signal
import traceback
from subprocess import CalledProcessError

from stochcal.core.errors import StudyError
from stochcal.simulators.run import Task, show

_KILLS = {
    signal.SIGKILL,
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGXCPU,
    signal.SIGXFSZ,
}
_ERRNOS = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO),
    *(errno.ESTALE, errno.EROFS, errno.EMFILE, errno.ENFILE),
)
# What a shell, `env` and launchers exit with when they cannot find or start a program.
_NOT_STARTED = (126, 127)
_BROKEN = re.compile("|".join(map(os.strerror, _ERRNOS)), re.IGNORECASE)
_NOT_FOUND = re.compile(r": (?:line )?\d+: ([^:|]+): (?:command )?not found")
_MISSING = re.compile(
    f"{_NOT_FOUND.pattern}|command not found|error while loading shared libraries|No module named"
    "|ModuleNotFoundError|can't open file|there is no package called|not found in current path"
    r"|NoClassDefFoundError|Can't locate .* in @INC|(exited with|exit) status 12[67]\b",
    re.IGNORECASE,
)
_STOPPED = re.compile(
    f"{os.strerror(errno.ENOMEM)}|MemoryError|bad_alloc|out.of.memory|oom.kill|cannot allocate"
    r"|signal:? 9\b|SIGKILL|[:|\d] Killed($| \||  )",
    re.IGNORECASE,
)


class MachineFault(StudyError):
    """The machine cannot make a run. Nothing is stored for it, so a second try repeats it."""

    cause = ""

    @classmethod
    def during(cls, task: Task, cause: str) -> MachineFault:
        fault = cls(
            f"the run at {show(task.parameters)} could not finish on this machine: {cause}; "
            "the same command will try it again"
        )
        fault.cause = cause
        return fault


class Killed(MachineFault):
    """A run was killed or ran out of memory, which may happen to that setting alone."""


def fault_of(status: int, message: str) -> type[MachineFault] | None:
    """The fault that an exit status and last words show, if any."""
    last = message.rpartition(" | ")[2]  # A program may warn of what it can do without.
    if status in _NOT_STARTED or _BROKEN.search(message) or _MISSING.search(last):
        return MachineFault
    # A shell adds 128 to the signal, and a Python wrapper that exits with −9 gives 247.
    killed = -status in _KILLS or status - 128 in _KILLS or 256 - status == signal.SIGKILL
    return Killed if killed or _STOPPED.search(message) else None


def fault_behind(error: BaseException | None) -> type[MachineFault] | None:
    """The fault that an exception, or one that it was raised from, shows."""
    if error is None:
        return None
    frames = traceback.extract_tb(error.__traceback__)
    could_not_start = bool(frames) and frames[-1].name == "_execute_child"
    if isinstance(error, OSError) and (error.errno in _ERRNOS or could_not_start):
        return MachineFault
    status = error.returncode if isinstance(error, CalledProcessError) else 0
    return fault_of(status, f"{type(error).__name__}: {error}") or fault_behind(error.__cause__)


def not_found(message: str) -> list[str]:
    """The programs that a shell says it could not find."""
    return _NOT_FOUND.findall(message)


def describe_exit(status: int) -> str:
    if status < 0:
        return f"ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
