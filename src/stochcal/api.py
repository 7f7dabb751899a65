"""The workflow's stages as one call, for notebooks and scripts."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from stochcal.analyses.checks.accuracy import inaccurate
from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.runs import failure_region
from stochcal.core import storage
from stochcal.core.atomic import atomic
from stochcal.core.digest import file_digest
from stochcal.core.errors import StudyError
from stochcal.core.installed import is_installed, loaded_libraries
from stochcal.core.threads import one_thread
from stochcal.data.ensemble import Ensemble
from stochcal.data.matrices import with_tables
from stochcal.data.tables.read import read_table, tidy
from stochcal.inference.accuracy import Accuracy
from stochcal.inference.campaign import Campaign
from stochcal.pipeline.folder import taken_over
from stochcal.pipeline.outdated import retire
from stochcal.pipeline.ownership import claim, results_folder
from stochcal.pipeline.results import Results
from stochcal.pipeline.snapshot import Snapshot
from stochcal.pipeline.stores import open_store
from stochcal.pipeline.table import check_analyses
from stochcal.problem import Problem
from stochcal.problem.hooks import Hooks as Hooks
from stochcal.problem.suitability import check_inputs
from stochcal.study.functions import own_imports
from stochcal.study.load import build_study, load_study
from stochcal.study.simulators import PythonSimulator
from stochcal.study.tables import Table

_WRITTEN = (
    "*.nc",
    "summary.csv",
    "predictions.csv",
    "scenario*.csv",
    "converged.txt",
    "report.html",
)
_BESIDE = ("verdict.json", "figures/*", "analyses/*/*", "logs/*.seconds")


class Result:
    """A calibrated study."""

    def __init__(self, results: Results) -> None:
        self._results, self.problem = results, results.problem
        self._surrogate, self._draws = results.surrogate, results.draws
        self.summary: pd.DataFrame = results.summary
        """A row per parameter, as in summary.csv."""
        self.draws: pd.DataFrame = self._draws.table()
        """A row per draw, chain after chain, and a column per parameter."""

    def __repr__(self) -> str:
        return f"{self.problem.study.name}\n{self.summary.to_string(index=False)}"

    @property
    def predictions(self) -> pd.DataFrame:
        """The four predictions on the simulator's grid, as in predictions.csv."""
        self._run_if_missing("predictions.nc", "predict")
        return self._results.predictions

    @property
    def scenarios(self) -> pd.DataFrame:
        """The field under each scenario, as in scenarios.csv."""
        return self._of_scenarios("scenarios.csv")

    @property
    def scenario_differences(self) -> pd.DataFrame:
        """Each scenario `less` each one before it, as in scenario_differences.csv."""
        return self._of_scenarios("scenario_differences.csv")

    def _of_scenarios(self, name: str) -> pd.DataFrame:
        if not (file := self._results.folder / name).exists():
            raise StudyError("the study has no `scenarios`, or has not been run as far as them")
        return read_table(Table(file=file, decimal="."))

    @property
    def distance(self) -> float:
        """From the exact posterior, in its sds, as estimated from the runs."""
        return self._accuracy.distance

    @property
    def log_evidence(self) -> tuple[float, float]:
        """log p(y), and its sd."""
        return self._accuracy.log_evidence, self._accuracy.log_evidence_sd

    @property
    def _accuracy(self) -> Accuracy:
        self._run_if_missing("accuracy.nc", "assess")
        return self._results.accuracy

    @property
    def ensemble(self) -> Ensemble:
        """The simulator's runs."""
        return self._results.ensemble

    def predict(self, points: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
        """The four predictions at these coordinates; for every state, unless `state` is given."""
        from stochcal.inference.predict import predict

        with one_thread():
            return predict(self.problem, self._surrogate, self._draws, _table(points, "points"))

    def simulator_at(
        self,
        parameters: pd.DataFrame | Mapping[str, Any],
        points: pd.DataFrame | Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """The emulator's mean and sd at these parameters: at `points`, or on the whole grid."""
        from stochcal.inference.predict import simulator_at

        where = None if points is None else _table(points, "points")
        return simulator_at(self.problem, self._surrogate, _frame(parameters), where)

    def write(self, folder: Path | str) -> Path:
        """Write the workflow's result files into `folder`, and return the report's path."""
        source, folder = self._results.folder, Path(folder)
        self._run_if_missing("predictions.nc", "predict")
        self._run_if_missing("accuracy.nc", "assess")
        made = {path.name for path in source.glob("analyses/*")}
        self._run_if_missing("report.html", *(n for n in _reporting(self.problem) if n not in made))
        if folder.resolve() != source.resolve():
            with taken_over(folder):
                retire(folder)
                _copy(source, folder)
        return folder / "report.html"

    def _run_if_missing(self, name: str, *needed: str) -> None:
        if not (self._results.folder / name).exists():
            _run_stages(self._results, *needed)


class Unreliable(StudyError):
    """The verdict is a failure. `result` holds the draws, for inspection."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result


class NotConverged(Unreliable):
    """The sampler reached its limit."""


class Inaccurate(UserWarning):
    """The estimated distance from the exact posterior is above 0.3."""


def run(
    study: Path | str | None = None,
    /,
    *,
    results: Path | str | None = None,
    cores: int = 1,
    name: str = "study",
    grid: Any = None,
    sd: Any = None,
    **keys: Any,
) -> Result:
    """Calibrate a study file, or the study with these keys. The draws are the workflow's.

    In `keys`, a callable may stand for FILE:FUNCTION, a DataFrame for a table, and
    `(design, outputs)` for an ensemble. Plain arrays hold an output per row of `grid`, and `sd` is
    the observations' error. With `results`, the runs are kept and every file is written, in
    `results/NAME`; without it nothing outlives the result.
    """
    if study is not None and (keys or grid is not None or sd is not None):
        raise StudyError("give a study file or a study's keys, not both")
    with own_imports():
        given = load_study(study) if study else build_study(with_tables(keys, grid, sd), name=name)
        check_analyses(given)
        check_inputs(problem := Problem(given))
        _check_libraries(problem)
        if results is None:
            work = _temporary(problem, cores)
            _calibrate(work)
            _run_stages(work, *["scenarios"] * bool(given.scenarios))
            return _trusted(work)
        file = Path(study) if study else None
        folder = results_folder(Path(results), file) if file else Path(results, name)
        with taken_over(folder):
            claim(folder, file)
            open_store(given, folder)
            work = Results(folder.absolute(), problem, cores)
            retire(folder)
            _calibrate(work)
            _run_stages(work, "predict", *_reporting(problem))
            return _trusted(_private_copy(folder, problem))


def load(folder: Path | str) -> Result:
    """The result in a study's results folder. It needs none of the study's own files."""
    folder = Path(folder)
    if not (folder / "study.nc").is_file():
        raise StudyError(f"{folder} holds no calibrated study: name the folder with summary.csv")
    snapshot: Snapshot = storage.load(folder / "study.nc")
    emulator = folder / "emulator.nc"
    if not emulator.is_file() or file_digest(emulator) != snapshot.emulator:
        raise StudyError(f"the draws in {folder} are not from its emulator: run the study again")
    return Result(_private_copy(folder, snapshot.problem()))


def rivals(*studies: Result | Path | str) -> pd.DataFrame:
    """Bayes factors and leave-one-out scores of results, or their folders, for the same data."""
    from stochcal.analyses.rivals import compared
    from stochcal.pipeline.rivals import rival_of

    if len(studies) < 2:
        raise StudyError("give at least two finished studies")
    results = [study if isinstance(study, Result) else load(study) for study in studies]
    names = [result.problem.study.name for result in results]
    names = [n if names.count(n) == 1 else f"{n} ({at})" for at, n in enumerate(names, 1)]
    return compared({n: rival_of(own._results, n) for n, own in zip(names, results, strict=True)})


def make_ensemble(problem: Problem, folder: Path | None = None, cores: int = 1) -> Ensemble:
    """All of a study's waves. With a results `folder`, their settings and runs are kept there."""
    return Campaign(problem, folder and open_store(problem.study, folder), cores).ensemble()


def _check_libraries(problem: Problem) -> None:
    """A process cannot load compiled code again, and these simulators run in it or in its forks."""
    study = problem.study
    in_memory = isinstance(study.simulator, PythonSimulator) and not study.simulator.python.file
    for library in loaded_libraries() if in_memory or study.traits.calls_simulator else ():
        path = library.removesuffix(" (deleted)")
        if path != library and not is_installed(path) and Path(path).exists():
            raise StudyError(f"{path} was rebuilt after this Python loaded it: restart Python")


def _trusted(work: Results) -> Result:
    result = Result(work)
    if inaccuracy := inaccurate(work.accuracy, work.problem.study):
        text = f"{inaccuracy.title}. {inaccuracy.text} {inaccuracy.advice}"
        warnings.warn(text, Inaccurate, stacklevel=3)
    if any(failure.ambiguous for failure in work.ensemble.failures):
        result.predictions  # noqa: B018
        finding = failure_region(Diagnostics(work.outcome()))
        if finding and finding.level == "failure":
            raise Unreliable(f"{finding.title}. {finding.text} {finding.advice}", result)
    return result


def _calibrate(work: Results) -> None:
    _run_stages(work, "gather")
    work.rely_on_gathered()
    _run_stages(work, "basis", "emulate", "calibrate")
    try:
        work.perform("converge")
    except StudyError as error:
        raise NotConverged(str(error), Result(_private_copy(work.folder, work.problem))) from None
    work.perform("assess")


def _reporting(problem: Problem) -> list[str]:
    return [*problem.study.sections, "figures", "report"]


def _run_stages(work: Results, *names: str) -> None:
    for name in names:
        work.perform(name)


def _temporary(problem: Problem, cores: int = 1) -> Results:
    work = Results(Path(tempfile.mkdtemp(prefix="stochcal-")), problem, cores, is_kept=False)
    weakref.finalize(work, shutil.rmtree, work.folder, ignore_errors=True)
    return work


def _private_copy(folder: Path, problem: Problem) -> Results:
    """A result reads its files when asked, and a later run into `folder` must not change it."""
    work = _temporary(problem)
    _copy(folder, work.folder)
    return work


def _copy(source: Path, target: Path) -> None:
    for pattern in (*_BESIDE, *_WRITTEN):
        for file in source.glob(pattern):
            with atomic(target / file.relative_to(source)) as part:
                shutil.copy2(file, part)


def _frame(given: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    single = all(pd.api.types.is_scalar(value) for value in given.values())
    return pd.DataFrame([given] if single else given)


def _table(given: pd.DataFrame | Mapping[str, Any], name: str) -> pd.DataFrame:
    return tidy(_frame(given), name).reset_index(drop=True)
