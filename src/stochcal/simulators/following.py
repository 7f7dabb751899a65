"""Follow a worker and all that it starts, to see each file that they open.

A seccomp filter stops them at a few system calls, which a process beside the worker reads through
ptrace. All other calls run at full speed. Seccomp's own notifications would need no ptrace, but a
signal can interrupt the wait for one, and `open` then fails in a program that does not expect it.
"""

import ctypes
import fcntl
import os
import platform
import signal
import socket
import stat
import struct
import sys
import tempfile
from contextlib import suppress

from stochcal.core.installed import is_software
from stochcal.simulators.tracing import Trace, source_of

IS_SUPPORTED = sys.platform == "linux" and platform.machine() == "x86_64" and sys.maxsize > 2**32

_READ, _WRITE, _MAKE, _UNSEEN, _GIVE_UP = "rwmug"
_REPLACES = os.O_WRONLY | os.O_TRUNC
# By the call's number: the places of its folder, path and flags; or else the flags that it implies.
_OPENS = {
    2: (None, 0, 1, 0),  # open
    257: (0, 1, 2, 0),  # openat
    437: (0, 1, 2, 0),  # openat2
    85: (None, 0, None, _REPLACES),  # creat
    82: (None, 1, None, _REPLACES),  # rename
    264: (2, 3, None, _REPLACES),  # renameat
    316: (2, 3, None, _REPLACES),  # renameat2
    86: (None, 0, None, os.O_RDONLY),  # link
    265: (0, 1, None, os.O_RDONLY),  # linkat
    59: (None, 0, None, os.O_RDONLY),  # execve
    322: (0, 1, None, os.O_RDONLY),  # execveat
}
_OPENAT2, _EXECS, _CONNECT, _PTRACE = 437, (59, 322), 42, 101
# After pivot_root, chroot, mount or setns, paths mean other files. io_uring opens them unseen.
_HIDING = (155, 161, 165, 308, 425)
# The C library asks these for users' names, and keeps the system's log.
_SERVICES = (b"/nscd/", b"/sss/", b"/systemd/", b"/dev/log")

_CONTINUE, _SEIZE, _LISTEN = 7, 0x4206, 0x4208
# Follow fork, vfork and clone; stop at the filter; and kill them all if the follower dies.
_OPTIONS = 0x2 | 0x4 | 0x8 | 0x80 | 0x100000
_AT_THE_FILTER, _STOPPED, _ALL_CHILDREN = 7, 128, 0x40000000
_SET_PTRACER, _NO_NEW_PRIVILEGES, _SECCOMP = 0x59616D61, 38, 317
_LIBC = ctypes.CDLL(None)


