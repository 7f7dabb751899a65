"""The files, modules, packages and variables around a simulator, and their present digests."""

import os
import shutil
import site
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from stochcal.core.digest import digest
from stochcal.core.file_digests import FileDigests
from stochcal.core.installed import is_installed, is_system_data
from stochcal.simulators import callables
from stochcal.simulators.keys import functions_of
from stochcal.simulators.provenance import Provenance
from stochcal.study import command_line
from stochcal.study.simulators import CommandSimulator, PythonSimulator

# Names that stand for something other than a file.
CODE, VALUES, VARIABLE, PACKAGES = "code of ", "values of ", "$", "installed packages"
LISTING, PROGRAM = "files like ", "the program "
_FAR = "../" * 3
_MOST_FOLDERS, _MOST_FILES, _HASHED_BYTES = 1000, 3000, 2**20
# Notes, pictures, logs and other studies change all the time. They count once read or named.
CLUTTER = (
    *(".md", ".rst", ".tex", ".docx", ".ipynb", ".html", ".pdf", ".png", ".jpg", ".svg"),
    *(".log", ".out", ".err", ".yaml", ".yml", "~"),
)
# A folder that holds one of these is an environment, or a study's results.
_FOREIGN = {"pyvenv.cfg", "conda-meta", ".study", ".origin", "posterior.nc", ".provenance.lock"}


class Surroundings:
    def __init__(self, spec: PythonSimulator | CommandSimulator, digests: FileDigests) -> None:
        self.spec, self.digests, self.folder = spec, digests, spec.folder.resolve()

    def name(self, path: Path) -> str:
        """Links within the study are not followed, since one may be pointed elsewhere."""
        base = self.spec.folder if path.is_relative_to(self.spec.folder) else self.folder
        relative = os.path.relpath(path, base)
        return os.path.normpath(path) if relative.startswith(_FAR) else f"./{relative}"

    @staticmethod
    def is_file_name(name: str) -> bool:
        return name.startswith((".", "/"))

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder / name).replace("//", "/"))

    @cached_property
    def declared(self) -> set[str]:
        return {self.name(file) for file in self.spec.input_files()}

    @cached_property
    def modules(self) -> dict[str, Path]:
        """The user's modules behind a function in memory. A run opens none: they are imported."""
        functions = (user for user in functions_of(self.spec) if not user.file)
        return {k: v for user in functions for k, v in callables.modules_behind(user).items()}

    def digest(self, name: str, exact: bool = True) -> str | None:
        """None for what is not there. Unless `exact`, a large file goes by its size and date."""
        if name.startswith((CODE, VALUES)):
            of = callables.code_in_memory if name.startswith(CODE) else callables.values_in_memory
            module = sys.modules.get(name.split()[-1])
            return of(module) if module else None
        if name.startswith(VARIABLE):
            return digest(os.environ.get(name.removeprefix(VARIABLE)))
        if name.startswith(LISTING):
            pattern = self.path(name.removeprefix(LISTING))
            return digest(sorted(file.name for file in pattern.parent.glob(pattern.name)))
        if name.startswith(PROGRAM):
            return digest(shutil.which(name.removeprefix(PROGRAM)))
        if name == PACKAGES:
            return self._packages()
        try:
            status = (path := self.path(name)).stat()
            if exact or status.st_size < _HASHED_BYTES:
                return self.digests.file(path) if path.is_file() else None
        except OSError:
            return None
        return f"{status.st_size} {status.st_mtime_ns}"

    def digest_like(self, name: str, earlier: str | None) -> str | None:
        """By size and date, if that is how it was taken before."""
        return self.digest(name, exact=" " not in (earlier or ""))

    def nearby(self, provenance: Provenance, study_files: set[str]) -> dict[str, str]:
        """The present digests of all that may matter, though no run is known to read it."""
        console = set()
        with suppress(OSError):
            console = {os.fstat(stream).st_ino for stream in (1, 2)}
        entries = (entry for _, files in walk([self.folder]) for entry in files)
        names = {
            self.name(Path(entry))
            for entry in islice(entries, _MOST_FILES)
            if not (entry.name.startswith(".") or entry.name.endswith(CLUTTER))
            and entry.inode() not in console
        }
        names = names - study_files | provenance.suspects | self.declared | {PACKAGES}
        names |= {VALUES + module for module in self.modules}
        names = self.unexplained(names, provenance)
        found = {name: self.digest(name, exact=False) for name in sorted(names)}
        return {name: value for name, value in found.items() if value}

    def unexplained(self, names: Iterable[str], provenance: Provenance) -> set[str]:
        """Without the inputs, and the files that the runs only write, under any of their names."""
        known = {*map(self.path, (*provenance.written, *provenance.inputs))}
        return {name for name in names if self.path(name) not in known} | provenance.reread

    def may_be_no_part(self, name: str, provenance: Provenance) -> bool:
        """Of the model, though a run reads it: the study's tables, tools, and their settings."""
        path = self.path(name)
        beyond = path.parent.relative_to(os.path.commonpath([path, self.folder])).parts
        is_hidden = not path.is_relative_to(self.folder) and any(p[0] == "." for p in beyond)
        is_tools = is_hidden or command_line.is_tool(path) or is_system_data(path)
        return name in provenance.study_files or is_tools

    def _packages(self) -> str:
        """This Python's packages, and the program that a command starts."""
        records = (
            record
            for folder in site.getsitepackages()
            for record in Path(folder).glob("*.dist-info/RECORD")
        )
        found = sorted(map(self.digests.file, records))
        if isinstance(self.spec, CommandSimulator):
            program = shutil.which(command_line.split(self.spec.command)[0])
            found += [str(Path(program).stat().st_size)] if program else []
        return digest(found)


def walk(roots: Iterable[Path]) -> Iterator[tuple[Path, list[os.DirEntry[str]]]]:
    """Folders with their files, a root at a time and nearest first, up to a limit."""
    seen: set[Path] = set()
    for root in roots:
        waiting = deque([root])
        while waiting and len(seen) < _MOST_FOLDERS:
            folder = waiting.popleft()
            if folder in seen or is_installed(folder):
                continue
            seen.add(folder)
            entries = entries_of(folder)
            if folder == root or _FOREIGN.isdisjoint(entry.name for entry in entries):
                waiting += [Path(e) for e in entries if _is_dir(e) and e.name[0] != "."]
                files = [entry for entry in entries if not _is_dir(entry)]
                yield folder, [] if folder.name == "__pycache__" else files


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:
        return sorted(islice(listing, _MOST_FILES), key=lambda entry: entry.name)
    return []


def _is_dir(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
