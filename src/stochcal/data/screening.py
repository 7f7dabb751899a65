"""Which runs a transform can take, given the outputs that the observations need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.linearisation import is_linearised, own_means
from stochcal.data.transforms import describe_outside, heights, outside_domain
from stochcal.study.model import Study


@dataclass(frozen=True)
class Screening:
    study: Study
    ensemble: Ensemble
    observations: pd.DataFrame

    @cached_property
    def needed(self) -> Flags:
        """The outputs from which the observations are interpolated."""
        located = locate(self.ensemble.grid, self.observations, self.study.observations.name)
        return abs(located.interpolation).sum(axis=0) > 0

    @cached_property
    def judged(self) -> Floats:
        """The runs' values; or their settings' means, where only those are transformed."""
        ensemble = self.ensemble
        return own_means(ensemble) if is_linearised(self.study, ensemble) else ensemble.values

    @cached_property
    def outside(self) -> Flags:
        """Runs × outputs."""
        return outside_domain(self.study, self.ensemble.grid["state"], self.judged)

    @cached_property
    def impossible(self) -> Flags:
        """The runs that could not have given the observations."""
        return np.logical_or.reduce(self.outside, axis=1, where=self.outside.any() and self.needed)

    @cached_property
    def possible(self) -> Ensemble:
        """The other runs, untransformed."""
        ensemble, kept = self.ensemble, ~self.impossible
        if kept.all():
            return ensemble
        runs = ensemble.setting_of_run[kept]
        fewer = replace(ensemble, values=ensemble.values[kept], setting_of_run=runs)
        return fewer.select(fewer.replicates > 0)

    @cached_property
    def knots(self) -> Floats:
        """For each output that a possible run takes out of the domain, its typical height; or 0."""
        states = self.ensemble.grid["state"]
        leaves = self.outside.any(axis=0, where=~self.impossible[:, None])
        if not leaves.any():
            return np.zeros(len(states))
        sizes = pd.DataFrame(np.abs(heights(self.study, states, self.possible.values)))
        # An output that is always at the very end takes its neighbour's.
        typical = sizes.where(sizes > 0).median().groupby(states.to_numpy())
        return np.where(leaves, typical.bfill().fillna(typical.ffill()).fillna(1), 0)

    def describe_first(self) -> str:
        """The first impossible run, and the output that makes it so."""
        ensemble, run = self.ensemble, self.impossible.argmax()
        output = int((self.outside[run] & self.needed).argmax())
        setting = ensemble.settings.iloc[ensemble.setting_of_run[run]]
        where = ", ".join(f"{name} = {value:.6g}" for name, value in setting.items())
        cause = describe_outside(self.study, ensemble.grid, output, self.judged[run, output])
        return f"in the run at {where}, the outputs {cause}"
