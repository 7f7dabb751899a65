"""Posterior draws, their summary and their file."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.atomic import atomic
from stochcal.core.errors import StudyError
from stochcal.core.limits import MOST_MISSED, R_HAT_LIMIT
from stochcal.core.storage import FORMAT_VERSION, check_version

_ATTRIBUTES = ("missed", "log_normaliser", "log_normaliser_sd")


@dataclass(frozen=True)
class Draws:
    names: list[str]
    values: Floats
    """Chain × draw × parameter, in the user's units."""
    missed: float = 0
    """The largest share of one team of chains' draws that lie where the other never went."""
    log_normaliser: float = math.nan
    """Of the density that was sampled."""
    log_normaliser_sd: float = math.nan

    def table(self) -> pd.DataFrame:
        """A row per draw, chain after chain."""
        return pd.DataFrame(self.values.reshape(-1, len(self.names)), columns=self.names)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per parameter; `lower` and `upper` bound the central 95%."""
        from stochcal.sampling.diagnostics import diagnose

        flat, diagnostics = self.table().to_numpy(), diagnose(self.values)
        lower, median, upper = np.quantile(flat, [0.025, 0.5, 0.975], axis=0)
        moments = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1)}
        interval = {"lower": lower, "median": median, "upper": upper}
        return pd.DataFrame({"parameter": self.names, **moments, **interval, **vars(diagnostics)})

    def save(self, path: Path) -> None:
        """Write the draws as netCDF, in ArviZ's layout."""
        import h5netcdf

        with atomic(path) as temporary, h5netcdf.File(temporary, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            group = file.create_group("posterior")
            group.attrs.update({name: getattr(self, name) for name in _ATTRIBUTES})
            group.dimensions = dict(zip(("chain", "draw"), self.values.shape, strict=False))
            for dimension, size in zip(("chain", "draw"), self.values.shape, strict=False):
                group.create_variable(dimension, (dimension,), data=np.arange(size))
            for index, name in enumerate(self.names):
                # In netCDF a slash would open a group.
                variable = group.create_variable(
                    name.replace("/", "∕"),
                    ("chain", "draw"),
                    data=self.values[..., index],
                    fletcher32=True,
                    chunks=self.values.shape[:2],
                )
                variable.attrs["long_name"] = name

    @classmethod
    def load(cls, path: Path) -> Draws:
        import h5netcdf

        with h5netcdf.File(path, "r") as file:
            check_version(np.asarray(file.attrs["format_version"]).item(), path)
            variables = [v for v in file["posterior"].variables.values() if v.ndim == 2]
            names = [str(variable.attrs["long_name"]) for variable in variables]
            known = {k: float(v) for k, v in file["posterior"].attrs.items() if k in _ATTRIBUTES}
            return cls(names, np.stack([variable[...] for variable in variables], -1), **known)


def require_convergence(draws: Draws, ess: int) -> None:
    """Raise a `StudyError` that names the parameter furthest from convergence, if any is."""
    if draws.missed > MOST_MISSED:
        raise StudyError(
            f"the sampler did not converge: {draws.missed:.0%} of one team of chains' draws lie in "
            "a mode or a tail that the other team missed, so both may have missed more"
        )
    summary = draws.summary
    lowest = summary[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
    failing = summary[~((summary["r_hat"] < R_HAT_LIMIT) & (lowest >= ess))]
    if len(failing):
        worst = failing.sort_values("ess_bulk").iloc[0]
        raise StudyError(
            f"the sampler did not converge, and would not within `sampler.max_draws`: "
            f"{worst['parameter']!r} has R-hat {worst['r_hat']:.3f} (under {R_HAT_LIMIT} is "
            f"needed) and an effective sample size of {lowest[worst.name]:.0f} "
            f"({ess} is needed)"
        )
