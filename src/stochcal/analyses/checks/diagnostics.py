"""What the checks and the figures measure on a finished study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Flags, Floats
from stochcal.data.tables import DEFAULT_STATE
from stochcal.data.tables.keys import describe
from stochcal.inference.outcome import Outcome
from stochcal.inference.posterior import Posterior
from stochcal.likelihood.protocol import Residuals

_FITTED_DRAWS = 48
_DRAWS_AT_ONCE = 16


@dataclass(frozen=True)
class Diagnostics:
    outcome: Outcome

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.outcome.problem, self.outcome.surrogate)

    @cached_property
    def every(self) -> pd.DataFrame:
        """Up to 4,000 evenly spaced draws, with all that is derived from them."""
        table = self.outcome.draws.table()
        return table.iloc[evenly_spaced(len(table), 4000)]

    @cached_property
    def draws(self) -> pd.DataFrame:
        """Their θ, then the observation model's parameters."""
        return self.every[self.posterior.space.names]

    @cached_property
    def theta(self) -> Floats:
        return self.posterior.split(self.draws.to_numpy())[0]

    @cached_property
    def near(self) -> Flags:
        """The quarter of the settings, or ten, that lie closest to the posterior."""
        return self.nearest(self.outcome.ensemble.settings)

    def nearest(self, settings: pd.DataFrame) -> Flags:
        z = self.of_runs(self.theta[evenly_spaced(len(self.theta), 300)])
        width = np.maximum(z.std(axis=0), np.where(self.posterior.run_space.is_whole, 0.01, 1e-9))
        distance = cdist(self.posterior.to_normal(settings) / width, z / width).min(axis=1)
        return distance.argsort().argsort() < max(10, len(distance) // 4)

    def of_runs(self, theta: Floats) -> Floats:
        """The normal scores of the settings that these θ call for."""
        return self.posterior.run_space.to_normal(self.outcome.problem.settings_at(theta))

    @cached_property
    def z(self) -> Floats:
        """`theta` in the samplers' space."""
        return self.outcome.problem.space.to_normal(self.theta, self.outcome.problem.random("z"))

    @property
    def has_other_families(self) -> bool:
        """Whether surrogates other than the Gaussian emulator shape the posterior."""
        return bool(getattr(self.outcome.surrogate, "families", ()))

    def place(self, observation: int | np.integer) -> str:
        points = self.posterior.model.points[self.outcome.surrogate.grid.columns]
        return describe(points, observation).removeprefix(f"state {DEFAULT_STATE!r}, ")

    @cached_property
    def fit(self) -> Residuals:
        """The residuals at each observation, averaged over posterior draws."""
        posterior = self.posterior
        points = self.draws.to_numpy()[evenly_spaced(len(self.draws), _FITTED_DRAWS)]
        batches = np.array_split(points, -(-len(points) // _DRAWS_AT_ONCE))
        found = (posterior.likelihood.residuals(*posterior.split(batch)) for batch in batches)
        return Residuals(*np.sum([np.sum(each, axis=2) for each in found], axis=0) / len(points))

    def kappa(self, state: str) -> Floats:
        """The 2.5%, 50% and 97.5% points of a state's κ; 1 for a state that is not observed."""
        model = self.posterior.model.states.get(state)
        values = self.posterior.split(self.draws.to_numpy())[1]
        return np.quantile(model.nuisances.kappa.of(values) if model else 1.0, [0.025, 0.5, 0.975])


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices below `count`, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
