"""A command line's words, its placeholders, and the files that it names."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from stochcal.study.functions import local_modules

_BRACES = re.compile(r"(?<!\$)\{\{(?P<literal>\w+)\}\}|(?<!\$)\{(?P<inside>[^{}\n]+)\}")
_FORMAT = re.compile(r"(.+):([<>+ 0-9]*(?:\.\d+)?[eEfFgG])")
_LAUNCHER = re.compile(
    r"(python|pypy|Rscript|R|julia|node|java|perl|ruby|octave|matlab|(ba|da|z)?sh|env|uv|conda"
    r"|mpirun|mpiexec|srun|apptainer|singularity|docker)[\d.]*"
)


def split(command: str) -> list[str]:
    """Split as a shell would, except that a placeholder is whole whatever its name holds."""
    hidden, plain = "\ue000\ue001", " '"
    hide, show = str.maketrans(plain, hidden), str.maketrans(hidden, plain)
    guarded = re.sub(r"""\{[^{}"'\s][^{}"]*\}""", lambda m: m[0].translate(hide), command)
    return [word.translate(show) for word in shlex.split(guarded)]


def _name_and_format(inside: str) -> tuple[str, str]:
    formatted = _FORMAT.fullmatch(inside)
    return (formatted[1], formatted[2]) if formatted else (inside, "")


def fill(text: str, values: Mapping[str, object]) -> str:
    """Replace `{name}` and `{name:.3f}` by values and `{{word}}` by `{word}`; leave the rest."""

    def replace(match: re.Match[str]) -> str:
        if match["literal"]:
            return match[0][1:-1]
        name, style = _name_and_format(match["inside"])
        if name not in values:
            return match[0]
        return format(values[name], "" if isinstance(values[name], str) else style)

    return _BRACES.sub(replace, text)


def placeholders(text: str, known: Collection[str]) -> list[str]:
    """What is meant as a placeholder: a known name, a near miss, or a lone word in braces."""
    names = [_name_and_format(m["inside"])[0] for m in _BRACES.finditer(text) if m["inside"]]
    return [n for n in names if n.isidentifier() or get_close_matches(n, known, cutoff=0.8)]


def program(word: str, folder: Path) -> Path | None:
    """The file that a command's first word names: in the study's folder, or else on the PATH."""
    local = _path(word, folder)
    if os.path.isfile(local) and ("/" in word or os.access(local, os.X_OK)):  # noqa: PTH113
        return local
    found = None if "/" in word else shutil.which(word)
    return Path(found).absolute() if found else None


def named_files(command: str, folder: Path, written: Collection[str]) -> list[Path]:
    """Existing files among the words, their `--option=` values and the words of quoted scripts."""
    first, *words = split(command)
    parts = [part for word in words for part in (word, word.partition("=")[2], *word.split())]
    paths = [_path(part, folder) for part in parts]
    if (executable := program(first, folder)) and not is_tool(executable):
        paths.insert(0, executable)
    made = {folder / name for name in written}
    # Unlike Path.is_file, this answers no for a word too long to be a name.
    files = [path for path in paths if os.path.isfile(path) and path not in made]  # noqa: PTH113
    reached = (local_modules(file) if file.suffix == ".py" else [file] for file in files)
    return list(dict.fromkeys(file for group in reached for file in group))


def is_tool(executable: Path) -> bool:
    """Interpreters and system tools differ between nodes and upgrades, and are not the model."""
    return bool(_LAUNCHER.fullmatch(executable.name)) or str(executable.parent) in {
        "/bin",
        "/usr/bin",
    }


def _path(word: str, folder: Path) -> Path:
    return folder / word.replace("{study}", str(folder))
