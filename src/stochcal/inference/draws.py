"""Posterior draws, their summary and their file."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.atomic import atomic
from stochcal.core.draws_file import read_draws
from stochcal.core.errors import StudyError
from stochcal.core.limits import MOST_MISSED, R_HAT_LIMIT
from stochcal.core.storage import FORMAT_VERSION
from stochcal.data.tables.cells import as_text
from stochcal.parameters.space import Space, unwrapped

_ATTRIBUTES = ("missed", "log_normaliser", "log_normaliser_sd", "derived")


class Scale(NamedTuple):
    support: tuple[float, float]
    logged: bool
    periodic: bool


def scales_of(space: Space) -> dict[str, Scale]:
    return {
        n: Scale(own.support, own.logged, own.is_periodic) for n, own in space.marginals.items()
    }


@dataclass(frozen=True)
class Group:
    """Of a netCDF file. Its variables all have its dimensions."""

    dimensions: dict[str, np.ndarray]
    variables: Mapping[str, Floats]
    keys: pd.DataFrame | None = None
    """Further coordinates, along the last dimension."""

    @classmethod
    def of_chains(cls, variables: Mapping[str, Floats]) -> Group:
        chains, length = next(iter(variables.values())).shape
        return cls({"chain": np.arange(chains), "draw": np.arange(length)}, variables)

    def write(self, group: Any) -> dict[str, Any]:
        """Returns the variables that it has made."""
        import h5py

        group.dimensions = {name: len(own) for name, own in self.dimensions.items()}
        for name, own in self.dimensions.items():
            group.create_variable(name, (name,), data=own)
        made: dict[str, Any] = {}
        keys: list[str] = []
        for name, column in () if self.keys is None else self.keys.items():
            is_number = column.dtype.kind == "f"
            cells = column.to_numpy() if is_number else as_text(column).to_numpy(object)
            key = re.sub(r"\W", "_", str(name)).strip("_")
            keys.append(key := key + "_" * (key in (*self.dimensions, *self.variables, *keys, "")))
            group.create_variable(
                key, tuple(self.dimensions)[-1:], float if is_number else h5py.string_dtype(), cells
            )
        for name, values in self.variables.items():
            # In netCDF a slash would open a group.
            made[name] = group.create_variable(
                name.replace("/", "∕"),
                tuple(self.dimensions),
                data=values,
                fletcher32=True,
                chunks=values.shape,
            )
            made[name].attrs.update(
                {"long_name": name} | ({"coordinates": " ".join(keys)} if keys else {})
            )
        return made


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
    derived: float = 0
    """How many of the last columns are from the study's `derived`. They need not converge."""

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

    def followed_by(self, columns: Mapping[str, Floats], derived: bool = False) -> Draws:
        """Each is chains × draws."""
        values = np.stack([*np.moveaxis(self.values, -1, 0), *columns.values()], -1)
        return replace(
            self, names=[*self.names, *columns], values=values, derived=derived * len(columns)
        )

    def thinned(self, count: int, straightened: bool = False) -> pd.DataFrame:
        """So many evenly spaced rows of `table`."""
        table = replace(self, values=self.straightened).table() if straightened else self.table()
        return table.iloc[np.linspace(0, len(table) - 1, count).astype(int)].reset_index(drop=True)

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

    def save(self, path: Path, others: Mapping[str, Group] | None = None) -> None:
        """Write the draws as netCDF, in ArviZ's layout."""
        import h5netcdf

        with atomic(path) as temporary, h5netcdf.File(temporary, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            group = file.create_group("posterior")
            group.attrs.update({name: getattr(self, name) for name in _ATTRIBUTES})
            columns = dict(zip(self.names, np.moveaxis(self.values, -1, 0), strict=True))
            for name, variable in Group.of_chains(columns).write(group).items():
                if scale := self.scales.get(name):
                    variable.attrs.update(
                        {k: np.array(v, float) for k, v in scale._asdict().items()}
                    )
            for name, other in (others or {}).items():
                other.write(file.create_group(name))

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
    summary = draws.summary[: len(draws.names) - int(draws.derived)]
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
