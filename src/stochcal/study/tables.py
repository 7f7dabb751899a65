"""Where a table comes from, and how its columns map onto ours."""

import re
from pathlib import Path
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from stochcal.study.base import Section, StudyPath
from stochcal.study.functions import UserFunction


class Table(Section):
    """A table: a path, or a mapping with `file` or `python` and any of the other keys."""

    file: StudyPath | None = None
    """A CSV, TSV, space-separated or xlsx file. An ensemble's outputs may be netCDF."""
    python: UserFunction | None = None
    """`FILE:FUNCTION`, which takes no arguments and returns the table as a DataFrame."""
    frame: Any = Field(default=None, exclude=True, repr=False)
    """A DataFrame in memory, for the Python API."""

    append: tuple[StudyPath, ...] = ()
    """Further files laid out like `file`, whose rows follow its own."""

    value: str | None = None
    """The column of values, if it is not called `value`."""
    maximum: str | None = None
    """With `minimum`, in place of `value`: the two columns whose mean is the value."""
    minimum: str | None = None
    """The other of those two columns."""
    sd: float | str | None = None
    """The column of standard deviations, or one number for all rows, in the table's units."""
    state: str | None = None
    """The column of state names, if it is not called `state`."""
    run: str | None = None
    """The column that names the run, if it is not called `run`."""
    replicate: str | None = None
    """The column that numbers a run's replicates, if it is not called `replicate`."""
    date: str | tuple[str, str, str] | None = None
    """The column to call `date`, or the three columns of year, month and day."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Other columns to rename, as `new name: name in the table`, such as `{time: Day}`."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""

    states: dict[str, str] = Field(default_factory=dict)
    """For a column per state: a list of those columns, or `state: column` pairs."""
    wide: str | None = None
    """For a column per coordinate value: the coordinate whose values the header holds."""

    sheet: str | None = None
    """The sheet of a workbook in which several hold data."""
    header: tuple[str, ...] | None = None
    """The names of the columns, for a file with no header."""
    missing: tuple[str, ...] = ()
    """Codes for a missing value, such as -999, besides a blank, NA and NaN."""
    units: Literal["degC", "degF", "K"] | None = None
    """The units of a temperature, which is converted to °C after `scale`."""
    scale: float = 1.0
    """A factor on the values and their sd: 0.1 for a file in tenths."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it open (`1,234`)."""
    date_format: str | None = None
    """A `strptime` format such as `%d/%m/%Y`, where the file leaves it open (`01/02/2024`)."""
    timezone: str | None = None
    """Where only one side's times have a zone, that of the others: `Europe/Zurich`, `"+01:00"`."""
    encoding: str = "utf-8-sig"
    """The encoding of a text file that is not UTF-8, such as `cp1252` or `utf-16`."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            return {"file": given}
        return {"frame": given} if hasattr(given, "iloc") else given

    @field_validator("missing", "ignore", "append", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int | float | Path) else given

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(r"[-+][01]\d:[0-5]\d", given):
            try:
                ZoneInfo(given)
            except KeyError, ValueError, OSError:
                raise ValueError(
                    f"{given!r} is not a time zone such as UTC, Europe/Zurich or '+01:00'"
                ) from None
        return given

    @field_validator("states", mode="before")
    @classmethod
    def _named_as_their_columns(cls, given: Any) -> Any:
        return {str(name): name for name in given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(source is not None for source in (self.file, self.python, self.frame)) != 1:
            raise ValueError("a table needs either `file` or `python`")
        if self.frame is not None and not hasattr(self.frame, "columns"):
            raise ValueError("a table in memory must be a DataFrame")
        if sum(map(bool, (self.value, self.states, self.wide))) > 1:
            raise ValueError("give only one of `value`, `states` and `wide`")
        if (self.maximum or self.minimum) and (
            not (self.maximum and self.minimum) or self.value or self.states or self.wide
        ):
            raise ValueError("`maximum` and `minimum` go together, in place of `value`")
        if self.append and self.file is None:
            raise ValueError("`append` needs a `file` to follow")
        if isinstance(self.sd, float) and self.sd <= 0:
            raise ValueError(f"sd must be positive, not {self.sd:g}")
        if self.scale == 0:
            raise ValueError("scale must not be zero")
        return self

    @property
    def name(self) -> str:
        """What messages call this table."""
        if self.file is not None:
            return self.file.name
        files = self.input_files()
        return f"the table from {files[0].name}" if files else "the table"

    def is_same_as(self, other: Table) -> bool:
        return (self.file, self.python) == (other.file, other.python) and self.frame is other.frame

    def input_files(self) -> list[Path]:
        """The files in which a change makes this table stale."""
        if self.file is not None:
            return [self.file, *self.append]
        return list(self.python.input_files()) if self.python is not None else []
