"""Tell a machine's faults, which say nothing about the parameters, from the model's failures."""

import errno
import os
import re
import signal
from subprocess import CalledProcessError

from stochcal.errors import StudyError
from stochcal.simulators.run import Task, show

_KILLS = {
    signal.SIGKILL,
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGXCPU,
    signal.SIGXFSZ,
}
_ERRNOS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EIO,
    errno.ESTALE,
    errno.EROFS,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
}
_SYMPTOMS = re.compile(
    "|".join(
        [
            *map(os.strerror, sorted(_ERRNOS)),
            "MemoryError|bad_alloc|out of memory",
            "ModuleNotFoundError|command not found|error while loading shared libraries",
        ]
    ),
    re.IGNORECASE,
)


class MachineFault(StudyError):
    """A run was stopped from outside. Nothing is stored for it, so a second try repeats it."""

    @classmethod
    def during(cls, task: Task, cause: str) -> "MachineFault":
        return cls(
            f"the run at {show(task.parameters)} could not finish on this machine: {cause}; "
            "nothing is recorded for it, so the same command will try it again"
        )


def was_killed(status: int) -> bool:
    """Whether an exit status, or a shell's report of one, shows a kill from outside."""
    return -status in _KILLS or status - 128 in _KILLS


def blames_machine(text: str) -> bool:
    return bool(_SYMPTOMS.search(text))


def is_fault(error: BaseException | None) -> bool:
    """Whether an exception, or one that it was raised from, is the machine's doing."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError | ModuleNotFoundError)
        or (isinstance(error, OSError) and error.errno in _ERRNOS)
        or (isinstance(error, CalledProcessError) and was_killed(error.returncode))
        or blames_machine(str(error))
        or is_fault(error.__cause__)
    )


def describe_exit(status: int) -> str:
    if status < 0:
        return f"ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
