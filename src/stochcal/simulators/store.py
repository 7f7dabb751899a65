"""Finished runs: one atomic record each, in classic netCDF, which is quick for small files."""

import io
import json
import math
import re
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import netcdf_file

from stochcal.core import storage
from stochcal.core.atomic import atomic
from stochcal.simulators.catalogue import FAILED
from stochcal.simulators.faults import fault_of
from stochcal.simulators.run import Run, Task
from stochcal.study.simulators import CommandSimulator, Resources, SimulatorSpec

_CHECKSUM = re.compile(rb"(?<=crc32:)[0-9a-f]{8}")
_BLANK = b"0" * 8
_QUICK_SECONDS = 0.1


def encode(run: Run, limits: dict[str, Any]) -> bytes:
    """A run's record: a variable per column, and all else as JSON in the `layout` attribute."""
    layout: dict[str, Any] = {"parameters": run.parameters, "seed": run.seed, "drew": run.drew}
    buffer = io.BytesIO()
    with netcdf_file(buffer, "w", version=2) as file:
        if run.failure:
            layout |= {key: getattr(run.failure, key) for key in ("kind", "message", "ambiguous")}
            layout |= limits
        elif run.output is not None:
            file.createDimension("row", len(run.output))
            file.createDimension("half", 2)
            layout["columns"] = [
                _write_column(file, f"column_{i}", column)
                for i, (_, column) in enumerate(run.output.items())
            ]
        file.format_version = storage.FORMAT_VERSION
        file.checksum = b"crc32:" + _BLANK
        file.layout = json.dumps(layout)
        file.flush()
        record = buffer.getvalue()
        buffer.close()  # Or closing the file would write it all again.
    return _sealed(record)


def _sealed(record: bytes) -> bytes:
    """With the checksum of all its other bytes."""
    checksum = zlib.crc32(_CHECKSUM.sub(_BLANK, record, count=1))
    return _CHECKSUM.sub(b"%08x" % checksum, record, count=1)


def _write_column(file: netcdf_file, variable: str, column: pd.Series) -> dict[str, Any]:
    note, numbers = storage.encode_column(column)
    if numbers.dtype.kind == "f":
        file.createVariable(variable, "d", ("row",))[:] = numbers
    elif "labels" in note:
        file.createVariable(variable, "i", ("row",))[:] = numbers
    else:  # Classic netCDF has no 64-bit integers.
        halves = numbers.astype(">i8").view(">i4").reshape(-1, 2)
        file.createVariable(variable, "i", ("row", "half"))[:] = halves
    return note | {"name": storage.plain(column.name)}


def _status(message: str) -> int:
    return int(found[1]) if (found := re.match(r"exited with status (\d+)", message)) else 0


class Store:
    """The records of one simulator, in `folder`; with no folder, nothing is kept."""

    def __init__(self, folder: Path | None, spec: SimulatorSpec) -> None:
        self.folder, self.timeout = folder, getattr(spec, "timeout", None)
        self._is_program = isinstance(spec, CommandSimulator)
        memory = getattr(spec, "resources", Resources()).mem_mb
        self.limits = {"timeout": self.timeout, "mem_mb": memory}
        self._kills: Counter[str] = Counter()
        self._last: dict[int, tuple[dict[str, Any], np.ndarray, pd.Series]] = {}

    def keep(self, task: Task, record: bytes, seconds: float = math.inf) -> Run:
        """A run that took few `seconds` is quicker to make again than to wait for the disk."""
        run = self._decode(record)[0]
        if self.folder:
            failed = self.folder / f"{task.name}{FAILED}"
            path = failed if run.failure else self.folder / f"{task.name}.nc"
            with atomic(path, syncs=seconds > _QUICK_SECONDS) as part:
                part.write_bytes(record)
            if not run.failure:
                failed.unlink(missing_ok=True)
            (self.folder / f".{task.name}.kills").unlink(missing_ok=True)
        return replace(run, parameters=task.parameters)

    def count_kill(self, task: Task) -> int:
        """Note that this run was killed, and return how often it has been."""
        if not self.folder:
            self._kills[task.name] += 1
            return self._kills[task.name]
        with (self.folder / f".{task.name}.kills").open("a") as tally:
            tally.write("|")
            return tally.tell()

    def find(self, task: Task) -> Run | None:
        for suffix in (".nc", FAILED) if self.folder else ():
            assert self.folder
            if run := self.read(self.folder / f"{task.name}{suffix}"):
                return replace(run, parameters=task.parameters)
        return None

    def read(self, path: Path) -> Run | None:
        """The run, unless its record is damaged, or it lacked time or memory that it now has."""
        try:
            record = path.read_bytes()
            if record != _sealed(record):
                return None
            run, layout = self._decode(record, path)
        except FileNotFoundError, ValueError, TypeError, LookupError, AttributeError:
            return None
        if failure := run.failure:
            limit = {"timeout": "timeout", "killed": "mem_mb"}.get(failure.kind)
            if limit and layout[limit] != self.limits[limit]:
                return run if (layout[limit] or 0) > (self.limits[limit] or math.inf) else None
            return (
                None
                if failure.kind == "error" and fault_of(_status(failure.message), failure.message)
                else run
            )
        if not _CHECKSUM.search(record):
            with suppress(OSError), atomic(path) as part:
                part.write_bytes(encode(run, self.limits))
        return run

    def _decode(self, record: bytes, source: Path | str = "") -> tuple[Run, dict[str, Any]]:
        with netcdf_file(io.BytesIO(record), mmap=False) as file:
            storage.check_version(int(file.format_version), source)
            layout = json.loads(file.layout)
            arrays = {name: variable.data for name, variable in file.variables.items()}
        task = Task.seeded(layout["parameters"], layout["seed"])
        if "kind" in layout:
            kept = self.folder and (self.folder / task.name).is_dir()
            folder = f"{self.folder}/{task.name}" if kept else ""
            ambiguous = layout.get("ambiguous", self._is_program and layout["kind"] == "error")
            return task.failed(layout["kind"], layout["message"], folder, ambiguous), layout
        columns = {
            note["name"]: self._column(i, note, arrays[f"column_{i}"])
            for i, note in enumerate(layout["columns"])
        }
        output = pd.DataFrame(columns, copy=False)
        return Run(task.parameters, task.seed, output, drew=layout["drew"]), layout

    def _column(self, i: int, note: dict[str, Any], numbers: np.ndarray) -> pd.Series:
        """Runs repeat their coordinates, so a column equal to the last run's shares its memory."""
        last = self._last.get(i)
        if not (last and last[0] == note and np.array_equal(last[1], numbers)):
            whole = numbers.view(">i8")[:, 0] if numbers.ndim == 2 else numbers
            native = whole.astype(whole.dtype.newbyteorder("="))
            last = self._last[i] = note, numbers, storage.decode_column(note, native)
        return last[2]
