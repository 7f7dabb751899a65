"""A digest of all that decides a simulator's output, and of nothing else."""

import hashlib
import io
import os
import pickle
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from stochcal.digest import digest, file_digest
from stochcal.errors import StudyError
from stochcal.simulators import arguments
from stochcal.study.functions import UserFunction
from stochcal.study.river import RiverSimulator
from stochcal.study.simulators import (
    CommandSimulator,
    JakstatSimulator,
    PythonSimulator,
    SimulatorSpec,
)

_LIBRARY = Path(__file__).parents[1]


def simulator_key(spec: SimulatorSpec) -> str:
    """Equal for two simulators that give the same runs, wherever their studies lie."""
    if isinstance(spec, PythonSimulator):
        return digest(
            ["python", _function(spec.python), _contents(spec.input_files(), spec.folder)]
        )
    if isinstance(spec, CommandSimulator):
        words = [w.replace(f"{spec.folder}/", "{study}/") for w in arguments.split(spec.command)]
        templates = sorted((name, file_digest(path)) for name, path in spec.templates.items())
        read = spec.read and _function(spec.read)
        return digest(
            ["command", words, templates, read, _contents(spec.input_files(), spec.folder)]
        )
    if isinstance(spec, JakstatSimulator):
        return digest(
            ["jakstat", spec.solver, _sources("simulators/jakstat*.py", "solver/**/*.py")]
        )
    if isinstance(spec, RiverSimulator):
        from stochcal.simulators.river import RiverModel

        return digest(
            ["river", _sources("simulators/river*.py"), RiverModel.from_spec(spec).digest]
        )
    return digest(["ensemble", [file_digest(path) for path in spec.input_files()]])


def _sources(*patterns: str) -> list[tuple[str, str]]:
    return _contents([path for pattern in patterns for path in _LIBRARY.glob(pattern)], _LIBRARY)


def _contents(files: list[Path], folder: Path) -> list[tuple[str, str]]:
    return sorted(
        {
            (str(f.relative_to(folder)) if f.is_relative_to(folder) else f.name, file_digest(f))
            for f in files
        }
    )


def _function(user: UserFunction) -> str:
    if user.file:
        return f"{user.file.name}:{user.name}"
    buffer = io.BytesIO()
    try:
        _Fingerprint(buffer, protocol=5).dump(user.function)
    except Exception as error:
        raise StudyError(
            f"the runs of {user.name} cannot be kept, as what it uses cannot be compared with "
            f"next time ({error}): name it as FILE:FUNCTION"
        ) from error
    return hashlib.sha256(buffer.getvalue()).hexdigest()


class _Fingerprint(pickle.Pickler):
    """Spells out a notebook's functions and classes, which pickle would only name. Never loaded."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            file = getattr(obj, "__file__", None)
            return str, (
                file_digest(Path(file)) if file and _is_users(obj.__name__) else obj.__name__,
            )
        if isinstance(obj, CodeType):
            return tuple, ((obj.co_code, obj.co_consts, obj.co_names),)
        if isinstance(obj, FunctionType) and _is_users(obj.__module__):
            used = {n: obj.__globals__[n] for n in _names(obj.__code__) if n in obj.__globals__}
            cells = [cell.cell_contents for cell in obj.__closure__ or ()]
            return str, (), (obj.__code__, obj.__defaults__, obj.__kwdefaults__, cells, used)
        if isinstance(obj, type) and _is_users(obj.__module__):
            own = {
                k: v
                for k, v in vars(obj).items()
                if isinstance(v, FunctionType) or not k.startswith("__")
            }
            own.pop("_abc_impl", None)
            return str, (), (obj.__bases__, own)
        for wrapped in ("py_func", "fget", "__wrapped__"):  # Numba, properties, decorators
            if not isinstance(obj, type) and isinstance(getattr(obj, wrapped, None), FunctionType):
                return tuple, ((getattr(obj, wrapped),),)
        return NotImplemented


def _is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    installed = package in {"stochcal", *sys.stdlib_module_names} or f"-packages{os.sep}" in file
    return package == "__main__" or not installed


def _names(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]
