"""What a method says about the simulator's output χ(θ), at some points, for a batch of θ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd

from stochcal.arrays import Floats, Integers
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.terms import Term
from stochcal.study.model import Study


@dataclass(frozen=True)
class Moments:
    """χ = mean + loadings (sd ∘ z) + Σ factors z′ + terms, with z and z′ standard normal.

    The loadings and `doubt` are what more runs would resolve. The factors and `noise` are the
    simulator's own randomness.
    """

    mean: Floats
    """Points × batch."""
    loadings: Floats
    """Points × components."""
    sd: Floats
    """Components × batch."""
    factors: Floats
    """Factors × points × batch."""
    doubt: dict[str, list[Term]] = field(default_factory=dict)
    noise: dict[str, list[Term]] = field(default_factory=dict)

    @classmethod
    def exact(cls, mean: Floats) -> "Moments":
        count, batch = mean.shape
        return cls(mean, np.empty((count, 0)), np.empty((0, batch)), np.empty((0, count, batch)))

    def doubt_variance(self, layout: Layout) -> Floats:
        return _add_variances(self.loadings**2 @ self.sd**2, self.doubt, layout)

    def noise_variance(self, layout: Layout) -> Floats:
        return _add_variances((self.factors**2).sum(axis=0), self.noise, layout)


def _add_variances(total: Floats, terms: dict[str, list[Term]], layout: Layout) -> Floats:
    for state, own in terms.items():
        total[layout.states[state].rows] += sum(term.variance for term in own)
    return total


@dataclass(frozen=True)
class Part:
    """χ(θ) is a mixture of Gaussians: this is one, for the members of the batch that it serves."""

    members: Integers
    moments: Moments
    log_weight: Floats | float = 0.0


Parts = Callable[[Floats], Iterator[Part]]


class Surrogate(Protocol):
    """What stands for the simulator."""

    @property
    def grid(self) -> pd.DataFrame: ...

    @property
    def settings(self) -> pd.DataFrame: ...

    def at(self, layout: Layout, study: Study) -> Parts:
        """A function of θ (batch × parameters). A θ that no part serves is impossible."""
