"""Run a program in a fresh folder."""

import os
import shutil
import subprocess
from collections.abc import Collection
from contextlib import chdir, suppress
from difflib import get_close_matches
from pathlib import Path

from stochcal.core.errors import StudyError
from stochcal.data.tables import read_table
from stochcal.simulators import faults
from stochcal.simulators.folders import copy_into
from stochcal.simulators.function import failure_from
from stochcal.simulators.run import Run, Task
from stochcal.study import command_line
from stochcal.study.simulators import CommandSimulator
from stochcal.study.tables import Table

_RESERVED = ("seed", "output", "study")
_OUTPUT = "run-output.csv"
_FULL_DISK_BYTES, _LONGEST_NUMBER = 2**20, 100


class Command:
    """A command simulator, checked and ready to be run many times."""

    def __init__(self, spec: CommandSimulator, parameter_names: Collection[str]) -> None:
        self.spec = spec
        self.templates = {
            name: path.read_bytes().decode(errors="surrogateescape")
            for name, path in spec.templates.items()
        }
        used = self._check_placeholders(parameter_names)
        self.takes_seed = "seed" in used
        first, *words = command_line.split(spec.command)
        self.program = self._find_program(first)
        if idle := [name for name in parameter_names if name not in used]:
            raise StudyError(
                f"the parameter {idle[0]!r} never reaches the program: put {{{idle[0]}}} in the "
                "command or a template"
            )
        # From a run's folder, `..` no longer leads where it does from the study's.
        self.words = [f"{{study}}/{word}" if word.startswith("../") else word for word in words]
        local = [file for file in spec.named_files() if file.is_relative_to(spec.folder)]
        self.copied = [*spec.files, *local]
        self.read = spec.read.load() if spec.read else None

    def __call__(self, task: Task, folder: Path) -> Run:
        """One run in `folder`, which is left behind only if the run fails."""
        values = self._prepare(task, folder)
        status = self._start([command_line.fill(word, values) for word in self.words], folder)
        run = (
            task.failed("error", faults.describe_exit(status))
            if status
            else self._collect(task, folder)
        )
        if run.failure is None:
            shutil.rmtree(folder, ignore_errors=True)
            return run
        message = with_last_words(run.failure.message, folder)
        if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
            raise faults.MachineFault.during(task, f"the disk is full ({message})")
        if fault := faults.fault_of(status, message):
            raise fault.during(task, message)
        return task.failed(run.failure.kind, message, ambiguous=run.failure.kind == "error")

    def _check_placeholders(self, parameter_names: Collection[str]) -> set[str]:
        """The names that the command and the templates use."""
        if taken := set(parameter_names).intersection(_RESERVED):
            raise StudyError(f"rename the parameter {min(taken)!r}: commands reserve that name")
        known = [*parameter_names, *_RESERVED]
        texts = {str(self.spec.templates[name]): text for name, text in self.templates.items()}
        used = set()
        for source, text in {"the command": self.spec.command, **texts}.items():
            for name in command_line.placeholders(text, known):
                if name not in known:
                    options = ", ".join(f"{{{k}}}" for k in get_close_matches(name, known) or known)
                    raise StudyError(
                        f"{source} has the unknown placeholder {{{name}}}: use {options}, "
                        f"or {{{{{name}}}}} for the braces themselves"
                    )
                used.add(name)
        if "output" not in used and self.spec.read is None:
            raise StudyError(
                "the command needs {output} to write its table to, or a `read` function"
            )
        return used

    def _find_program(self, word: str) -> str:
        """The program's path; one that is itself a template is found in the run's folder."""
        if os.path.normpath(word) in self.templates:
            return f"./{word}"
        program = command_line.program(word, self.spec.folder)
        if program is None:
            raise StudyError(
                f"the program {word!r} is neither in {self.spec.folder} nor on the PATH"
            )
        if not os.access(program, os.X_OK):
            raise StudyError(f"{program} is not executable: use chmod +x, or name its interpreter")
        return str(program)

    def _prepare(self, task: Task, folder: Path) -> dict[str, object]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        copy_into(folder, self.copied, self.spec.folder)
        values: dict[str, object] = {
            "seed": task.seed,
            "output": str(folder / _OUTPUT),
            "study": str(self.spec.folder),
            **task.parameters,
        }
        for name, text in self.templates.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(command_line.fill(text, values).encode(errors="surrogateescape"))
            path.chmod(self.spec.templates[name].stat().st_mode | 0o200)
        return values

    def _start(self, words: list[str], folder: Path) -> int:
        # A script's imports must not come from bytecode that outlived an edit.
        environment = os.environ | {"PWD": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
        with (folder / "stdout.txt").open("wb") as out, (folder / "stderr.txt").open("wb") as err:
            try:
                return subprocess.call(
                    [self.program, *words],
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                )
            except OSError as error:
                raise StudyError(
                    f"{self.program} could not be started ({error.strerror}); a script needs "
                    "a first line such as #!/bin/sh, and Unix line ends"
                ) from error

    def _collect(self, task: Task, folder: Path) -> Run:
        output = folder / _OUTPUT
        if not (self.read or output.is_file()):
            return task.failed("error", "the program wrote nothing to {output}")
        try:
            with chdir(folder):
                table = self.read(folder) if self.read else _table_or_number(output)
        except (Exception, SystemExit) as error:
            return failure_from(error, self.spec.read.input_files() if self.spec.read else [], task)
        return task.finished(table, drew=self.takes_seed)


def _table_or_number(output: Path) -> object:
    with suppress(ValueError):
        if output.stat().st_size < _LONGEST_NUMBER:
            return float(output.read_bytes())
    return read_table(Table.model_validate(output))


def with_last_words(message: str, folder: Path) -> str:
    """`message`, followed by the end of what the program in `folder` printed."""
    for log in (folder / "stderr.txt", folder / "stdout.txt"):
        if log.is_file() and (size := log.stat().st_size):
            with log.open("rb") as file:
                file.seek(max(0, size - 1000))
                lines = [line.strip() for line in file.read().decode(errors="replace").splitlines()]
            return f"{message}: {' | '.join([line for line in lines if line][-5:])}"
    return message
