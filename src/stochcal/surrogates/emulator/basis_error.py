"""The error that the simulator's noise leaves in a basis, for `observed: mean`.

The basis is a regression of replicate means on their scores. So the emulator's mean holds the noise
of a typical setting's mean, times the root of θ's leverage. That is slight beside the noise of a
realization, but not once that noise has left the likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_banded

from stochcal.core.arrays import Floats
from stochcal.surrogates.algebra import Outputs, ratio
from stochcal.surrogates.emulator.basis import Basis
from stochcal.surrogates.emulator.noise import Noise

_TYPICAL_SETTINGS = 50


@dataclass(frozen=True)
class BasisError:
    factors: Floats
    """Outputs × factors, less their part along the basis, which the weights' variance holds."""
    rest: Floats
    """Per output: the sd of the rest."""
    lag_one: Floats
    """Per state: the rest's correlation along a series."""
    along: Floats
    """The variance that the rest gives each weight."""

    @classmethod
    def of(
        cls, basis: Basis, noise: Noise, outputs: Outputs, inputs: Floats, replicates: float
    ) -> BasisError:
        """`inputs` are those of the basis's settings, with so many `replicates` each."""
        some, correlation = inputs[:: -(-len(inputs) // _TYPICAL_SETTINGS)], noise.correlation
        sd, factor_sizes, rest_sizes, lag_one = (
            np.median(each, axis=1) for each in (noise.sd(some, slice(None)), *correlation.at(some))
        )
        sd /= np.sqrt(replicates)
        factors = correlation.factors * factor_sizes * sd[:, None]
        rest = correlation.rest * rest_sizes[noise.state] * sd
        dual = basis.vectors * basis.weight[:, None] ** 2
        along = _variance_of_sums(dual * rest[:, None], lag_one[noise.state] * outputs.follows)
        return cls(factors - basis.vectors @ (dual.T @ factors), rest, lag_one, along)


def _variance_of_sums(columns: Floats, links: Floats) -> Floats:
    """uᵀ R u for each column u, where R is an AR(1)'s, with each row's link to the one before."""
    bands = np.array([np.ones(len(links)), np.append(-links[1:], 0)])
    return (columns * (2 * solve_banded((1, 0), bands, columns) - columns)).sum(axis=0)


def leverage(basis: Basis, scores: Floats) -> Floats:
    """Of each row of scores, among the basis's settings."""
    return ratio(scores**2, (basis.scores**2).sum(axis=0)).sum(axis=1) + 1 / len(basis.scores)
