"""What a study needs of Snakemake on a cluster, whichever profile a site has."""

import sys
from typing import Any

_RETRIES, _LATENCY_SECONDS = 2, 60


def harden(workflow: Any) -> None:
    settings = workflow.execution_settings
    settings.retries = max(settings.retries, _RETRIES)
    settings.latency_wait = max(settings.latency_wait, _LATENCY_SECONDS)
    if plugin := sys.modules.get("snakemake_executor_plugin_slurm"):
        _notice_lost_jobs(plugin)


def _notice_lost_jobs(plugin: Any) -> None:
    """The Slurm plugin waits for ever on a job that was pre-empted, or that has left the queue."""
    query, check = plugin.query_job_status, plugin.Executor.check_active_jobs
    awaited: list[str] = []
    squeue = ""

    def check_active_jobs(executor: Any, active_jobs: list[Any]) -> Any:
        nonlocal squeue
        squeue = plugin.query_job_status_squeue(executor.run_uuid)
        # An array's tasks are listed under their parent's name until they start.
        awaited[:] = (job.external_jobid for job in active_jobs if job.external_jobid.isdecimal())
        return check(executor, active_jobs)

    async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str] | None, Any]:
        found, seconds = await query(command, logger)
        if found is None and command != squeue:  # A cluster may have `sacct`, and no accounting.
            found, seconds = await query(command := squeue, logger)
        if found is None:
            return found, seconds
        # `sacct` may list a job late, but `squeue` does so at once. The plugin judges a job of
        # unknown state by its files.
        gone = dict.fromkeys(awaited * (command == squeue), "UNKNOWN")
        ended = {job: "CANCELLED" for job, state in found.items() if state == "PREEMPTED"}
        return gone | found | ended, seconds

    plugin.query_job_status, plugin.Executor.check_active_jobs = query_job_status, check_active_jobs
