"""Jobs on this machine are copies of one process, which has imported the libraries already.

A job's script hands over its arguments, folder, environment and streams, and takes back the exit
status. Every script imports this module, so it imports next to nothing itself.
"""

import marshal
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress

ADDRESS = "STOCHCAL_FORK_SERVER"
DECLINED = 125
"""The exit status of a job that leaves the work to its script after all."""
_STREAMS = (0, 1, 2)
_SERVER = "from stochcal.pipeline.job import serve; serve()"


def start(environment: MutableMapping[str, str]) -> object:
    """Start a server, unless `environment` names one. It ends when this process does."""
    if ADDRESS in environment:
        return None
    import atexit
    import subprocess
    import tempfile

    # Only this user can reach a socket in that folder.
    address = f"{tempfile.mkdtemp(prefix='stochcal')}/jobs"
    atexit.register(_remove, address)  # The server does so too, should this process be killed.
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address)
        except OSError:  # The path is too long for a socket. Jobs then run as on a cluster.
            return None
        listener.listen(socket.SOMAXCONN)
        environment[ADDRESS] = address
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVER, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )


def hand_over(stage: str) -> int | None:
    """The job's exit status, or None if no server took it."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(os.environ.pop(ADDRESS, ""))
            socket.send_fds(server, [b"."], _STREAMS)
            server.sendall(marshal.dumps((stage, sys.argv, os.getcwd(), dict(os.environ))))  # noqa: PTH109
            if not server.recv(1):
                return None
        except OSError:
            return None
        status = (server.recv(1) or b"\1")[0]
        return None if status == DECLINED else status


def jobs(warm_up: Iterator[object], is_fresh: Callable[[], bool], kill: Callable[[], None]) -> str:
    """Serve until the starter ends. Returns only in a job's own process, with its stage.

    `warm_up` is advanced whenever no job is waiting. Jobs are declined unless this process
    `is_fresh`. `kill` ends a process's descendants.
    """
    import select

    listener = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    patience: float | None = 0
    try:
        while sys.stdin not in (ready := select.select([listener, sys.stdin], [], [], patience)[0]):
            if not ready:
                patience = None if next(warm_up, warm_up) is warm_up else 0
                continue
            with listener.accept()[0] as script:
                if is_fresh() and not os.fork():
                    listener.close()
                    return _become_job(script, kill)
    finally:
        if listener.fileno() >= 0:
            _remove(listener.getsockname())
    os._exit(0)


def _become_job(script: socket.socket, kill: Callable[[], None]) -> str:
    """Fork once more, so that the script gets the job's true status, however the job ends."""
    import threading

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(script, 1, len(_STREAMS))[1]
    with script.makefile("rb") as request:
        stage, sys.argv, folder, environment = marshal.load(request)
    script.sendall(b".")
    if job := os.fork():
        threading.Thread(target=_end_with, args=(script, kill), daemon=True).start()
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
            script.sendall(bytes([status if status >= 0 else 128 - status]))
        finally:
            os._exit(0)
    for stream, own in zip(streams, _STREAMS, strict=True):
        os.dup2(stream, own)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    return stage


def _end_with(script: socket.socket, kill: Callable[[], None]) -> None:
    """A script says no more, so its socket is readable only once it has been killed."""
    with suppress(OSError):
        script.recv(1)
    kill()


def _remove(address: str) -> None:
    with suppress(OSError):
        os.unlink(address)  # noqa: PTH108
    with suppress(OSError):
        os.rmdir(os.path.dirname(address))  # noqa: PTH106, PTH120
