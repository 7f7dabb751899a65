"""What a simulator's command, code and input files speak of."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from stochcal.core.installed import is_software, is_system_data
from stochcal.simulators import callables
from stochcal.simulators.keys import functions_of
from stochcal.simulators.surroundings import CLUTTER, Surroundings, entries_of

_TEXT_BYTES, _PROGRAM_BYTES, _MOST_TEXTS = 2**20, 2**26, 300
_QUOTED_PATH = re.compile(r"""["']([^"'\n\0]*/[^"'\n\0]*)["']""")
_PATH = re.compile(r"(?<![\w.~@+/-])[\w.~@+-]*/[\w.@+/-]+")
_VARIABLE = re.compile(r"""(?:\$\{?|(?i:env\w*)(?:\.get)?\W{1,3})([A-Za-z_]\w*)""")
# These differ from shell to shell, or from job to job, and mean nothing to a model.
_INCIDENTAL = re.compile(r"_|(OLD)?PWD|PATH|TMPDIR|HOSTNAME|(SLURM|PBS)_.*|.*_NUM_THREADS")
# A program's own bytes do not show which of its words are variables.
_CAPITALS = re.compile(r"(?m)^[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$")
_OPTIONAL = re.compile(
    rf"""(?<![\w./-])(?:[\w.-]+(?:{"|".join(map(re.escape, CLUTTER))})\b|(?<=["'])\.\w+(?=["']))"""
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "R_LIBS", "JULIA_LOAD_PATH", "CLASSPATH")


class Mentions:
    def __init__(self, around: Surroundings, names: Iterable[str]) -> None:
        self.around = around
        self.read: set[Path] = set()
        self.files: set[str] = set()
        """Those named by a path, as absolute as it was written, or that would pass for clutter."""
        self.named_folders: set[Path] = set()
        self.variables: set[str] = set()
        searched = (os.environ.get(name, "").split(os.pathsep) for name in _SEARCH_PATHS)
        self.folders = [Path(p) for paths in (*searched, sys.path) for p in paths if p[:1] == "/"]
        self._texts: list[str] = []
        self._searches: dict[str, tuple[int, bool]] = {}
        self._take(getattr(around.spec, "command", ""), around.folder)
        for user in functions_of(around.spec):
            self._take("\n".join(f'"{word}"' for word in callables.words_of(user)), around.folder)
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        """Read these files too."""
        for path in map(self.around.path, sorted(names)):
            if path not in self.read and len(self.read) < _MOST_TEXTS:
                with suppress(OSError):
                    program = os.access(path, os.X_OK) or ".so" in path.suffixes
                    if path.stat().st_size < (_PROGRAM_BYTES if program else _TEXT_BYTES):
                        self.read.add(path)
                        words = re.findall(rb"[^\x00-\x08\x0e-\x1f]{3,}", path.read_bytes())
                        self._take(os.fsdecode(b"\n".join(words)), path.resolve().parent)

    def names(self, path: Path) -> bool:
        """Whether the texts could lead a run to this file: by its name, its stem or its folder."""
        stem = re.match(r"[^\W\d_]{3,}", path.name)
        words = [path.name, path.stem if path.suffix == ".py" else "", stem[0] if stem else ""]
        study = self.around.folder
        if not study.is_relative_to(path.parent):
            words.append(path.parent.name)
        if not any(map(self.has, filter(None, words))):
            return False
        branch = path.relative_to(os.path.commonpath([path, study])).parts
        return (
            path.is_relative_to(study)
            or len(branch) == 1
            or self.has(branch[0])
            or any(path.is_relative_to(f) and not study.is_relative_to(f) for f in self.folders)
        )

    def spells_out(self, path: Path) -> bool:
        """Its name, or the whole path of a folder that holds it and is not the system's own."""
        folders = (folder for folder in path.parents if is_system_data(folder))
        return self.has(path.name) or not self.named_folders.isdisjoint(folders)

    def relatives(self) -> list[Path]:
        """The folders beside the study's nearer ancestors that the texts name."""
        ancestors = (each for each in self.around.folder.parents[:3] if each != each.parent)
        found = (Path(e) for each in ancestors for e in entries_of(each) if os.path.isdir(e))  # noqa: PTH112
        return [f for f in found if not self.around.folder.is_relative_to(f) and self.has(f.name)]

    def has(self, word: str) -> bool:
        """A program's text may run to many megabytes, so each is searched for a word only once."""
        searched, is_found = self._searches.get(word, (0, False))
        if not is_found and searched < len(self._texts):
            # A pattern that starts with the word itself is far faster.
            whole = re.compile(rf"{re.escape(word)}(?<![A-Za-z]{re.escape(word)})(?![A-Za-z])")
            is_found = any(word in text and whole.search(text) for text in self._texts[searched:])
            self._searches[word] = len(self._texts), is_found
        return is_found

    def _take(self, text: str, beside: Path) -> None:
        self._texts.append(text)
        names = {*_VARIABLE.findall(text), *sorted(_CAPITALS.findall(text))[:_MOST_TEXTS]}
        names = {name for name in names if not _INCIDENTAL.fullmatch(name)}
        self.files |= {f"./{name}" for name in _OPTIONAL.findall(text)[:_MOST_TEXTS]}
        self.variables |= names
        # What is quoted may be one path with spaces, or a command for another machine.
        written = {*_QUOTED_PATH.findall(text), *_PATH.findall(text)}
        written |= {os.getenv(name, "") for name in names}
        for name in (name for word in written if word for name in self._readings(word, beside)):
            path = self.around.path(name)
            if is_software(path) or self.around.folder.is_relative_to(path):
                continue
            if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a word that is too long)
                self.files.add(name)
                self.folders.append(path.parent)
            elif os.path.isdir(path):  # noqa: PTH112
                self.folders.append(path)
                self.named_folders.add(path)

    def _readings(self, word: str, beside: Path) -> Iterator[str]:
        """A path may start with a variable, which mostly stands for one of two folders."""
        if (whole := os.path.expanduser(word))[0] == "/":  # noqa: PTH111
            yield os.path.normpath(whole)
        for rest in {word.lstrip("/"), word.partition("/")[2].lstrip("/")}:
            yield from (self.around.name(base / rest) for base in {beside, self.around.folder})
