"""The names in a study's results folder, and its lock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from stochcal.errors import StudyError

RUNS = "runs"
LEDGER_SUFFIX = ".design.nc"
ORIGIN = ".origin"
"""Says which Snakemake records describe the folder. Without it, every stage runs again."""


def replace_text(path: Path, text: str) -> None:
    """Write the whole file or nothing, without the imports of `storage`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        part.write_text(text)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def lock(folder: Path) -> FileLock:
    """Take the study's lock, which the operating system frees however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    held = FileLock(folder / ".lock", blocking=False)
    try:
        held.acquire()
    except Timeout:
        raise StudyError(f"another process is at work in {folder}: wait for it to end") from None
    return held


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    held = lock(folder)
    try:
        yield
    finally:
        held.release()


@contextmanager
def taken_over(folder: Path) -> Iterator[None]:
    """Lock a folder in order to change it without Snakemake, which will then run every stage."""
    with locked(folder):
        (folder / ORIGIN).unlink(missing_ok=True)
        yield
