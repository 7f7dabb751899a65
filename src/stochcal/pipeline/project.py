"""What the Snakefile asks: which studies, which files, and each job's command and settings."""

import json
import shlex
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from stochcal.digest import digest
from stochcal.errors import StudyError
from stochcal.pipeline.digests import Digests
from stochcal.pipeline.folder import ORIGIN, RUNS, lock
from stochcal.pipeline.plan import Plan, wave_sizes
from stochcal.study.load import load_study
from stochcal.study.simulators import UserSimulator

STATE = Path(".snakemake", "stochcal")
DIGESTS = STATE / "digests.json"
Wildcards = Any


@dataclass(frozen=True)
class Command:
    """Snakemake does not compare dataclasses, so moving the environment reruns nothing."""

    words: list[Any]

    def __str__(self) -> str:
        return shlex.join(map(str, self.words))


class Project:
    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self.workflow, self.root = workflow, Path(workflow.basedir)
        self.results, self.digests = Path(str(config["results"])), Digests(DIGESTS)
        given = config["studies"]
        names = given if isinstance(given, list) else str(given).split(",")
        defaults = YAML(typ="safe", pure=True).load(self.root / "config" / "config.yaml")
        self.has_overview = names == defaults["studies"]
        self.plans: dict[str, Plan] = {}
        for name in map(str, names):
            is_path = Path(name).suffix or len(Path(name).parts) > 1
            file = Path(name).absolute() if is_path else self.root / "config" / f"{name}.yaml"
            if file.stem in self.plans:
                raise StudyError(f"two studies are named {file.stem!r}: rename one")
            if {"{", "}"} & set(f"{self.results}{file.stem}"):
                raise StudyError(f"Snakemake cannot write to {self.results / file.stem}: no braces")
            self.plans[file.stem] = Plan(file, load_study(file), self.digests)
        self._settings = cache(lambda name, *job: self.plans[name].settings(*job))
        self._code = cache(lambda name, stage: self.plans[name].code(stage))

    @classmethod
    def open(cls, config: Mapping[str, Any], workflow: Any) -> "Project":
        """Read the studies and, unless this is a cluster's job, lock them until the run ends."""
        try:
            project = cls(config, workflow)
            if workflow.is_main_process:
                project._claim()
        except (StudyError, OSError) as error:
            sys.exit(f"error: {error}")
        return project

    def cluster(self) -> bool:
        """A cluster's job reads the Snakefile again, and must cut the waves into the same jobs."""
        workflow = self.workflow
        return bool(workflow.remote_exec or (workflow.non_local_exec and not workflow.dryrun))

    def _claim(self) -> None:
        self._locks = [lock(self.results / name) for name in self.plans]
        identity = STATE / "identity"
        if not identity.exists():
            STATE.mkdir(parents=True, exist_ok=True)
            identity.write_text(uuid.uuid4().hex)
        for name, plan in self.plans.items():
            self._adopt(name, digest([identity.read_text(), str(self.results)]))
            self._settings(name, "report", 0)
            self._code(name, "report")
            for error in self._errors(plan):
                error.unlink()
        self.digests.save()

    def _adopt(self, name: str, ours: str) -> None:
        """Snakemake sees a changed setting only in a folder that its own records describe."""
        origin, runs = self.results / name / ORIGIN, self.results / name / RUNS
        lost_runs = self.plans[name].study.runnable and not runs.exists()
        if lost_runs or not (origin.exists() and origin.read_text().startswith(ours)):
            origin.write_text(f"{ours} {uuid.uuid4().hex}\n")
        if lost_runs:
            runs.mkdir()

    def _errors(self, plan: Plan) -> list[Path]:
        return sorted((self.results / plan.study.name / "logs").glob("*.error"))

    def show_errors(self) -> None:
        """The first cause for each study: its other jobs mostly repeat it."""
        for name, plan in self.plans.items():
            for error in self._errors(plan)[:1]:
                print(f"error: {name}: {error.read_text()}", file=sys.stderr)

    def path(self, name: str, study: str = "{study}") -> str:
        return str(self.results / study / name)

    def each(self, *names: str) -> list[str]:
        return [self.path(name, study) for study in self.plans for name in names]

    def overview(self) -> list[str]:
        return [str(self.results / "report.html")] if self.has_overview else []

    def analyses(self, wildcards: Wildcards) -> list[str]:
        names = self.plans[wildcards.study].study.sections
        return [self.path(f"analyses/{name}", wildcards.study) for name in names]

    def user_files(self, wildcards: Wildcards) -> list[str]:
        """Their contents are in each stage's settings, so their dates need not count."""
        return [str(file) for file in self.plans[wildcards.study].user_files()]

    def batches(self, study: str, wave: int) -> list[str]:
        count = self.plans[study].batches(wave, self.cluster()) if wave >= 0 else 0
        return [self.path(f"waves/{wave}/runs_{i}_of_{count}.csv", study) for i in range(count)]

    def last_wave(self, study: str) -> int:
        return len(wave_sizes(self.plans[study].study)) - 1

    def earlier_runs(self, wildcards: Wildcards) -> list[str]:
        return self.batches(wildcards.study, int(wildcards.wave) - 1)

    def last_runs(self, wildcards: Wildcards) -> list[str]:
        return self.batches(wildcards.study, self.last_wave(wildcards.study))

    def last_designs(self) -> list[str]:
        waves = {study: self.last_wave(study) for study in self.plans}
        return [self.path(f"waves/{w}/design.csv", study) for study, w in waves.items() if w >= 0]

    def probe(self, wildcards: Wildcards) -> list[str]:
        """A wave of one job checks its first output itself."""
        alone = wildcards.batches == "1"
        return [] if alone else [self.path("waves/probe.txt", wildcards.study)]

    def threads(self, wildcards: Wildcards) -> int:
        plan = self.plans[wildcards.study]
        shares = wildcards.get("batches") == "1" and isinstance(plan.study.simulator, UserSimulator)
        return self.workflow.cores if shares and not self.cluster() else plan.resources.threads

    def memory(self, wildcards: Wildcards) -> int:
        return self.plans[wildcards.study].resources.mem_mb or 2000

    def runtime(self, wildcards: Wildcards) -> int:
        """Minutes for all of a job's runs. An unknown number of replicates may be five."""
        plan = self.plans[wildcards.study]
        if not plan.resources.runtime:
            return 240
        if wildcards.get("batches") is None:
            return 12 * plan.resources.runtime
        runs = -(-plan.runs(int(wildcards.wave)) // int(wildcards.batches))
        return plan.resources.runtime * runs * (1 if plan.study.design.replicates else 5)

    def settings(self, stage: str) -> Callable[[Wildcards], str]:
        """One string of all that the stage depends on: Snakemake reruns it when that changes."""

        def of(wildcards: Wildcards) -> str:
            study = self._settings(wildcards.study, stage, int(wildcards.get("wave", 0)))
            code = self._code(wildcards.study, stage)
            origin = (self.results / wildcards.study / ORIGIN).read_text()
            return json.dumps({"study": study, "code": code, "origin": origin}, sort_keys=True)

        return of

    def script(self, name: str, *arguments: Any) -> Command:
        # Snakemake's `script:` cannot start a Python whose path has a space in it.
        return Command([sys.executable, "-P", self.root / "scripts" / f"{name}.py", *arguments])

    def command(self, stage: str) -> Callable[[Wildcards], Command]:
        def of(wildcards: Wildcards) -> Command:
            name, plan = wildcards.study, self.plans[wildcards.study]
            numbers = {key: int(value) for key, value in wildcards.items() if key != "study"}
            expected = digest(self._settings(name, stage, numbers.get("wave", 0)))
            folder = (self.results / name).absolute()
            return self.script(stage, plan.file, folder, expected, json.dumps(numbers))

        return of
