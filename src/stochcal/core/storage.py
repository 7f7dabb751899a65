"""Records as netCDF, under names of their own. docs/formats.md describes the files."""

import json
import typing
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stochcal.core.atomic import atomic
from stochcal.core.errors import StudyError
from stochcal.core.migration import from_version_1

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
_SMALL = 10_000


RECORDS: dict[str, tuple[type, dict[str, str]]] = {}
"""By tag: each stored dataclass, and its attributes by their stored names."""
_TAGS: dict[type, str] = {}


@typing.dataclass_transform(frozen_default=True)
def stored[T](tag: str, names: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass that is stored as `tag`, its fields in order under these names."""

    def register(cls: Any) -> type[T]:
        attributes = (field.name for field in fields(dataclass(frozen=True)(cls)))
        RECORDS[tag], _TAGS[cls] = (cls, dict(zip(names.split(), attributes, strict=True))), tag
        return typing.cast(type[T], cls)

    return register


def check_version(version: int, path: Path | str) -> None:
    if version > FORMAT_VERSION:
        raise StudyError(
            f"{path} has format version {version}, and this stochcal reads up to "
            f"{FORMAT_VERSION}: upgrade stochcal"
        )


def encode_column(column: pd.Series | pd.Index) -> tuple[dict[str, Any], np.ndarray]:
    """A column as numbers, and what `decode_column` needs besides, fit for JSON."""
    import pandas as pd

    if isinstance(column.dtype, pd.DatetimeTZDtype):
        instants = pd.DatetimeIndex(column)
        note, numbers = encode_column(instants.tz_convert(None))
        return note | {"zone": str(instants.tz)}, numbers
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        return {"dtype": values.dtype.name}, values.view(np.int64)
    if values.dtype.kind in "biuf":
        return {"dtype": values.dtype.name}, values
    if pd.api.types.infer_dtype(values) in {"date", "datetime"}:
        return encode_column(pd.to_datetime(values))
    codes, labels = pd.factorize(values)
    return {"labels": [plain(label) for label in labels]}, codes.astype(np.int32)


def decode_column(note: dict[str, Any], numbers: np.ndarray) -> pd.Series:
    import pandas as pd

    if "labels" in note:
        labels = pd.Series([*note["labels"], None] if (numbers < 0).any() else note["labels"])
        return pd.Series(labels.array.take(numbers), copy=False)
    column = pd.Series(numbers.astype(note["dtype"], copy=False), copy=False)
    return column.dt.tz_localize("UTC").dt.tz_convert(note["zone"]) if "zone" in note else column


def plain(label: Any) -> Any:
    """A label or a column's name as JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or isinstance(label, str | int | float) else str(label)


def save(obj: Any, path: Path | str) -> None:
    """Write nested records: arrays as variables, all else as JSON in the `layout` attribute."""
    import h5netcdf

    writer = _Writer()
    layout = json.dumps(writer.describe(obj, ()))
    variables = writer.variables()
    with atomic(path) as temporary, h5netcdf.File(temporary, "w") as file:
        checksum = _checksum(layout, variables)
        file.attrs.update(format_version=FORMAT_VERSION, layout=layout, checksum=checksum)
        for name, array in variables.items():
            axes = {f"{name}_{axis}": size for axis, size in enumerate(array.shape)}
            file.dimensions.update(axes)
            file.create_variable(name, tuple(axes), data=array)


def load(path: Path | str) -> Any:
    """Read what `save` wrote. A file can name no class but those imported and marked `stored`."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            check_version(version := np.asarray(file.attrs["format_version"]).item(), path)
            layout = file.attrs["layout"]
            tree = json.loads(layout, object_hook=from_version_1 if version == 1 else None)
            variables = {name: file[name][...] for name in _variable_names(tree)}
            if "checksum" in file.attrs and file.attrs["checksum"] != _checksum(layout, variables):
                raise ValueError("its checksum is wrong")
    except (OSError, LookupError, ValueError, RuntimeError, TypeError) as error:
        raise StudyError(f"{path} is missing, damaged or not a stochcal file: {error}") from error
    return _Reader(variables, path).build(tree)


def _checksum(layout: str, variables: dict[str, np.ndarray]) -> str:
    total = zlib.crc32(layout.encode())
    for name in sorted(variables):
        total = zlib.crc32(np.ascontiguousarray(variables[name]).data, total)
    return f"{total:08x}"


def _variable_names(node: Any) -> set[str]:
    if isinstance(node, dict) and node.get("is") == "array":
        return {node["variable"]} if "variable" in node else set()
    inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return {name for each in inner for name in _variable_names(each)}


class _Writer:
    def __init__(self) -> None:
        self.named: dict[str, np.ndarray] = {}
        self.pools: dict[str, list[np.ndarray]] = {}

    def variables(self) -> dict[str, np.ndarray]:
        return self.named | {name: np.concatenate(parts) for name, parts in self.pools.items()}

    def describe(self, obj: Any, place: tuple[str | int, ...]) -> Any:
        if isinstance(obj, np.generic):
            obj = obj.item()
        if obj is None or isinstance(obj, str | int | float):
            return obj
        if isinstance(obj, np.ndarray):
            return self.array(obj, place)
        if tag := _TAGS.get(type(obj)):
            names = RECORDS[tag][1].items()
            parts = {name: self.describe(getattr(obj, own), (*place, name)) for name, own in names}
            return {"is": "record", "tag": tag, "fields": parts}
        if isinstance(obj, dict):
            values = self.describe(list(obj.values()), place)["items"]
            return {"is": "dict", "keys": self.describe(list(obj), place), "items": values}
        if isinstance(obj, tuple | list):
            items = [self.describe(item, (*place, i)) for i, item in enumerate(obj)]
            return {"is": "tuple" if isinstance(obj, tuple) else "list", "items": items}
        return self.table(obj, place)

    def table(self, table: Any, place: tuple[str | int, ...]) -> dict[str, Any]:
        import pandas as pd

        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"cannot store the {type(table).__name__} at {place}")
        columns = []
        for i, column in enumerate([table.index, *(column for _, column in table.items())]):
            note, numbers = encode_column(column)
            columns.append([plain(column.name), note, self.array(numbers, (*place, i))])
        return {"is": "table", "index": columns[0], "columns": columns[1:]}

    def array(self, array: np.ndarray, place: tuple[str | int, ...]) -> dict[str, Any]:
        note = {"is": "array", "dtype": array.dtype.str, "shape": array.shape}
        if array.dtype.kind in "UO" or not array.size:
            return note | {"items": array.ravel().tolist()}
        if array.dtype.kind in "bmM":
            array = array.astype(np.int8 if array.dtype.kind == "b" else np.int64)
        # A variable costs milliseconds, so the many small arrays of sequences share a few.
        if array.size < _SMALL and any(isinstance(part, int) for part in place):
            name = f"_{array.dtype.name}"
            pool = self.pools.setdefault(name, [])
            pool.append(array.ravel())
            return note | {"variable": name, "start": sum(map(len, pool[:-1]))}
        name = ".".join(map(str, place)) or "values"
        self.named[name] = array
        return note | {"variable": name}


class _Reader:
    def __init__(self, variables: dict[str, np.ndarray], path: Path | str) -> None:
        self.variables, self.path = variables, path

    def build(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node["is"] in {"array", "table", "record"}:
            return getattr(self, node["is"])(node)
        items = [self.build(item) for item in node["items"]]
        if node["is"] == "dict":
            return dict(zip(self.build(node["keys"]), items, strict=True))
        return tuple(items) if node["is"] == "tuple" else items

    def record(self, node: dict[str, Any]) -> Any:
        cls, attributes = RECORDS.get(node["tag"], (None, {}))
        if cls is None or not node["fields"].keys() <= attributes.keys():
            raise StudyError(f"{self.path} holds a {node['tag']!r} that this study cannot use")
        return cls(**{attributes[name]: self.build(v) for name, v in node["fields"].items()})

    def table(self, node: dict[str, Any]) -> pd.DataFrame:
        import pandas as pd

        index, *columns = (
            decode_column(note, self.array(numbers)).rename(name)
            for name, note, numbers in [node["index"], *node["columns"]]
        )
        table = pd.concat(columns, axis=1) if columns else pd.DataFrame([], index.index, [])
        return (
            table
            if index.name is None and table.index.equals(pd.Index(index))
            else table.set_axis(pd.Index(index))
        )

    def array(self, node: dict[str, Any]) -> np.ndarray:
        name = node.get("variable")
        if name is None:
            values = np.array(node["items"], dtype=node["dtype"])
        elif "start" in node:
            values = self.variables[name][node["start"] :][: int(np.prod(node["shape"]))].copy()
        else:
            values = self.variables[name]
        return values.astype(node["dtype"], copy=False).reshape(node["shape"])
