"""What every job of the workflow needs: its study, a log, progress, and errors in one line."""

import atexit
import fcntl
import gc
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest
from stochcal.core.errors import StudyError
from stochcal.core.library import CodeDigests
from stochcal.core.lifeline import end_with
from stochcal.pipeline.forkserver import DECLINED
from stochcal.pipeline.plan import Plan, study_files
from stochcal.pipeline.project import DIGESTS, WORKFLOW_PROCESS
from stochcal.pipeline.results import Results
from stochcal.pipeline.side_files import has_side_code, noting_side_files
from stochcal.problem import Problem
from stochcal.study.functions import needs_a_new_python
from stochcal.study.load import load_study

_FIRST_NEWS_SECONDS = 10


def work(name: str, is_forked: bool = False) -> NoReturn:
    file, folder, expected, numbers, log, threads = sys.argv[1:]
    log_path, arguments = Path(log), json.loads(numbers)
    which = "".join(f", {key} {arguments[key]}" for key in ("wave", "analysis") if key in arguments)
    if workflow := os.environ.pop(WORKFLOW_PROCESS, None):
        end_with(int(workflow))
    with _logged(log_path, f"{Path(folder).name}: {name}{which}"), _alone(log_path):
        plan = Plan(Path(file), load_study(file), CodeDigests(DIGESTS))
        if is_forked and needs_a_new_python(study_files(plan.study)):
            os._exit(DECLINED)
        if digest(plan.settings(name, arguments.get("wave", 0))) != expected:
            raise StudyError("the study or one of its files changed during the run: start it again")
        cores = plan.resources.at_once(int(threads))
        results = Results(Path(folder), Problem(plan.study), cores, on_a_cluster=not workflow)
        if name != "gather":
            results.rely_on_gathered()
        with noting_side_files(plan.study, log_path):
            results.perform(name, log_path.stem, **arguments)
    if has_side_code(plan.study) or plan.study.traits.calls_simulator:
        gc.freeze()
        sys.exit()  # The user's code may have left files to flush and threads to end.
    # Python would spend a fifth of a second on taking the libraries apart.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)


@contextmanager
def _alone(log: Path) -> Iterator[None]:
    """Wait for the same job of an earlier start: a cluster's jobs outlive a killed Snakemake."""
    with log.with_name(f".{log.stem}.lock").open("w") as file:
        # Forked workers do not inherit this kind of lock, so it ends with the job.
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


@contextmanager
def _logged(log: Path, label: str) -> Iterator[None]:
    """Send all output to `log`, progress to the console, and a failure's cause to a file."""
    console, start, cause = os.dup(1), time.monotonic(), log.with_suffix(".error")
    errors = os.dup(2)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    threading.Thread(target=_keep_posted, args=(console, log, label), daemon=True).start()
    try:
        cause.unlink(missing_ok=True)
        yield
    except Exception as error:
        text = " ".join(str(error).split())
        if not isinstance(error, StudyError | OSError):
            text = f"unexpected {type(error).__name__}: {text} (see {log})"
        try:
            replace_text(cause, text)
            traceback.print_exc()
        except OSError as trouble:
            _say(errors, f"error: {label}: {trouble}")
        sys.exit(1)
    _say(console, f"{label} ({time.monotonic() - start:.1f} s)")


def _keep_posted(console: int, log: Path, label: str) -> None:
    waited = 0
    while True:
        time.sleep(pause := max(_FIRST_NEWS_SECONDS, min(waited // 4, 600)))
        waited += pause
        found = bar = ""
        with suppress(OSError), log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 4000))
            _, found, bar = file.read().decode(errors="replace").rpartition("\rsimulate:")
        progress = bar.partition("\n")[0].strip() if found else f"{waited} s so far"
        _say(console, f"{label} ... {progress}")


def _say(console: int, line: str) -> None:
    with suppress(OSError):  # A closed terminal is no reason to lose a job.
        os.write(console, f"{line}\n".encode())
