"""The modes of a posterior in which the simulator has not been run."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from stochcal.core.arrays import Floats
from stochcal.sampling.mixture import fit_mixture

# In sds: components further apart than this are separate modes.
_APART = 5
_SLIGHT = 0.02


@dataclass(frozen=True)
class Mode:
    share: float
    nearest: int
    """The draw that is nearest its middle."""


def unvisited_modes(z: Floats, settings: Floats, rng: np.random.Generator) -> list[Mode]:
    """The separate groups of these draws in which no setting lies; both in the samplers' space."""
    count = settings.shape[1]
    z, mixture = z[:, :count], fit_mixture(z[:, :count], 6, rng)
    between = mixture.squared_distances(mixture.means)
    groups = connected_components(np.minimum(between, between.T) < _APART**2, directed=False)[1]
    # Waves are drawn from a flattened posterior, whose variance is up to three times as large.
    visited = mixture.squared_distances(settings.clip(-9, 9)).min(axis=1) < 3 * (count + 3)
    modes = []
    for group in np.setdiff1d(groups, groups[visited]):
        weights = mixture.weights * (groups == group)
        nearest = mixture.squared_distances(z)[weights.argmax()].argmin()
        modes.append(Mode(float(weights.sum()), int(nearest)))
    return [mode for mode in modes if mode.share > _SLIGHT]
