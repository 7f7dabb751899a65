"""What the Snakefile asks: which studies, which files, and each job's command and settings."""

import atexit
import csv
import gc
import itertools
import json
import os
import re
import shlex
import signal
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from ruamel.yaml import YAML

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest
from stochcal.core.errors import StudyError
from stochcal.core.library import CodeDigests
from stochcal.core.lifeline import end_with, kill_descendants
from stochcal.pipeline import forkserver
from stochcal.pipeline.cluster import harden
from stochcal.pipeline.folder import ORIGIN, RUNS, lock
from stochcal.pipeline.launcher import LAUNCHER_PROCESS
from stochcal.pipeline.outdated import retire_changed
from stochcal.pipeline.ownership import claim, results_folder
from stochcal.pipeline.plan import Plan
from stochcal.pipeline.requests import Requests
from stochcal.pipeline.side_files import outdated_notes
from stochcal.pipeline.sources import Sources, code_digest
from stochcal.pipeline.stores import catalogue_of
from stochcal.pipeline.table import ANALYSES, PRODUCTIVE, STAGES, check_analyses, outputs
from stochcal.simulators.catalogue import Choice
from stochcal.study.load import load_study

STATE = Path(".snakemake", "stochcal")
DIGESTS = STATE / "digests.json"
WORKFLOW_PROCESS = "STOCHCAL_WORKFLOW_PROCESS"
"""Tells the jobs on this machine which process to end with."""
Wildcards = Any
# Snakemake plans a chain of waves by recursion.
_DEPTH = 100_000


@dataclass(frozen=True)
class JobCommand:
    """Snakemake does not compare dataclasses, so moving the environment reruns nothing."""

    words: list[Any]

    def __str__(self) -> str:
        return shlex.join(map(str, self.words))


