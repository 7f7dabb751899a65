"""The explicit requests that undo what is kept: the design, the failed runs, or all runs."""

import shutil
from pathlib import Path

from stochcal.errors import StudyError
from stochcal.pipeline.folder import LEDGER_SUFFIX, RUNS, taken_over


def forget(folder: Path, what: str) -> str:
    """Remove `design`, `failures` or `runs` from a study's results, and say what comes next."""
    store = folder / RUNS
    if not store.is_dir():
        raise StudyError(f"there are no runs in {folder}")
    with taken_over(folder):
        if what == "failures":
            from stochcal.simulate import forget_failures

            return f"{forget_failures(store)} failed runs will be tried again"
        if what == "design":
            for ledger in store.glob(f"*/*{LEDGER_SUFFIX}"):
                ledger.unlink()
            return "the settings will be chosen again; the finished runs are kept"
        shutil.rmtree(store)
        return "every run will be made again"
