"""A user's Python function, named as FILE:FUNCTION or given as a callable."""

import ast
import importlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from pydantic_core import core_schema

from stochcal.core.errors import StudyError
from stochcal.core.installed import is_installed, users_file, users_modules
from stochcal.study.base import existing_file


@dataclass(frozen=True)
class UserFunction:
    """`FILE:FUNCTION`, with the file relative to the study; in code, any callable."""

    name: str
    file: Path | None = None
    function: Callable[..., Any] | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.name}" if self.file else self.name

    def load(self) -> Callable[..., Any]:
        """The function, as its file and that file's local imports stand now."""
        function = getattr(_import(self.file), self.name, None) if self.file else self.function
        if not callable(function):
            raise StudyError(f"{self.file} defines no function named {self.name!r}")
        return function

    def input_files(self) -> list[Path]:
        """The file, then the local modules that it imports, directly or not."""
        return local_modules(self.file) if self.file else []

    @classmethod
    def _validate(cls, value: Any, info: Any) -> UserFunction:
        if isinstance(value, cls):
            return value
        if callable(value):
            return cls(getattr(value, "__qualname__", type(value).__qualname__), function=value)
        path, _, name = (part.strip() for part in str(value).rpartition(":"))
        if not (path and name.isidentifier()):
            raise ValueError(f"write FILE:FUNCTION, such as model.py:simulate, not {value!r}")
        file = existing_file(Path(path), info)
        if file.is_dir():
            raise ValueError(f"{file} is a folder")
        return cls(name, file)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            cls._validate,
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda user, info: (
                    user.function if user.function and info.mode == "python" else str(user)
                ),
                info_arg=True,
            ),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, str]:
        return {"type": "string", "format": "FILE:FUNCTION"}


def local_modules(file: Path) -> list[Path]:
    """`file` and the source files in or below its folder that its import statements reach."""
    found = [file]
    for module in found:
        for level, name in _imports(module.read_bytes()):
            root = module.parents[level - 1] if level else file.parent
            found.extend(path for path in _sources(root, name) if path not in found)
    return found


def needs_a_new_python(files: Iterable[Path]) -> bool:
    """Whether a library that is loaded has a file's name, or has read a variable that one sets."""
    for file in (file for file in files if file.suffix == ".py" and file.is_file()):
        namesake = sys.modules.get(file.parent.name if file.stem == "__init__" else file.stem)
        if (namesake and not users_file(namesake)) or b"NUMBA_" in file.read_bytes():
            return True
    return False


@lru_cache(maxsize=256)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """The relative level and dotted name of everything that may be an imported module."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return []  # Loading the file reports this, with its line.
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return names


def _sources(folder: Path, dotted: str) -> Iterator[Path]:
    for part in filter(None, dotted.split(".")):
        folder = folder / part
        yield from filter(Path.is_file, (folder / "__init__.py", folder.with_suffix(".py")))


class _SourceLoader(machinery.SourceFileLoader):
    """Bytecode is checked by size and whole seconds, so it can outlive an edit: use none."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


_loaded: dict[Path, tuple[list[bytes], ModuleType]] = {}


def import_afresh(forget: bool) -> None:
    """For a worker: from now on the user's modules come from their source, whoever imports them."""
    from_bytecode = machinery.SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> CodeType | None:
        return (from_bytecode if is_installed(loader.path) else _SourceLoader.get_code)(
            loader, name
        )

    machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    if forget:
        _forget(users_modules())


@contextmanager
def own_imports() -> Iterator[None]:
    """The user's files are loaded anew within this, and what they import does not outlive it."""
    _loaded.clear()
    before, path, writes = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        _forget(users_modules().keys() - before)
        sys.path[:], sys.dont_write_bytecode = path, writes


def _forget(modules: Iterable[str]) -> None:
    _loaded.clear()
    for name in modules:
        del sys.modules[name]
    importlib.invalidate_caches()


def _import(file: Path) -> ModuleType:
    files = local_modules(file)
    sources = [path.read_bytes() for path in files]
    if file not in _loaded or _loaded[file][0] != sources:
        _expose(files)
        _loaded[file] = sources, _execute(file, files)
    return _loaded[file][1]


def _expose(files: list[Path]) -> None:
    """Make `files` importable afresh, in place of older versions and other studies' namesakes."""
    folder = files[0].parent
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    for path in files:
        sys.path_importer_cache[str(path.parent)] = machinery.FileFinder(
            str(path.parent),
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_SourceLoader, machinery.SOURCE_SUFFIXES),
        )
    names = {
        path.relative_to(folder).parts[0].removesuffix(".py")
        for path in files
        if path.is_relative_to(folder)
    }
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names - {"stochcal"} and (
            isinstance(
                getattr(module, "__loader__", None), (_SourceLoader, machinery.NamespaceLoader)
            )
            or Path(getattr(module, "__file__", None) or "") in files
        ):
            del sys.modules[name]


def _execute(file: Path, files: list[Path]) -> ModuleType:
    name = file.stem
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"_study_{name}"
    spec = util.spec_from_loader(name, _SourceLoader(name, str(file)))
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise StudyError(f"{file} could not be imported: {describe(error, files)}") from error
    return module


def describe(error: BaseException, files: list[Path]) -> str:
    """An exception in one line, with the last place in `files` that it passed through."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) in files]
    return (
        f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else text
    )
