"""Read the draws in a `posterior.nc`."""

from pathlib import Path
from typing import Any

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.storage import check_version


def read_draws(path: Path) -> tuple[dict[str, Floats], dict[str, dict[str, Any]], dict[str, Any]]:
    """By name, each variable's chains × draws and its attributes; and the group's attributes."""
    import h5netcdf

    try:
        with h5netcdf.File(path, "r") as file:
            check_version(np.asarray(file.attrs["format_version"]).item(), path)
            group = file["posterior"]
            named = {str(v.attrs["long_name"]): v for v in group.variables.values() if v.ndim == 2}
            values = {name: variable[...] for name, variable in named.items()}
            return values, {name: dict(v.attrs) for name, v in named.items()}, dict(group.attrs)
    except (OSError, LookupError) as error:
        raise StudyError(f"{path} is missing, damaged or not a posterior.nc: {error}") from error
