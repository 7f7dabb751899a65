"""See which files are opened: by this process's Python code, or by anyone in some folders."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

_READS = _WRITES = 0
if sys.platform == "linux":
    import inotify_simple as inotify

    _READS = inotify.flags.ACCESS | inotify.flags.CLOSE_NOWRITE
    _WRITES = inotify.flags.MODIFY | inotify.flags.MOVED_TO

_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec"}


@dataclass
class Trace:
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    started_a_program: bool = False
    made: set[str] = field(default_factory=set)
    """Written afresh before any reading, so that what they held cannot matter."""
    links: dict[str, str] = field(default_factory=dict)
    """Where some of these paths led when they were opened."""
    is_partial: bool = False
    """Whether some of the work may have been done out of sight, as on another machine."""
    was_given_up: bool = False
    """Whether the run was stopped because it cannot be followed."""


_active: list[Trace] = []


@contextmanager
def tracing() -> Iterator[Trace]:
    """What Python code in this process opens meanwhile."""
    _install_hook()
    _active.append(Trace())
    try:
        yield _active[-1]
    finally:
        _active.pop()


def has_started_a_program() -> bool:
    return bool(_active) and _active[-1].started_a_program


@cache
def _install_hook() -> None:
    """A hook cannot be removed, so it idles outside `tracing`."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if not _active:
            return
        trace = _active[-1]
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                _note(trace.written, arguments[0], str)
            if not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                _note(trace.read, arguments[0])
        elif event == "os.rename":
            _note(trace.written, arguments[1], str)
        elif event in ("import", "ctypes.dlopen"):  # Only an extension's import has a file.
            _note(trace.read, arguments[event == "import"])
        elif event in _STARTS_A_PROGRAM:
            trace.started_a_program = True

    sys.addaudithook(hook)


def source_of(path: str) -> str:
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _note(paths: set[str], path: Any, named: Callable[[str], str] = source_of) -> None:
    with suppress(TypeError, OSError):  # A descriptor has no name.
        paths.add(named(os.path.abspath(os.fsdecode(path))))  # noqa: PTH100


class Watcher:
    """What any process of this machine reads or writes in some folders. Only Linux tells."""

    def __init__(self) -> None:
        self._folders: dict[int, Path] = {}
        self._links: dict[str, str] = {}
        self._notifier: Any = None
        self.trace = Trace()

    def watch(self, folder: Path, links: Sequence[Path] = ()) -> None:
        """Its files, and those that its links lead to."""
        self._links |= {str(link.resolve()): str(link) for link in links}
        with suppress(OSError):  # Past a user's quota, a repeated run still notices an edit.
            for each in (folder, *(link.resolve().parent for link in links)) if _READS else ():
                self._notifier = self._notifier or inotify.INotify()
                self._folders.setdefault(self._notifier.add_watch(each, _READS | _WRITES), each)

    def poll(self) -> None:
        for event in set(self._notifier.read(timeout=0)) if self._notifier else ():
            if event.wd in self._folders and event.name and not event.mask & inotify.flags.ISDIR:
                path = f"{self._folders[event.wd]}/{event.name}"
                path = source_of(path) if event.mask & _READS else path
                paths = self.trace.read if event.mask & _READS else self.trace.written
                paths.add(self._links.get(path, path))

    def take(self) -> Trace:
        """All since the last call."""
        self.poll()
        trace, self.trace = self.trace, Trace()
        return trace

    def __del__(self) -> None:
        if self._notifier:
            self._notifier.close()
