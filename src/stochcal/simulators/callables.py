"""What identifies a function that lives in memory, as a notebook's does."""

import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from stochcal.core.digest import digest, file_digest
from stochcal.core.errors import StudyError
from stochcal.core.installed import users_file, users_modules
from stochcal.study.functions import UserFunction


def fingerprint(user: UserFunction) -> tuple[str, set[str]]:
    """A digest of its code and of the values that it uses, and the names and texts among those."""
    try:
        return _fingerprint(user.function)
    except Exception as error:
        raise StudyError(
            f"the runs of {user.name} cannot be kept, as what it uses cannot be compared with "
            f"next time ({error}): name it as FILE:FUNCTION"
        ) from error


def words_of(user: UserFunction) -> set[str]:
    with suppress(StudyError):
        return set() if user.file else fingerprint(user)[1]
    return set()


def modules_behind(user: UserFunction) -> dict[str, Path]:
    """The user's imported packages that the function names, and those that these hold in turn."""
    known = users_modules()
    packages = list({name.partition(".")[0] for name in words_of(user)})
    found = {}
    for package in packages:
        for name in (name for name in known if name.partition(".")[0] == package):
            found[name] = known[name]
            held = {_home(value).partition(".")[0] for value in vars(sys.modules[name]).values()}
            packages += held.intersection(known).difference(packages)
    return {name: file for name, file in found.items() if file.is_file()}


def code_in_memory(module: ModuleType) -> str:
    """A digest of the module's functions, which an edit of its file leaves as they were."""
    return digest(sorted(digest(_spelled(f.__code__)) for f in _functions(module, module.__name__)))


def values_in_memory(module: ModuleType) -> str:
    """A digest of the module's variables, as far as they can be compared."""
    digests = []
    for name, value in sorted(vars(module).items()):
        if not (name.startswith("__") or callable(value) or isinstance(value, ModuleType)):
            with suppress(Exception):
                digests.append(_fingerprint(sorted(value) if isinstance(value, set) else value)[0])
    return digest(digests)


def _home(value: Any) -> str:
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return home if isinstance(home, str) else ""


def _functions(owner: Any, module: str) -> Iterator[FunctionType]:
    for value in vars(owner).values():
        value = _unwrapped(value) or value
        if isinstance(value, FunctionType) and value.__module__ == module:
            yield value
        elif isinstance(value, type) and owner is sys.modules.get(value.__module__):
            yield from _functions(value, module)


def _spelled(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return [constant.co_code.hex(), constant.co_names, [*map(_spelled, constant.co_consts)]]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)


def _unwrapped(obj: Any) -> FunctionType | None:
    """The function inside a Numba function, a property or a decorator."""
    inner = (getattr(obj, name, None) for name in ("py_func", "fget", "__wrapped__"))
    functions = (each for each in inner if isinstance(each, FunctionType))
    return None if isinstance(obj, type | ModuleType) else next(functions, None)


def _fingerprint(obj: Any) -> tuple[str, set[str]]:
    pickler = _Fingerprint(buffer := io.BytesIO(), protocol=5)
    pickler.words = set()
    pickler.dump(obj)
    return hashlib.sha256(buffer.getvalue()).hexdigest(), pickler.words


class _Fingerprint(pickle.Pickler):
    """Spells out a notebook's functions and classes, which pickle would only name. Never loaded."""

    words: set[str]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            self.words.add(obj.__name__)
            file = users_file(obj)
            return str, (file_digest(file) if file and file.is_file() else obj.__name__,)
        if isinstance(obj, CodeType):
            # An import inside a function leaves the module's name and nothing more.
            self.words.update(obj.co_names, (c for c in obj.co_consts if isinstance(c, str)))
            return tuple, ((obj.co_code, obj.co_consts, obj.co_names),)
        if isinstance(obj, FunctionType) and _is_users(obj.__module__):
            used = {n: obj.__globals__[n] for n in _names(obj.__code__) if n in obj.__globals__}
            cells = [cell.cell_contents for cell in obj.__closure__ or ()]
            self.words.update(v for v in (*used.values(), *cells) if isinstance(v, str))
            return str, (), (obj.__code__, obj.__defaults__, obj.__kwdefaults__, cells, used)
        if isinstance(obj, type) and _is_users(obj.__module__):
            own = {
                k: v
                for k, v in vars(obj).items()
                if isinstance(v, FunctionType) or not k.startswith("__")
            }
            for machinery in ("_abc_impl", "__annotate_func__"):
                own.pop(machinery, None)
            return str, (), (obj.__bases__, own)
        if inner := _unwrapped(obj):
            return tuple, ((inner,),)
        if isinstance(obj, Path):
            self.words.add(str(obj))
        if callable(obj):  # Such as an extension module's function.
            self.words.add(_home(obj))
        return NotImplemented


def _is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    installed = package in {"stochcal", *sys.stdlib_module_names} or "-packages/" in file
    return package == "__main__" or not installed


def _names(code: CodeType) -> list[str]:
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [*code.co_names, *(name for inner in nested for name in _names(inner))]
