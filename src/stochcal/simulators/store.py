"""Finished runs: one atomic record each, in classic netCDF, which is quick for small files."""

import io
import json
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import netcdf_file

from stochcal import storage
from stochcal.simulators.run import Run, Task

_FAILED = ".failed.nc"


def encode(run: Run, timeout: float | None) -> bytes:
    """A run's record: a variable per column, and all else as JSON in the `layout` attribute."""
    layout: dict[str, Any] = {"parameters": run.parameters, "seed": run.seed, "drew": run.drew}
    buffer = io.BytesIO()
    with netcdf_file(buffer, "w", version=2) as file:
        if run.failure:
            layout |= {"kind": run.failure.kind, "message": run.failure.message, "timeout": timeout}
        elif run.output is not None:
            file.createDimension("row", len(run.output))
            file.createDimension("half", 2)
            layout["columns"] = [
                _write_column(file, f"column_{i}", column)
                for i, (_, column) in enumerate(run.output.items())
            ]
        file.format_version = storage.FORMAT_VERSION
        file.layout = json.dumps(layout)
        file.flush()
        record = buffer.getvalue()
        buffer.close()  # Or closing the file would write it all again.
    return record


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


class Store:
    """The records of one simulator, in `folder`; with no folder, nothing is kept."""

    def __init__(self, folder: Path | None, timeout: float | None) -> None:
        self.folder, self.timeout = folder, timeout
        self._last: dict[int, tuple[dict[str, Any], np.ndarray, pd.Series]] = {}

    def keep(self, task: Task, run: Run) -> bytes:
        record = encode(run, self.timeout)
        if self.folder:
            failed = self.folder / f"{task.name}{_FAILED}"
            with storage.atomic(failed if run.failure else self.folder / f"{task.name}.nc") as part:
                part.write_bytes(record)
            if not run.failure:
                failed.unlink(missing_ok=True)
        return record

    def find(self, task: Task) -> Run | None:
        """The stored run, unless it is damaged or ran out of a shorter time than it now has."""
        if self.folder is None:
            return None
        for path in (self.folder / f"{task.name}{suffix}" for suffix in (".nc", _FAILED)):
            try:
                return self.decode(task, path.read_bytes(), path)
            except (FileNotFoundError, ValueError, TypeError, LookupError, AttributeError):
                continue
        return None

    def decode(self, task: Task, record: bytes, source: Path | str = "") -> Run | None:
        with netcdf_file(io.BytesIO(record), mmap=False) as file:
            storage.check_version(int(file.format_version), source)
            layout = json.loads(file.layout)
            arrays = {name: variable.data for name, variable in file.variables.items()}
        if "kind" in layout:
            if layout["kind"] == "timeout" and layout["timeout"] < (self.timeout or math.inf):
                return None
            kept = self.folder and (self.folder / task.name).is_dir()
            return task.failed(
                layout["kind"], layout["message"], f"{self.folder}/{task.name}" if kept else ""
            )
        columns = {
            note["name"]: self._column(i, note, arrays[f"column_{i}"])
            for i, note in enumerate(layout["columns"])
        }
        return Run(
            task.parameters, task.seed, pd.DataFrame(columns, copy=False), drew=layout["drew"]
        )

    def _column(self, i: int, note: dict[str, Any], numbers: np.ndarray) -> pd.Series:
        """Runs repeat their coordinates, so a column equal to the last run's shares its memory."""
        last = self._last.get(i)
        if not (last and last[0] == note and np.array_equal(last[1], numbers)):
            whole = numbers.view(">i8")[:, 0] if numbers.ndim == 2 else numbers
            native = whole.astype(whole.dtype.newbyteorder("="))
            last = self._last[i] = note, numbers, storage.decode_column(note, native)
        return last[2]


def forget_failures(store: Path) -> int:
    """Remove the failed runs and their folders, so that they are tried again; return how many."""
    records = list(Path(store).glob(f"*/*{_FAILED}"))
    for record in records:
        shutil.rmtree(record.with_name(record.name.removesuffix(_FAILED)), ignore_errors=True)
        record.unlink()
    return len(records)
