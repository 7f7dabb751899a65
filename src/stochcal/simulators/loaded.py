"""Make one run of a simulator, in whichever process this is."""

import os
import sys
import tempfile
from collections.abc import Callable, Collection
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from stochcal.core.errors import StudyError
from stochcal.core.installed import can_fork
from stochcal.simulators import function
from stochcal.simulators.command import Command
from stochcal.simulators.folders import copy_into
from stochcal.simulators.keys import functions_of
from stochcal.simulators.run import Run, Task
from stochcal.study.functions import import_afresh, needs_a_new_python
from stochcal.study.simulators import (
    BuiltinSimulator,
    CommandSimulator,
    PythonSimulator,
    SimulatorSpec,
    UserSimulator,
)

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")


class Loaded:
    """A simulator, loaded when first needed."""

    def __init__(self, spec: SimulatorSpec, parameter_names: Collection[str]) -> None:
        self.spec, self.names = spec, list(parameter_names)
        functions = functions_of(spec) if isinstance(spec, UserSimulator) else []
        self.has_code_files = any(user.file for user in functions)
        self._functions = functions
        self._script = spec if isinstance(spec, PythonSimulator) and spec.python.file else None
        self._in_worker = False
        self._call: Callable[[Task, Path], Run] | None = None

    @property
    def works_in_a_fork(self) -> bool:
        if not isinstance(self.spec, UserSimulator):
            return True
        files = (file for user in self._functions for file in user.input_files())
        return can_fork(self.has_code_files) and not needs_a_new_python(files)

    def load(self) -> Callable[[Task, Path], Run]:
        """Raises a `StudyError` for all that can be wrong before a run."""
        if self._call is None and isinstance(self.spec, CommandSimulator):
            self._call = Command(self.spec, self.names)
        if self._call is None:
            sources = self._script.python.input_files() if self._script else []
            with chdir(self._script.folder) if self._script else nullcontext():
                simulate = _function_of(self.spec)
            self._call = lambda task, _: function.call(simulate, sources, task)
        return self._call

    def run(self, task: Task, parent: Path) -> Run:
        """A program gets a folder in `parent`."""
        home = self._script and not self._in_worker and self._script.folder
        with chdir(home) if home else nullcontext():
            return self.load()(task, parent / task.name)

    def settle(self, scratch: Path) -> None:
        """Give a worker today's code, its share of the cores, and a folder of its own."""
        from threadpoolctl import threadpool_limits

        threads = self.spec.resources.threads if isinstance(self.spec, UserSimulator) else 1
        os.environ.update({f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES})
        threadpool_limits(threads)
        _limit_numba(threads)
        import_afresh(forget=self.has_code_files)
        self._in_worker = True
        self.load()
        if self._script:
            os.chdir(tempfile.mkdtemp(dir=scratch))
            copy_into(Path.cwd(), self._script.files, self._script.folder)


def _limit_numba(threads: int) -> None:
    """It reads its variable when it is imported, and refuses a change once its threads run."""
    pool: Any = sys.modules.get("numba.np.ufunc.parallel")
    if not (pool and pool._is_initialized):
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
        if pool:
            pool.NUM_THREADS = threads
            pool.config.reload_config()


def _function_of(spec: SimulatorSpec) -> Callable[..., Any]:
    if isinstance(spec, PythonSimulator):
        return spec.python.load()
    if isinstance(spec, BuiltinSimulator):
        return spec.function()
    raise StudyError("an ensemble holds runs made elsewhere, and cannot make new ones")