class Project:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self.checkpoints = workflow.globals["checkpoints"]
        self.workflow, self.root = workflow, Path(workflow.basedir)
        self.results, self.digests = Path(str(config["results"])), CodeDigests(DIGESTS)
        given = config["studies"]
        names = given if isinstance(given, list) else str(given).split(",")
        defaults = YAML(typ="safe", pure=True).load(self.root / "config" / "config.yaml")
        self.has_overview = names == defaults["studies"]
        self.plans: dict[str, Plan] = {}
        for name in map(str, names):
            is_path = Path(name).suffix or len(Path(name).parts) > 1
            file = Path(name).absolute() if is_path else self.root / "config" / f"{name}.yaml"
            study, folder = load_study(file), results_folder(self.results, file)
            check_analyses(study)
            if folder.name in self.plans:
                raise StudyError(f"two studies are named {file.stem!r}: rename one")
            if {"{", "}"} & set(f"{self.results}{file.stem}"):
                raise StudyError(f"Snakemake cannot write to {self.results / file.stem}: no braces")
            self.plans[folder.name] = Plan(file, study, self.digests)
        self._settings = cache(lambda name, *job: self.plans[name].settings(*job))
        self._code = {name: Sources(plan.study, self.digests) for name, plan in self.plans.items()}
        self._choice = cache(self._choose)
        self.requests = Requests(self.plans, workflow, self.rows, self.probed)

    @classmethod
    def open(cls, config: Mapping[str, Any], workflow: Any, record_format: int) -> Project:
        """Read the studies and, unless this is a cluster's job, lock them until the run ends."""
        os.environ.pop(WORKFLOW_PROCESS, None)  # A cluster's job may inherit the environment.
        if (launcher := os.environ.pop(LAUNCHER_PROCESS, None)) and workflow.is_main_process:
            end_with(int(launcher), lambda: os.kill(os.getpid(), signal.SIGTERM))
        sys.setrecursionlimit(_DEPTH)
        try:
            project = cls(config, workflow)
            if workflow.is_main_process:
                project._claim(record_format)
        except (StudyError, OSError) as error:
            sys.exit(f"error: {error}")
        return project

    def _claim(self, record_format: int) -> None:
        self._locks = [lock(self.results / name) for name in self.plans]
        identity = STATE / "identity"
        with FileLock(STATE / "identity.lock"):
            if not identity.exists():
                replace_text(identity, uuid.uuid4().hex)
        # Snakemake does not compare settings with records of an older format.
        ours = digest([identity.read_text(), str(self.results), record_format])
        for name, plan in self.plans.items():
            claim(self.results / name, plan.file)
            self._adopt(name, ours)
            self._settings(name, "report", 0)
            self._code[name].of("report")
            for left in [*self._errors(name), *(self.results / name).glob(".*.part*")]:
                left.unlink(missing_ok=True)
        self.digests.save()

    def _adopt(self, name: str, ours: str) -> None:
        """Snakemake sees a changed setting only in a folder that its own records describe."""
        origin, runs = self.results / name / ORIGIN, self.results / name / RUNS
        lost_runs = self.plans[name].study.runnable and not runs.exists()
        notes = outdated_notes(self.results / name, self.digests)
        if lost_runs or notes or not (origin.exists() and origin.read_text().startswith(ours)):
            replace_text(origin, f"{ours} {uuid.uuid4().hex}\n")
        for note in notes:
            note.unlink()
        if lost_runs:
            runs.mkdir()

    def _errors(self, name: str) -> list[Path]:
        return sorted((self.results / name / "logs").glob("*.error"))

    def _choose(self, name: str) -> Choice | None:
        """The store of a user's simulator. Here a run is repeated before the jobs are planned, so
        that nothing is fitted again if it holds. On a cluster that takes a job."""
        workflow = self.workflow
        try:
            catalogue = workflow.is_main_process and catalogue_of(
                self.plans[name].study, self.results / name
            )
            if not catalogue:
                return None
            choice = catalogue.choose()
            if (
                choice.is_certain
                or not workflow.executor_plugin
                or workflow.non_local_exec_or_dryrun
            ):
                return choice
            from stochcal.simulators.repeat import verified_store

            print(f"{name}: repeating a run, to see whether the simulator has changed", flush=True)
            verified_store(catalogue)
            return replace(choice, label=catalogue.label(), is_certain=True)
        except (StudyError, OSError) as error:
            print(f"error: {name}:", *str(error).split(), file=sys.stderr, flush=True)
            os._exit(1)  # Snakemake would bury it in a traceback of the function that asked.

    def begin(self) -> None:
        """Once there are jobs to run, and before the first."""
        self.check_python()
        if self.requests.cluster:
            os.environ.pop(forkserver.ADDRESS, None)
            harden(self.workflow)
        else:
            self._server = forkserver.start(os.environ)
            # A limit on submissions, whose timer would hold up the exit for a second.
            self.workflow.scheduler.job_rate_limiter = None
        atexit.register(gc.freeze)  # Or Python sweeps the libraries' objects as it exits.
        self.show_costs()
        for name in self.plans:
            digests = {stage: digest(self._parameters(name, stage)) for stage in PRODUCTIVE}
            if retire_changed(self.results / name, digests) and self.has_overview:
                (self.results / "report.html").unlink(missing_ok=True)
        self.digests.save()
        os.environ[WORKFLOW_PROCESS] = str(os.getpid())
        signal.signal(signal.SIGTERM, _stop)

    def check_python(self) -> None:
        """Snakemake puts this path into a cluster's job script without quotes."""
        if self.requests.cluster and re.search(r"[\s'\"()&;$]", sys.executable):
            sys.exit(
                f"error: a cluster's jobs cannot start {sys.executable}: install stochcal in an "
                "environment whose path has no space or shell punctuation"
            )

    def show_costs(self) -> None:
        """Before any job starts, and here, since a cluster's job has no console."""
        for job in self.workflow.dag.needrun_jobs():
            if job.rule.name == "validate_study":
                from stochcal.analyses.validate import cost
                from stochcal.problem import Problem

                name = job.wildcards.study
                print(f"{name}: {cost(Problem(self.plans[name].study))}", flush=True)

    def show_errors(self) -> None:
        """The first cause for each study: its other jobs mostly repeat it."""
        for name in self.plans:
            for error in self._errors(name)[:1]:
                print(f"error: {name}: {error.read_text()}", file=sys.stderr)

    def path(self, name: str, study: str = "{study}") -> str:
        return str(self.results / study / name)

    def each(self, *names: str) -> list[str]:
        return [self.path(name, study) for study in self.plans for name in names]

    def overview(self) -> list[str]:
        return [str(self.results / "report.html")] if self.has_overview else []

    def inputs(self, stage: str) -> Callable[[Wildcards], list[str]]:
        """What the stages that it reads have written, and the runs or pages that it takes in."""

        def of(wildcards: Wildcards) -> list[str]:
            study = self.plans[wildcards.study].study
            names = [ORIGIN, *(file for each in STAGES[stage].reads for file in outputs(each))]
            names += [f"analyses/{a}/report.html" for a in study.sections if stage == "report"]
            runs = {
                "gather": self.last_runs,
                "validate": self.shared_with_validation,
                "scenarios": self.scenario_batches,
            }.get(stage)
            return [self.path(n, wildcards.study) for n in names] + (
                runs(wildcards) if runs else []
            )

        return of

    def targets(self) -> dict[str, Any]:
        """A rule with wildcards cannot be named on the command line, so each stage has a target."""
        return {
            **{name: self.each(*outputs(name)) for name in PRODUCTIVE},
            **{name: self.each(f"analyses/{name}/report.html") for name in ANALYSES},
            "design": self.last_designs,
            "simulate": self.each(*outputs("gather")),
            "calibrate": self.each(*outputs("calibrate"), *outputs("converge")),
            "report": self.each("report.html") + self.overview(),
        }

    def user_files(self, wildcards: Wildcards) -> list[str]:
        """Their contents are in each stage's settings, so their dates need not count."""
        return [str(file) for file in self.plans[wildcards.study].user_files()]

    def _design(self, study: str, wave: int) -> str:
        return self.path(f"waves/{wave}/design.csv", study)

    def rows(self, study: str, wave: int) -> int:
        """Of a wave's design. If only its job can tell, Snakemake runs that, and asks again."""
        budget = self.plans[study].study.budget
        if not budget.is_open_ended:
            return [*budget.wave_sizes(), 0][wave]
        (file,) = self.checkpoints.design_wave.get(study=study, wave=wave).output
        with Path(file).open(newline="", encoding="utf-8") as lines:
            return sum(1 for _ in csv.reader(lines)) - 1

    def probed(self, study: str) -> dict[str, Any]:
        """`replicates`, `experiments` and a run's `seconds`. As for `rows`, a job must tell."""
        if not self.workflow.remote_exec:  # A cluster's job knows only its own inputs' rules.
            self.checkpoints.probe_study.get(study=study)
        return json.loads(Path(self.path("waves/probe.json", study)).read_bytes())

    def batches(self, study: str, wave: int) -> list[str]:
        count = self.requests.jobs(study, wave)
        return [self.path(f"waves/{wave}/runs_{i}_of_{count}.csv", study) for i in range(count)]

    def waves(self, study: str) -> int:
        return next(wave for wave in itertools.count() if not self.rows(study, wave))

    def earlier_runs(self, wildcards: Wildcards) -> list[str]:
        wave = int(wildcards.wave)
        return self.batches(wildcards.study, wave - 1) if wave else self.verification(wildcards)

    def verification(self, wildcards: Wildcards) -> list[str]:
        choice = self._choice(wildcards.study)
        if choice is None or choice.is_certain:
            return []
        return [self.path(f"waves/verified.{choice.label}.txt", wildcards.study)]

    def last_runs(self, wildcards: Wildcards) -> list[str]:
        study = wildcards.study
        return (
            self.batches(study, self.waves(study) - 1) if self.plans[study].study.runnable else []
        )

    def shared_with_validation(self, wildcards: Wildcards) -> list[str]:
        """The first wave, if validation uses the same runs: two jobs must not both make them."""
        study = self.plans[wildcards.study].study
        shared = study.runnable and (study.validation.waves or len(study.budget.wave_sizes()) == 1)
        return self.batches(wildcards.study, 0) if shared else self.verification(wildcards)

    def scenario_batches(self, wildcards: Wildcards) -> list[str]:
        """On one machine, the analysis shares its runs among the cores itself."""
        count = self.requests.scenario_jobs(wildcards.study)
        return [
            self.path(f"waves/scenarios_{i}_of_{count}.txt", wildcards.study) for i in range(count)
        ]

    def last_designs(self, _: Wildcards) -> list[str]:
        runnable = (name for name, plan in self.plans.items() if plan.study.runnable)
        return [self._design(study, self.waves(study) - 1) for study in runnable]

    def probe(self, wildcards: Wildcards) -> list[str]:
        """A wave of one job checks its first output itself."""
        alone = wildcards.batches == "1"
        return [] if alone else [self.path("waves/probe.json", wildcards.study)]

    def code(self, *modules: str) -> str:
        return code_digest(self.digests, modules)

    def settings(self, stage: str) -> Callable[[Wildcards], str]:
        """One string of all that the stage depends on: Snakemake reruns it when that changes."""
        return lambda wildcards: self._parameters(
            wildcards.study, stage, int(wildcards.get("wave", 0))
        )

    def _parameters(self, name: str, stage: str, wave: int = 0) -> str:
        choice = self._choice(name)
        parameters = {
            "study": self._settings(name, stage, wave),
            "code": self._code[name].of(stage),
            "origin": (self.results / name / ORIGIN).read_text(),
            "runs": choice and choice.label,
        }
        return json.dumps(parameters, sort_keys=True)

    def script(self, name: str, *arguments: Any) -> JobCommand:
        # Snakemake's `script:` cannot start a Python whose path has a space in it.
        return JobCommand([sys.executable, "-P", self.root / "scripts" / f"{name}.py", *arguments])

    def command(self, stage: str) -> Callable[[Wildcards], JobCommand]:
        def of(wildcards: Wildcards) -> JobCommand:
            name, plan = wildcards.study, self.plans[wildcards.study]
            given = {
                k: v if k in ("analysis", "label") else int(v)
                for k, v in wildcards.items()
                if k != "study"
            }
            expected = digest(self._settings(name, stage, given.get("wave", 0)))
            folder = (self.results / name).absolute()
            return self.script(stage, plan.file, folder, expected, json.dumps(given))

        return of


def _stop(*_: Any) -> None:
    """As Ctrl-C would. Snakemake's own answer to SIGTERM is to wait for its jobs."""
    kill_descendants()
    raise KeyboardInterrupt
