"""The `simulator` section of a study."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stochcal.core.library import LIBRARY, resolve
from stochcal.study import command_line
from stochcal.study.base import Section, StudyPath, is_stored
from stochcal.study.functions import UserFunction
from stochcal.study.tables import Table

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+\.?\d*|\.\d+)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)\s*"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"[\d.e+-]+", value):
        return value
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", value):
        value = "{}h{}m{}s".format(*clock.groups())
    if not re.fullmatch(f"(?:{_SPAN})+", value):
        raise ValueError(f"write a time such as 90s, 20m, 1h30m or 2d, not {value!r}")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_SPAN, value))


class Resources(Section):
    """What one run needs."""

    threads: PositiveInt = 1
    """Cores for one run. `OMP_NUM_THREADS` and its kin are set to this."""
    mem_mb: PositiveInt | None = None
    """Memory to ask of a cluster, in megabytes."""
    runtime: PositiveInt | None = None
    """Time to ask of a cluster, in minutes."""
    tasks: PositiveInt = 1
    """MPI tasks, each with `threads` cores. The simulator starts them, as with `srun`."""
    gpus: PositiveInt | None = None
    """GPUs to ask of a cluster. On one machine, such runs go one at a time."""
    other: dict[str, int | str] = {}  # noqa: RUF012
    """Any other of Snakemake's resources, such as `slurm_partition` or `constraint`."""

    @field_validator("other")
    @classmethod
    def _has_no_key_of_ours(cls, other: dict[str, int | str]) -> dict[str, int | str]:
        for name in other.keys() & cls.model_fields:
            raise ValueError(f"{name!r} belongs in `resources` itself")
        return other

    def at_once(self, cores: int) -> int:
        return 1 if self.gpus else max(1, cores // (self.threads * self.tasks))


class UserSimulator(Section):
    """What Python functions and programs have in common."""

    files: tuple[StudyPath, ...] = ()
    """Files and folders to copy into the folder where the simulator runs."""
    timeout: Annotated[PositiveFloat, BeforeValidator(_seconds)] | None = None
    """The longest that one run may take: seconds, or a time such as `20m` or `1h30m`."""
    resources: Resources = Resources()
    """What one run needs."""
    batch: PositiveInt | None = None
    """Runs per cluster job. By default it follows from how long they take."""
    failures: Literal["ambiguous", "impossible"] = "ambiguous"
    """`impossible` says that a program fails only at settings that the model rules out."""

    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._folder = Path((context or {}).get("folder", ".")).absolute()

    @property
    def folder(self) -> Path:
        """The study's folder, which `{study}` stands for."""
        return self._folder

    def data_files(self) -> list[Path]:
        """`files`, with each folder replaced by what it holds."""
        return [file for path in self.files for file in files_under(path)]


def files_under(path: Path) -> list[Path]:
    """`path` if it is a file, or else all the files below it but for caches."""
    if not path.is_dir():
        return [path] if path.exists() else []
    entries = (e for e in sorted(path.iterdir()) if e.name not in {"__pycache__", ".git"})
    return [file for entry in entries for file in files_under(entry)]


class PythonSimulator(UserSimulator):
    """A Python function."""

    python: UserFunction
    """`FILE:FUNCTION`, called as `function(parameters, rng)`; it returns the outputs table."""

    def input_files(self) -> list[Path]:
        return list(dict.fromkeys(self.python.input_files() + self.data_files()))


class CommandSimulator(UserSimulator):
    """Any program, started with no shell in a fresh folder for each run."""

    command: str
    """The command line, with `{PARAMETER}`, `{seed}`, `{output}` and `{study}` filled in."""
    templates: dict[str, StudyPath] = {}  # noqa: RUF012
    """Files to write in each run's folder, each from a template with the same placeholders."""
    read: UserFunction | None = None
    """`FILE:FUNCTION` from the run's folder to the outputs table, in place of `{output}`."""

    @field_validator("command")
    @classmethod
    def _needs_no_shell(cls, command: str) -> str:
        words = command_line.split(command)
        if not words:
            raise ValueError("the command is empty")
        if operators := {"|", ">", ">>", "<", "&&", "||", "2>", "2>&1"}.intersection(words):
            raise ValueError(f"no shell is there to read {min(operators)!r}: put it in a script")
        return command

    @field_validator("templates")
    @classmethod
    def _stay_in_the_run_folder(
        cls, templates: dict[str, Path], info: ValidationInfo
    ) -> dict[str, Path]:
        for name, source in templates.items():
            if PurePath(name).is_absolute() or ".." in PurePath(name).parts or not name:
                raise ValueError(f"{name!r} must be a name inside the run's folder")
            if not (is_stored(info) or source.is_file()):
                raise ValueError(f"the template {source} is not a file")
        return templates

    def named_files(self) -> list[Path]:
        """The files that the command names, and the local imports of those that are Python."""
        return command_line.named_files(self.command, self.folder, written=self.templates)

    def input_files(self) -> list[Path]:
        files = [*self.named_files(), *self.data_files(), *self.templates.values()]
        return list(dict.fromkeys(files + (self.read.input_files() if self.read else [])))


class EnsembleTables(Section):
    """The two tables that describe runs made elsewhere, or one that holds both side by side."""

    design: Table
    """`run`, then a column per parameter."""
    outputs: Table
    """`run`, optional `replicate` and `state`, the coordinates, and `value`."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_table(cls, given: Any) -> Any:
        is_pair = isinstance(given, Mapping) and given.keys().isdisjoint(("file", "python"))
        return given if is_pair or isinstance(given, cls) else {"design": given, "outputs": given}


class EnsembleSimulator(Section):
    """Runs made elsewhere."""

    ensemble: EnsembleTables
    """The design and the outputs of those runs."""

    def input_files(self) -> list[Path]:
        return [*self.ensemble.design.input_files(), *self.ensemble.outputs.input_files()]


class BuiltinSimulator(Section):
    """The base of `Simulator` in each `builtin/NAME/section.py`, beside which lies `hooks.py`."""

    builtin: str
    """Its name."""

    code: ClassVar[tuple[str, ...]]
    """The library's modules and packages that decide its output."""

    def function(self) -> Callable[..., Any]:
        """As a Python simulator's."""
        raise NotImplementedError

    def content(self) -> Any:
        """What decides its output besides its code, as JSON."""
        return self.model_dump(mode="json")

    def input_files(self) -> list[Path]:
        return []

    def defaults(self, study: Any) -> dict[str, Any]:
        """Keys of the study, with whatever it leaves open filled in."""
        return {}


_KINDS: dict[str, type[Section]] = {
    "python": PythonSimulator,
    "command": CommandSimulator,
    "ensemble": EnsembleSimulator,
}


def _built_in(name: str) -> type[Section]:
    names = sorted(file.parent.name for file in LIBRARY.glob("builtin/*/section.py"))
    if name not in names:
        raise ValueError(f"builtin must be {' or '.join(names)}, not {name!r}")
    return resolve(f"builtin.{name}.section:Simulator")


def _of_its_kind(value: Any, info: ValidationInfo) -> Section:
    """Validate as the one kind that the keys name, so that errors speak of that kind alone."""
    if isinstance(value, Section):
        return value
    if callable(value):
        value = {"python": value}
    keys = list(value) if isinstance(value, Mapping) else [value]
    kinds = [key for key in keys if key in (*_KINDS, "builtin")]
    if len(kinds) != 1 or not isinstance(value, Mapping):
        found = ", ".join(map(repr, kinds or keys)) or "none"
        raise ValueError(
            f"give exactly one of the keys python, command, ensemble and builtin (found {found})"
        )
    model = _KINDS.get(kinds[0]) or _built_in(str(value["builtin"]))
    return model.model_validate(value, context=info.context)


SimulatorSpec = Annotated[
    PythonSimulator | CommandSimulator | EnsembleSimulator | SerializeAsAny[BuiltinSimulator],
    BeforeValidator(_of_its_kind),
]
