"""The threads, memory and minutes that each job asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from stochcal.core.limits import STOCHASTIC_REPLICATES
from stochcal.pipeline.plan import Plan
from stochcal.pipeline.table import STAGES
from stochcal.study.simulators import UserSimulator

Wildcards = Any
_FITTING_MB = 4000
_RUN_MB = 2000
_UNKNOWN_MINUTES = 240
_SHARED_THREADS = 4
_MOST_SCENARIO_JOBS = 100


@dataclass(frozen=True)
class Requests:
    plans: Mapping[str, Plan]
    workflow: Any
    rows: Callable[[str, int], int]
    """In the design of a study's wave."""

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
            at_once = max(1, threads // run.threads) if name in ("validate", "scenarios") else 0
            return _FITTING_MB * attempt + at_once * (run.mem_mb or 0)

        return of

    def scenario_jobs(self, study: str) -> int:
        plan = self.plans[study]
        batch = self.cluster and plan.batch(True)
        return min(-(-self._scenario_runs(study) // batch), _MOST_SCENARIO_JOBS) if batch else 0

    def _scenario_runs(self, name: str) -> int:
        """At most, for one experiment, with those that show whether a scenario changes the past."""
        study = self.plans[name].study
        return (len(study.scenarios) + 1) * study.runs_of_a_scenario() * bool(study.scenarios)

    def scenario_minutes(self, wildcards: Wildcards) -> int:
        each = -(-self._scenario_runs(wildcards.study) // int(wildcards.batches))
        return each * (self.plans[wildcards.study].resources.runtime or 0) or _UNKNOWN_MINUTES

    def run_threads(self, wildcards: Wildcards) -> int:
        plan = self.plans[wildcards.study]
        shares = wildcards.get("batches") == "1" and isinstance(plan.study.simulator, UserSimulator)
        return self.workflow.cores if shares and not self.cluster else plan.resources.threads

    def run_memory(self, wildcards: Wildcards, attempt: int) -> int:
        return self.plans[wildcards.study].resources.mem_mb or _RUN_MB * attempt

    def run_minutes(self, wildcards: Wildcards) -> int:
        """For all of a job's runs. An unknown number of replicates may be five."""
        plan = self.plans[wildcards.study]
        if not plan.resources.runtime:
            return _UNKNOWN_MINUTES
        if wildcards.get("label"):  # Each repeated run, again if it differs, and one that failed.
            return (2 * (2 * len(plan.study.parameters) + 9) + 1) * plan.resources.runtime
        if wildcards.get("batches") is None:  # The probe: two seeds at up to six settings.
            return 12 * plan.resources.runtime
        budget, wave = plan.study.budget, int(wildcards.wave)
        each = budget.most_runs() // budget.most_rows()
        if budget.counts_runs:  # A later wave's design has a row for each run.
            each = 1 if wave else STOCHASTIC_REPLICATES
        runs = self.rows(wildcards.study, wave) * each
        return plan.resources.runtime * -(-runs // int(wildcards.batches))
