"""What a method says about the simulator's output χ(θ), at some points, for a batch of θ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.terms import Term


@dataclass(frozen=True)
class Moments:
    """χ = mean + loadings (sd ∘ z) + Σ factors z′ + terms, with z and z′ standard normal.

    The loadings and `emulator_error` are what more runs would resolve. The factors and `noise`
    are the simulator's own randomness.
    """

    mean: Floats
    """Points × batch."""
    loadings: Floats
    """Points × components."""
    sd: Floats
    """Components × batch."""
    factors: Floats
    """Factors × points × batch."""
    emulator_error: dict[str, list[Term]] = field(default_factory=dict)
    noise: dict[str, list[Term]] = field(default_factory=dict)
    noise_shares: tuple[Floats, Floats] | None = None
    """Without replicates, these shares of the variance in `sd` and `emulator_error` are noise."""
    possible_noise: float = 0
    """If positive, `emulator_error` and up to this much of each `sd`² may be noise, or not.

    It is infinite for single runs that are known to be random, whose noise may take any shape.
    """
    credit: Floats | float = 1.0
    """The share that counts of any gain in log likelihood from the loadings' variance."""
    unfloored: Moments | None = None
    """Those of a Gaussian X, where χ = max(X, 0). They give the likelihood."""

    @classmethod
    def exact(cls, mean: Floats) -> Moments:
        count, batch = mean.shape
        return cls(mean, np.empty((count, 0)), np.empty((0, batch)), np.empty((0, count, batch)))

    @property
    def columns(self) -> Floats:
        """The loadings times their sd, and then the factors: columns × points × batch."""
        return np.concatenate([self.loadings.T[..., None] * self.sd[:, None], self.factors])

    def terms_of(self, state: str) -> list[Term]:
        return [*self.emulator_error.get(state, ()), *self.noise.get(state, ())]

    def tossed(self, rng: np.random.Generator) -> Moments:
        """What may be noise is so in half the batch, so that a band holds either way."""
        if not 0 < self.possible_noise < np.inf:
            return self
        noisy = rng.random(self.mean.shape[1]) < 0.5
        of_sd, of_terms = self.noise_shares or (0, 0)
        possible = self.possible_noise / np.maximum(self.sd**2, self.possible_noise)
        shares = np.maximum(of_sd, noisy * possible), np.maximum(of_terms, 1.0 * noisy)
        return replace(self, noise_shares=shares)

    def split(self) -> tuple[Moments, Moments]:
        """Two independent parts with this mean: what more runs would resolve, and the noise."""
        emulator_error = replace(
            self, factors=self.factors[:0], noise={}, noise_shares=None, unfloored=None
        )
        if self.noise_shares is None:
            return emulator_error, replace(
                self, loadings=self.loadings[:, :0], sd=self.sd[:0], emulator_error={}
            )
        of_sd, of_terms = self.noise_shares
        return emulator_error._share(1 - of_sd, 1 - of_terms), self._share(of_sd, of_terms)

    def _share(self, of_sd: Floats, of_terms: Floats) -> Moments:
        emulator_error = {
            s: [t.scaled(np.sqrt(of_terms)) for t in own] for s, own in self.emulator_error.items()
        }
        return replace(
            self, sd=self.sd * np.sqrt(of_sd), emulator_error=emulator_error, noise_shares=None
        )

    def emulator_variance(self, layout: Layout) -> Floats:
        return self.split()[0].variance(layout)

    def noise_variance(self, layout: Layout) -> Floats:
        return self.split()[1].variance(layout)

    def variance(self, layout: Layout) -> Floats:
        total = self.loadings**2 @ self.sd**2 + (self.factors**2).sum(axis=0)
        for state, own in (*self.emulator_error.items(), *self.noise.items()):
            total[layout.states[state].rows] += sum(term.variance for term in own)
        return total


@dataclass(frozen=True)
class MixtureComponent:
    """One Gaussian of the mixture that describes χ(θ), for the `rows` of the batch that have it."""

    rows: Integers
    moments: Moments
    log_weight: Floats | float = 0.0


Components = Callable[[Floats], Iterator[MixtureComponent]]
