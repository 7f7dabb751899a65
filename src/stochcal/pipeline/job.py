"""What a script of the workflow calls. The libraries are imported only where the work is done."""

import os
import pkgutil
import sys
import time
from collections.abc import Iterator

from stochcal.pipeline import forkserver

_COARSE_CLOCK_SECONDS = 0.05
# In the order in which a study needs them.
_SHARED_BY_JOBS = (
    "stochcal.pipeline.work",
    "stochcal.inference.campaign",
    "stochcal.inference.design",
    "scipy.stats",
    "stochcal.core.compiled:load_compiler",
    "h5netcdf",
    "stochcal.surrogates.emulate",
    "stochcal.likelihood.recursions",
    "stochcal.inference.calibrate",
    "stochcal.inference.accuracy",
    "stochcal.inference.predict",
    "stochcal.figures",
    "matplotlib.backends.backend_agg",
    "stochcal.report",
)


def run_stage(name: str) -> None:
    """Run a stage of the table as the job that this process's arguments describe."""
    if (status := forkserver.hand_over(name)) is None:
        from stochcal.pipeline.work import work

        work(name)
    elif status:
        sys.exit(status)


def serve() -> None:
    start = time.time() - _COARSE_CLOCK_SECONDS
    import tempfile

    from threadpoolctl import threadpool_limits

    from stochcal.core.library import LIBRARY
    from stochcal.core.lifeline import kill_descendants
    from stochcal.pipeline.work import work

    def is_fresh() -> bool:
        """Or old code could run under the digest of an edit."""
        return all(file.stat().st_ctime < start for file in LIBRARY.rglob("*.py"))

    name = forkserver.jobs(_warm_up(), is_fresh, kill_descendants)
    # A new process would have read these two from the environment that Snakemake gives its job.
    tempfile.tempdir = None
    threadpool_limits(int(os.environ.get("OMP_NUM_THREADS", "1")))
    work(name, is_forked=True)


def _warm_up() -> Iterator[object]:
    import gc

    for name in _SHARED_BY_JOBS:
        found = pkgutil.resolve_name(name)
        yield found() if callable(found) else found
        gc.freeze()  # Or each job's collector would copy every page that it shares.
