"""Posterior draws, their summary and their file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.atomic import atomic
from stochcal.core.draws_file import read_draws
from stochcal.core.errors import StudyError
from stochcal.core.limits import MOST_MISSED, R_HAT_LIMIT
from stochcal.core.storage import FORMAT_VERSION
from stochcal.parameters.space import Space, unwrapped

_ATTRIBUTES = ("missed", "log_normaliser", "log_normaliser_sd")


class Scale(NamedTuple):
    support: tuple[float, float]
    logged: bool
    periodic: bool


def scales_of(space: Space) -> dict[str, Scale]:
    return {
        n: Scale(own.support, own.logged, own.is_periodic) for n, own in space.marginals.items()
    }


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
    scales: dict[str, Scale] = field(default_factory=dict)

    @property
    def straightened(self) -> Floats:
        """`values`, with each periodic parameter within half a period of its circular mean."""
        return self._periodic(lambda own, support: unwrapped(own, support, own))

    def wrapped(self) -> Draws:
        values = self._periodic(lambda own, ends: ends[0] + (own - ends[0]) % (ends[1] - ends[0]))
        return replace(self, values=values)

    def _periodic(self, change: Callable[[Floats, tuple[float, float]], Floats]) -> Floats:
        periodic = {name: own for name, own in self.scales.items() if own.periodic}
        values = self.values.copy() if periodic else self.values
        for name, own in periodic.items():
            at = self.names.index(name)
            values[..., at] = change(values[..., at], own.support)
        return values

    def followed_by(self, columns: Mapping[str, Floats]) -> Draws:
        """Each is chains × draws."""
        values = np.stack([*np.moveaxis(self.values, -1, 0), *columns.values()], -1)
        return replace(self, names=[*self.names, *columns], values=values)

    def in_order(self, first: list[str]) -> Draws:
        names = list(dict.fromkeys([*first, *self.names]))
        return replace(self, names=names, values=self.values[..., [*map(self.names.index, names)]])

    def table(self) -> pd.DataFrame:
        """A row per draw, chain after chain."""
        return pd.DataFrame(self.values.reshape(-1, len(self.names)), columns=self.names)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per parameter; `lower` and `upper` bound the central 95%."""
        from stochcal.sampling.diagnostics import diagnose

        values = self.straightened
        flat, diagnostics = values.reshape(-1, len(self.names)), diagnose(values)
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
                if scale := self.scales.get(name):
                    variable.attrs.update(
                        {k: np.array(v, float) for k, v in scale._asdict().items()}
                    )

    @classmethod
    def load(cls, path: Path) -> Draws:
        values, attributes, of_group = read_draws(path)
        scales = {
            name: Scale(tuple(own["support"].tolist()), bool(own["logged"]), bool(own["periodic"]))
            for name, own in attributes.items()
            if "support" in own
        }
        known = {name: float(value) for name, value in of_group.items() if name in _ATTRIBUTES}
        return cls(list(values), np.stack([*values.values()], -1), scales=scales, **known)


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