class Follower:
    """Made before a worker is forked. The worker calls `start`, and its parent `take`."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        self._has_failed = False

    def start(self, follows: bool) -> None:
        if not (follows and IS_SUPPORTED and self._attach() and _install_filter()):
            self._note(_UNSEEN, "for good")

    def take(self) -> Trace:
        """All since the last call."""
        self._log.seek(0)
        words = os.fsdecode(self._log.read()).split("\0")
        self._log.truncate(0)
        trace = Trace(is_partial=self._has_failed)
        for kind, path, real in zip(words[::3], words[1::3], words[2::3], strict=False):
            if kind in (_UNSEEN, _GIVE_UP):
                trace.is_partial = True
                trace.was_given_up |= kind == _GIVE_UP
                self._has_failed |= bool(path)
                continue
            if real != path:
                trace.links[path] = real
            if kind == _READ:
                trace.read.add(source_of(path))
            else:
                trace.written.add(path)
                trace.made |= {path} if kind == _MAKE and path not in trace.read else set()
        return trace

    def __del__(self) -> None:
        self._log.close()

    def _note(self, kind: str, path: str = "", real: str = "") -> None:
        self._log.write(os.fsencode(f"{kind}\0{path}\0{real}\0"))

    def _attach(self) -> bool:
        worker, (ours, theirs) = os.getpid(), socket.socketpair()
        with ours, theirs:
            if (follower := os.fork()) == 0:
                try:
                    ours.close()
                    theirs.recv(1)
                    _read(f"/proc/{worker}/syscall")  # Some sandboxes lack it.
                    if _call("ptrace", _SEIZE, worker, 0, _OPTIONS) == 0:
                        theirs.send(b".")
                        # The worker's pipes must close when it dies.
                        os.closerange(3, self._log.fileno())
                        os.closerange(self._log.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
                        self._follow()
                finally:
                    os._exit(0)
            theirs.close()
            _call("prctl", _SET_PTRACER, follower, 0, 0, 0)  # Yama lets only ancestors by default.
            ours.send(b".")
            return bool(ours.recv(1)) and _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0

    def _follow(self) -> None:
        for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}:
            signal.signal(each, signal.SIG_IGN)  # A script may signal its whole group.
        while True:
            pid, status = os.waitpid(-1, _ALL_CHILDREN)
            if not os.WIFSTOPPED(status):
                continue
            event, number = status >> 16, os.WSTOPSIG(status)
            if event == _AT_THE_FILTER:
                try:
                    if not self._look(pid):
                        self._note(_GIVE_UP)
                        return
                except PermissionError:
                    self._note(_UNSEEN)
                except OSError, ValueError, OverflowError:
                    pass  # It has just died, or the call is about to fail.
            waits = event == _STOPPED and number != signal.SIGTRAP
            _call("ptrace", _LISTEN if waits else _CONTINUE, pid, 0, 0 if event else number)

    def _look(self, pid: int) -> bool:
        """Note the call at which `pid` stands. False if being followed would change its course."""
        call, *arguments = (int(word, 0) for word in _read(f"/proc/{pid}/syscall").split())
        memory = f"/proc/{pid}/mem"
        if call == _CONNECT:
            address = _read(memory, arguments[1], min(arguments[2] & 0xFFFF, 128))
            if not any(service in address for service in _SERVICES):
                self._note(_UNSEEN)
        elif call in _HIDING:
            self._note(_UNSEEN)
        elif call in _OPENS:
            at_folder, at_path, at_flags, flags = _OPENS[call]
            flags = flags if at_flags is None else arguments[at_flags]
            flags = int.from_bytes(_read(memory, flags, 8), "little") if call == _OPENAT2 else flags
            path = os.fsdecode(_read(memory, arguments[at_path]).partition(b"\0")[0])
            if not path.startswith("/"):
                folder = -1 if at_folder is None else ctypes.c_int(arguments[at_folder]).value
                start = f"/proc/{pid}/cwd" if folder < 0 else f"/proc/{pid}/fd/{folder}"
                path = f"{os.readlink(start)}/{path}".rstrip("/")  # noqa: PTH115
            self._note_open(path, flags)
            return not (call in _EXECS and _is_privileged(path))
        else:  # It is a debugger itself, or a 32-bit program.
            return call < 0
        return True

    def _note_open(self, path: str, flags: int) -> None:
        if flags & (os.O_DIRECTORY | os.O_PATH) or is_software(plain := os.path.normpath(path)):
            return
        real = os.path.realpath(path)
        path = real if "/../" in path else plain
        with suppress(OSError):
            if stat.S_ISFIFO(os.stat(real).st_mode):  # noqa: PTH116
                self._note(_UNSEEN)  # It may lead to a server.
        if flags & os.O_TRUNC or (flags & os.O_EXCL and not os.path.lexists(path)):
            self._note(_MAKE, path, real)
            return
        if not flags & os.O_WRONLY:
            self._note(_READ, path, real)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._note(_WRITE, path, real)


def _is_privileged(program: str) -> bool:
    """A followed process cannot gain rights, as some launchers of containers must."""
    with suppress(OSError):
        return bool(
            os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID)  # noqa: PTH116
            or os.getxattr(program, "security.capability")
        )
    return False


def _install_filter() -> bool:
    load, jump_if_equal, give, allow, stop = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FF00000
    calls = [*_OPENS, *_HIDING, _CONNECT, _PTRACE]
    steps = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, len(calls) + 2, 0xC000003E),  # x86-64
        (load, 0, 0, 0),
        *((jump_if_equal, len(calls) - i, 0, call) for i, call in enumerate(calls)),
        (give, 0, 0, allow),
        (give, 0, 0, stop),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    # Without flag 4, older kernels slow a filtered process with defences against speculation.
    return _call("syscall", _SECCOMP, 1, 4, ctypes.addressof(program)) == 0


def _call(function: str, *arguments: int) -> int:
    return int(getattr(_LIBC, function)(*map(ctypes.c_long, arguments)))


def _read(path: str, start: int = 0, size: int = 4096) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.pread(file, size, start)
    finally:
        os.close(file)
