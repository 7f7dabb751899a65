"""Read finished studies, to compare them as rival models."""

from pathlib import Path

import numpy as np

from stochcal.analyses.rivals import Rival
from stochcal.core.errors import StudyError
from stochcal.data.grid import locate
from stochcal.data.tables.names import CENSORED, TRIALS
from stochcal.pipeline.results import Results


def rival_of(results: Results, name: str) -> Rival:
    import h5netcdf

    if not all((results.folder / file).exists() for file in ("converged.txt", "accuracy.nc")):
        raise StudyError(f"{name} has not converged, or has not been run to its end")
    with h5netcdf.File(Path(results.folder, "posterior.nc"), "r") as file:
        if "log_likelihood" not in file:
            raise StudyError(
                f"{name} is from an earlier stochcal: run it again, which makes no new run"
            )
        left_out = np.concatenate(file["log_likelihood"]["y"][...])
    surrogate = results.surrogate
    points = locate(surrogate.grid, results.problem.observations, anywhere=True).points
    return Rival(
        points.filter([*surrogate.grid.columns, "value", CENSORED, TRIALS]),
        left_out,
        results.accuracy,
    )
