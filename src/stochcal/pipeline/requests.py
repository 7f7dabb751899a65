"""The threads, memory and minutes that each job asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from stochcal.pipeline.plan import Plan
from stochcal.pipeline.table import STAGES
from stochcal.study.simulators import Resources, UserSimulator

Wildcards = Any
_FITTING_MB = 4000
_RUN_MB = 2000
_UNKNOWN_MINUTES = 240
_SHARED_THREADS = 4
_RUNNING = ("validate", "scenarios")
_MOST_SCENARIO_JOBS = 100
# Short runs share a job, for this much measured work, or this much of their stated `runtime`.
_JOB_SECONDS, _JOB_MINUTES = 300, 60


@dataclass(frozen=True)
class Requests:
    plans: Mapping[str, Plan]
    workflow: Any
    rows: Callable[[str, int], int]
    """In the design of a study's wave."""
    probed: Callable[[str], dict[str, Any]]

    @property
    def cluster(self) -> bool:
        """A cluster's job reads the Snakefile again, and must cut the waves into the same jobs."""
        workflow = self.workflow
        return bool(workflow.remote_exec or (workflow.non_local_exec and not workflow.dryrun))

    def threads(self, name: str) -> Callable[[Wildcards], int]:
        """All cores if they would lie idle."""

        def of(wildcards: Wildcards) -> int:
            plan, kind = self.plans[wildcards.study], STAGES[name].threads
            if kind != "one" and not self.cluster and (kind == "analysis" or len(self.plans) == 1):
                return self.workflow.cores
            shares = kind == "analysis" or (
                kind == "sampling" and plan.study.traits.calls_simulator
            )
            return max(_SHARED_THREADS, plan.resources.threads) if shares else 1

        return of

    def memory(self, name: str) -> Callable[[Wildcards, int, int], int]:
        """More at each retry, in case that is what the job lacked."""

        def of(wildcards: Wildcards, threads: int, attempt: int) -> int:
            run = self.plans[wildcards.study].resources
            at_once = run.at_once(threads) if name in _RUNNING else 0
            return _FITTING_MB * attempt + at_once * (run.mem_mb or 0)

        return of

    def other(self, name: str = "") -> dict[str, Callable[[Wildcards], int | str | None]]:
        """MPI tasks, GPUs and the rest: for a job of runs, or the named stage if it makes any."""

        def of(key: str, wildcards: Wildcards) -> int | str | None:
            plan = self.plans[wildcards.study]
            samples = name and STAGES[name].threads == "sampling"
            runs = name in ("", *_RUNNING) or (samples and plan.study.traits.calls_simulator)
            return _other(plan.resources).get(key) if runs else None

        keys = sorted({key for plan in self.plans.values() for key in _other(plan.resources)})
        return {key: partial(of, key) for key in keys}

    def batch(self, study: str) -> int | None:
        """Runs in a job. On one machine, a single job shares a wave among all the cores."""
        simulator = self.plans[study].study.simulator
        if not isinstance(simulator, UserSimulator):
            return None
        if simulator.batch or not self.cluster:
            return simulator.batch
        measured = _JOB_SECONDS / (self.probed(study)["seconds"] or _JOB_SECONDS)
        runtime = simulator.resources.runtime
        return max(1, int(min(measured, _JOB_MINUTES / runtime) if runtime else measured))

    def jobs(self, study: str, wave: int) -> int:
        return -(-self._runs(study, wave) // batch) if (batch := self.batch(study)) else 1

    def _runs(self, study: str, wave: int) -> int:
        budget, rows = self.plans[study].study.budget, self.rows(study, wave)
        if budget.design.replicates or not self.cluster:
            return rows * (budget.design.replicates or 1)
        replicates = self.probed(study)["replicates"]
        # Then the first wave is in pairs, and a later one's design has a row for each run.
        return rows * (min(replicates, 1 if wave else 2) if budget.counts_runs else replicates)

    def scenario_jobs(self, study: str) -> int:
        batch = self.cluster and self.batch(study)
        return min(-(-self._scenario_runs(study) // batch), _MOST_SCENARIO_JOBS) if batch else 0

    def _scenario_runs(self, name: str) -> int:
        """At most, with those that show whether a scenario changes the past."""
        study = self.plans[name].study
        each = (len(study.scenarios) + 1) * study.runs_of_a_scenario() * bool(study.scenarios)
        return each * self.probed(name)["experiments"]

    def scenario_minutes(self, wildcards: Wildcards) -> int:
        each = -(-self._scenario_runs(wildcards.study) // int(wildcards.batches))
        return each * (self.plans[wildcards.study].resources.runtime or 0) or _UNKNOWN_MINUTES

    def run_threads(self, wildcards: Wildcards) -> int:
        plan = self.plans[wildcards.study]
        shares = wildcards.get("batches") == "1" and isinstance(plan.study.simulator, UserSimulator)
        return self.workflow.cores if shares and not self.cluster else plan.resources.threads

    def run_memory(self, wildcards: Wildcards, attempt: int) -> int:
        return self.plans[wildcards.study].resources.mem_mb or _RUN_MB * attempt

    def run_minutes(self, wildcards: Wildcards, attempt: int) -> int:
        """For all of a job's runs. A retry goes on from the runs that are stored."""
        plan = self.plans[wildcards.study]
        if not (minutes := plan.resources.runtime):
            return _UNKNOWN_MINUTES
        if wildcards.get("label"):
            # Mostly one run, twice. At most, each repeat twice and a failure.
            return minutes * (2 if attempt == 1 else 2 * (2 * len(plan.study.parameters) + 9) + 1)
        if wildcards.get("batches") is None:  # Two settings, and a second seed; seldom up to 12.
            return minutes * attempt * (2 if plan.study.design.replicates else 3)
        runs = self._runs(wildcards.study, int(wildcards.wave))
        return minutes * -(-runs // int(wildcards.batches))


def _other(run: Resources) -> dict[str, int | str]:
    """By the names of Snakemake's Slurm plugin, which would take `tasks` to be for each GPU."""
    tasks: dict[str, int | str] = {"tasks": run.tasks, "mpi": "srun"} if run.tasks > 1 else {}
    return tasks | ({"gpu": run.gpus, "tasks_per_gpu": 0} if run.gpus else {}) | run.other
