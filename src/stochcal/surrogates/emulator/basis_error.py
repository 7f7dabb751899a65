"""The error that the simulator's noise leaves in a basis, for `observed: mean`.

The basis is a regression of replicate means on their scores. So the emulator's mean holds the noise
of a typical setting's mean, times the root of θ's leverage. That is slight beside the noise of a
realization, but not once that noise has left the likelihood.
"""

from dataclasses import dataclass

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.surrogates.algebra import ratio
from stochcal.surrogates.emulator.basis import Basis
from stochcal.surrogates.emulator.noise import Noise

_TYPICAL_SETTINGS = 50


@dataclass(frozen=True)
class BasisError:
    factors: Floats
    """Outputs × factors, less their part along the basis, which the weights' variance holds."""
    rest: Floats
    """Per output: the sd of the rest."""
    along: Floats
    """States × components: the variance that the rest gives each weight."""

    @classmethod
    def of(cls, basis: Basis, noise: Noise, inputs: Floats, replicates: float) -> "BasisError":
        """`inputs` are those of the basis's settings, with so many `replicates` each."""
        typical = inputs[:: -(-len(inputs) // _TYPICAL_SETTINGS)]
        sd = np.median(noise.sd(typical, slice(None)), axis=1) / np.sqrt(replicates)
        dual = basis.vectors * basis.weight[:, None] ** 2
        factors, rest = noise.correlation.factors * sd[:, None], noise.correlation.rest * sd
        along = np.zeros((len(noise.ceiling), dual.shape[1]))
        np.add.at(along, noise.state, (dual * rest[:, None]) ** 2)
        return cls(factors - basis.vectors @ (dual.T @ factors), rest, along)


def leverage(basis: Basis, scores: Floats) -> Floats:
    """Of each row of scores, among the basis's settings."""
    return ratio(scores**2, (basis.scores**2).sum(axis=0)).sum(axis=1) + 1 / len(basis.scores)
