"""A study's results folder: what each stage has written, read when first asked for."""

import inspect
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stochcal.core import storage
from stochcal.core.atomic import replace_text
from stochcal.core.errors import StudyError
from stochcal.core.library import resolve
from stochcal.core.threads import one_thread
from stochcal.data.ensemble import Ensemble, Wave
from stochcal.data.tables import write_csv
from stochcal.inference.draws import Draws
from stochcal.pipeline.folder import RUNS
from stochcal.pipeline.outdated import retire
from stochcal.pipeline.table import STAGES, following
from stochcal.problem import Problem
from stochcal.simulators.catalogue import current_store
from stochcal.study.simulators import UserSimulator

if TYPE_CHECKING:
    from stochcal.analyses.analysis import Analysis
    from stochcal.inference.accuracy import Accuracy
    from stochcal.inference.campaign import Campaign
    from stochcal.inference.outcome import Outcome
    from stochcal.inference.scenario_runs import ScenarioRuns


@dataclass
class Results:
    folder: Path
    problem: Problem
    cores: int = 1
    is_kept: bool = True
    on_a_cluster: bool = False

    def perform(self, name: str, log: str = "", **job: Any) -> None:
        """Run a stage, save what it returns, and note its time. `job` holds its wildcards."""
        stage, start = STAGES[name], time.monotonic()
        retire(self.folder, following(name))
        function, given = resolve(stage.entry), {"results": self, **job}
        arguments = {
            key: given[key] if key in given else getattr(self, key)
            for key in inspect.signature(function).parameters
            if key in given or key in dir(self)
        }
        # The stages that only run the simulator leave it its threads.
        with one_thread() if stage.reads or stage.kind == "analysis" else nullcontext():
            product = function(**arguments)
            if stage.kind == "analysis":
                beside = {file: product.tables.pop(Path(file).stem) for file in stage.writes[1:]}
                self._write_analysis(self.folder / stage.writes[0], product, stage.chart)
                for file, table in beside.items():
                    self.write(file, table)
            elif inspect.signature(function).return_annotation is not None:
                for file in stage.writes:
                    self.write(file, product)
        self.write(f"logs/{log or name}.seconds", f"{time.monotonic() - start:.3f}\n")

    def write(self, name: str, product: Any) -> None:
        path = self.folder / name
        if path.suffix in (".nc", ".csv"):
            (storage.save if path.suffix == ".nc" else write_csv)(product, path)
        else:
            replace_text(path, product)

    def read(self, name: str) -> Any:
        return storage.load(self.folder / f"{name}.nc")

    def _write_analysis(self, folder: Path, analysis: Analysis, chart: str) -> None:
        from stochcal.figures.style import styled
        from stochcal.report import section_page, write_section

        with styled():
            plotted = [analysis.plotted] if chart and analysis.plotted is not None else []
            charts = [resolve(f"{chart}:chart")(self.problem, each) for each in plotted]
        shutil.rmtree(folder, ignore_errors=True)
        synthetic = self.problem.truth is not None
        write_section(folder, analysis.title, analysis.text, analysis.tables, charts, synthetic)
        section_page(folder, self.problem.study.name)

    @cached_property
    def store(self) -> Path | None:
        """Where the simulator's runs are kept, if they are."""
        study = self.problem.study
        kept = self.is_kept and study.runnable
        return current_store(self.folder / RUNS, study.simulator) if kept else None

    @contextmanager
    def simulator_held(self) -> Iterator[None]:
        """Raise at the end if a simulator that the sampler calls has been edited meanwhile."""
        study = self.problem.study
        is_called = study.traits.calls_simulator and isinstance(study.simulator, UserSimulator)
        recorder = self.campaign.simulation.recorder if is_called else None
        yield
        if recorder:
            recorder.check_unchanged()

    @cached_property
    def campaign(self) -> Campaign:
        from stochcal.inference.campaign import Campaign

        return Campaign(self.problem, self.store, self.cores, self.on_a_cluster)

    @property
    def scenario_runs(self) -> ScenarioRuns:
        from stochcal.inference.scenario_runs import ScenarioRuns
        from stochcal.simulators.simulation import Simulation

        study = self.problem.study
        if not study.scenarios:
            raise StudyError("there is nothing to run: give the study `scenarios`")
        simulation = Simulation(
            study.simulator, study.seed, self.store, self.cores, on_a_cluster=self.on_a_cluster
        )
        return ScenarioRuns(self.problem, self.ensemble, self.draws, simulation)

    @cached_property
    def ensemble(self) -> Ensemble:
        return self.read("ensemble")

    @cached_property
    def waves(self) -> tuple[Wave, ...]:
        return self.read("waves")

    def rely_on_gathered(self) -> None:
        """Runs made elsewhere set the default priors. Once gathered, they are not read again."""
        if not self.problem.study.runnable and (self.folder / "waves.nc").exists():
            known = vars(self.problem)
            known["given_settings"] = pd.concat([wave.settings for wave in self.waves])
            known.pop("given_ensemble", None)

    @cached_property
    def bases(self) -> Any:
        resolve(STAGES["basis"].entry)  # A file can name only the classes that are imported.
        return self.read("basis")

    @cached_property
    def surrogate(self) -> Any:
        for method in self.problem.study.possible_methods:
            resolve(method.fit)
        resolve("surrogates.experiments:AcrossExperiments")
        if self.problem.study.traits.calls_simulator:
            self.problem.hooks  # noqa: B018 (they may bring a closed form)
        return self.read("emulator")

    @cached_property
    def draws(self) -> Draws:
        return Draws.load(self.folder / "posterior.nc")

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.read("summary")

    @property
    def summarised(self) -> Draws:
        """The draws with their stored summary, whose diagnostics are slow to import."""
        vars(self.draws)["summary"] = self.summary
        return self.draws

    @cached_property
    def accuracy(self) -> Accuracy:
        resolve(STAGES["assess"].entry)
        return self.read("accuracy")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.read("predictions")

    def outcome(self) -> Outcome:
        from stochcal.inference.outcome import Outcome

        return Outcome(
            problem=self.problem,
            waves=self.waves,
            ensemble=self.ensemble,
            bases=self.bases,
            surrogate=self.surrogate,
            validation=self.read("cross_validation"),
            draws=self.summarised,
            accuracy=self.accuracy,
            predictions=self.predictions,
        )

    def timings(self) -> dict[str, float]:
        """Seconds in each stage, summed over the latest run of each of its jobs."""
        seconds: dict[str, float] = Counter()  # type: ignore[assignment]
        files = self.folder.glob("logs/[!.]*.seconds")  # A hidden one is half written.
        for file in sorted(files, key=lambda file: file.stat().st_mtime):
            seconds[file.name.partition(".")[0]] += float(file.read_text())
        return {stage: total for stage, total in seconds.items() if stage not in ("page", "report")}
