"""Tell the user's own files from those that came with Python, a package or the system."""

import os
import sys
from pathlib import Path
from types import ModuleType

_SYSTEM = ("/bin", "/sbin", "/lib", "/lib64", "/etc", "/proc", "/sys", "/run", "/dev")
# The thread pools of these do not survive a fork. Numba's parallel loops use the first.
_THREADED = ("libgomp", "jaxlib", "polars", "tensorflow")
_UNDER_PREFIXES = ("bin", "sbin", "lib", "lib64", "libexec", "share", "include")
_PREFIXES = ("/usr", sys.prefix, sys.base_prefix)


def _spellings(*folders: Path | str) -> tuple[str, ...]:
    """Python is often reached through a link, and the system names its files by their real path."""
    return tuple({f"{path}{os.sep}" for own in folders for path in (own, os.path.realpath(own))})


_ROOTS = _spellings(
    *_SYSTEM,
    Path(__file__).parents[1],
    *(Path(prefix, name) for prefix in _PREFIXES for name in _UNDER_PREFIXES),
)
_DATA = _spellings("/etc", "/run", "/dev/shm", *(Path(prefix, "share") for prefix in _PREFIXES))


def is_system_data(path: Path | str) -> bool:
    """Of the installed files, those among which a site may keep a model's tables."""
    return str(path).startswith(_DATA)


def is_software(path: Path | str) -> bool:
    return is_installed(path) and not is_system_data(path)


def is_installed(path: Path | str) -> bool:
    text = f"{path}{os.sep}"
    return text.startswith(_ROOTS) or "/site-packages/" in text or "/dist-packages/" in text


def users_file(module: ModuleType | None) -> Path | None:
    """The module's file, or a namespace package's folder, if it is the user's own."""
    known = getattr(module, "__dict__", {})
    file = known.get("__file__")
    if not file and known.get("__spec__") and known.get("__package__") in sys.modules:
        file = next(iter(known.get("__path__", ())), None)
    return Path(file) if isinstance(file, str) and not is_installed(file) else None


def users_modules() -> dict[str, Path]:
    """Of those that are imported, but for the running script."""
    found = {name: users_file(module) for name, module in sys.modules.copy().items()}
    return {name: file for name, file in found.items() if file and not name.startswith("__")}


def loaded_libraries() -> set[str]:
    """The shared libraries in this process. The name of one since replaced ends in `(deleted)`."""
    maps = Path("/proc/self/maps")
    lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
    return {line[line.index("/") :] for line in lines if ".so" in line and "/" in line}


def can_fork(to_reload: bool = False) -> bool:
    """Whether a copy of this process could work and, if asked, reload the user's compiled code."""
    return not any(
        any(name in library for name in _THREADED) or (to_reload and not is_installed(library))
        for library in loaded_libraries()
    )
