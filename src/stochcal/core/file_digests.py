"""Digests of files, remembered so that an unchanged file is not read again."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stochcal.core.atomic import replace_text
from stochcal.core.digest import file_digest

# A file system's clock is coarse: a file this young could change again and keep its times.
_SETTLED_NANOSECONDS = 2 * 10**9


class FileDigests:
    def __init__(self, cache: Path | None = None) -> None:
        self.cache = cache
        self._kept: dict[str, Any] = {}
        self._new: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._kept = json.loads(cache.read_bytes()) if cache else {}

    def file(self, path: Path) -> str:
        """Of its bytes; for Python, of its syntax tree, so that comments do not count."""
        return str(self.remembered(path, file_digest))

    def remembered(self, path: Path, function: Callable[[Path], Any]) -> Any:
        """`function(path)`, which is called again only if the file has changed."""
        key, now = f"{function.__name__} {path}", stamp(path)
        entry = self._new.get(key) or self._kept.get(key)
        if entry and entry[0] == now:
            return entry[1]
        value = self._found(path, function)
        if now[0] < time.time_ns() - _SETTLED_NANOSECONDS:
            self._new[key] = [now, value]
        return value

    def _found(self, path: Path, function: Callable[[Path], Any]) -> Any:
        return function(path)

    def save(self) -> None:
        if self.cache and self._new:
            with suppress(OSError):
                replace_text(self.cache, json.dumps(self._kept | self._new))


def stamp(path: Path) -> list[int]:
    """No program can set the change time, so an edit that keeps the date and size still shows."""
    status = os.stat(path)  # noqa: PTH116
    return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]
