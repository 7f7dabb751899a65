"""The posterior in coordinates that a mixture fits more easily: a shear, then normal marginals.

Where the data fix only a combination of parameters, the posterior is a thin, curved ridge. The
shear, x_i → x_i − a quadratic in the others, straightens it into its tails and preserves volume.
Each state then brings a skewed scale or two, whose combinations no mixture could follow.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.sampling.mixture import MOST_MIXED
from stochcal.sampling.population import LogDensity, Population

_MOST_INTERACTING = 8
# A polynomial is used only if it leaves less than this share of what a plane leaves, and the
# whole shear only if it leaves less than this share of the volume.
_MOST_LEFT = 0.6
_SCORES = np.linspace(-2.25, 2.25, 10)
# Transforming a coordinate that the others largely explain would curve their thin joint ridge.
_MOST_EXPLAINED = 0.9
_FAR = 1e3


@dataclass(frozen=True)
class _Step:
    moved: int
    pairs: Integers
    """Each term is the product of two coordinates; coordinate −1 is the constant 1."""
    coefficients: Floats

    def shift(self, standard: Floats) -> Floats:
        return _terms(standard, self.pairs) @ self.coefficients


@dataclass(frozen=True)
class Shear:
    centre: Floats
    sd: Floats
    steps: list[_Step]

    def forward(self, points: Floats) -> Floats:
        points = points.copy()
        for step in self.steps:
            points[:, step.moved] -= step.shift((points - self.centre) / self.sd)
        return points

    def inverse(self, points: Floats) -> Floats:
        points = points.copy()
        for step in reversed(self.steps):
            points[:, step.moved] += step.shift((points - self.centre) / self.sd)
        return points


def _terms(standard: Floats, pairs: Integers) -> Floats:
    padded = np.column_stack([standard, np.ones(len(standard))])
    return padded[:, pairs[:, 0]] * padded[:, pairs[:, 1]]


def fit_shear(points: Floats) -> Shear:
    """Regress a coordinate on a quadratic of the others, as long as one gains by it."""
    shear, dimension = Shear(points.mean(axis=0), points.std(axis=0) + 1e-30, []), points.shape[1]
    widest = np.argsort(-shear.sd)[:_MOST_INTERACTING]
    pairs = np.array(
        [
            (i, j)
            for j in range(-1, dimension)
            for i in range(-1, j + 1)
            if i in (-1, j) or (i in widest and j in widest)
        ]
    )
    terms = _terms((points - shear.centre) / shear.sd, pairs)
    gram = terms.T @ terms / len(terms) + 1e-10 * np.eye(len(pairs))
    usable = np.ones(len(pairs), dtype=bool)

    def regress(moved: int, by: Flags) -> tuple[float, Floats]:
        own = np.flatnonzero((pairs == (-1, moved)).all(axis=1))[0]
        coefficients = np.linalg.solve(gram[np.ix_(by, by)], gram[by, own])
        return gram[own, own] - gram[own, by] @ coefficients, coefficients

    def gain(moved: int) -> tuple[float, int]:
        others = usable & (pairs != moved).all(axis=1)
        return regress(moved, others)[0] / regress(moved, others & (pairs[:, 0] == -1))[0], moved

    while len(remaining := np.unique(pairs[usable])[1:]) > 1:
        left, moved = min(map(gain, remaining))
        if left > _MOST_LEFT:
            break
        usable &= (pairs != moved).all(axis=1)
        shear.steps.append(_Step(moved, pairs[usable], regress(moved, usable)[1] * shear.sd[moved]))
    if shear.steps and _log_volume(shear.forward(points)) > _log_volume(points) + np.log(
        _MOST_LEFT
    ):
        shear.steps.clear()  # What it barely straightens, such as an L, it bends in the tails.
    return shear


def _log_volume(points: Floats) -> float:
    return np.linalg.slogdet(np.cov(points.T))[1] / 2


@dataclass(frozen=True)
class Marginals:
    """Piecewise linear maps from normal scores to the chosen coordinates."""

    chosen: Integers
    knots: Floats
    """Each chosen coordinate's value at the scores, and far beyond them on both sides."""

    @property
    def _scores(self) -> Floats:
        return np.r_[-_FAR, _SCORES, _FAR]

    def forward(self, points: Floats) -> Floats:
        points = points.copy()
        for column, knots in zip(self.chosen, self.knots, strict=True):
            points[:, column] = np.interp(points[:, column], knots, self._scores)
        return points

    def inverse(self, points: Floats) -> tuple[Floats, Floats]:
        """The points in their original coordinates, and the log of that map's Jacobian."""
        scores, own = self._scores, points[:, self.chosen]
        piece, rows = np.searchsorted(_SCORES, own), np.arange(len(self.chosen))
        slope = (np.diff(self.knots) / np.diff(scores))[rows, piece]
        points = points.copy()
        points[:, self.chosen] = self.knots[rows, piece] + slope * (own - scores[piece])
        return points, np.log(slope).sum(axis=1)


def fit_marginals(points: Floats) -> Marginals:
    """Normalise the coordinates that are clearly not normal, and fairly free of the others."""
    sd = points.std(axis=0) + 1e-300
    standard = (points - points.mean(axis=0)) / sd
    correlation = standard.T @ standard / len(points) + 1e-9 * np.eye(len(sd))
    free = 1 / np.linalg.inv(correlation).diagonal() > 1 - _MOST_EXPLAINED
    # A mixture follows a few directions better by itself, and this map would distort its modes.
    free &= len(sd) > MOST_MIXED
    knots = np.quantile(points, special.ndtr(_SCORES), axis=0).T
    slopes = np.diff(knots) / np.diff(_SCORES)
    chosen = np.flatnonzero(
        free & (slopes.min(axis=1) > 0) & (slopes.max(axis=1) > 1.8 * slopes.min(axis=1))
    )
    # Beyond the draws nothing is known, so the tails are kept generous.
    tails = (_FAR - _SCORES[-1]) * np.maximum(slopes[:, [0, -1]], np.minimum(sd, 0.6)[:, None])
    return Marginals(
        chosen,
        np.column_stack([knots[:, 0] - tails[:, 0], knots, knots[:, -1] + tails[:, 1]])[chosen],
    )


@dataclass(frozen=True)
class Reparameterisation:
    original: LogDensity
    shear: Shear
    marginals: Marginals

    @classmethod
    def of(cls, posterior: LogDensity, draws: Population) -> tuple[Reparameterisation, Population]:
        """The change of variables that suits these draws, and the draws in the new coordinates."""
        shear = fit_shear(draws.points)
        new = cls(posterior, shear, fit_marginals(shear.forward(draws.points)))
        points, *hotter = map(new.forward, (draws.points, *draws.hotter))
        density = draws.log_posterior + new.marginals.inverse(points)[1]
        return new, Population(points, density, 1, hotter=tuple(hotter))

    def forward(self, points: Floats) -> Floats:
        return self.marginals.forward(self.shear.forward(points))

    def inverse(self, points: Floats) -> tuple[Floats, Floats]:
        """The points in the posterior's own coordinates, and the log of the Jacobian."""
        points, log_jacobian = self.marginals.inverse(points)
        return self.shear.inverse(points), log_jacobian

    def posterior(self, points: Floats) -> Floats:
        points, log_jacobian = self.inverse(points)
        return self.original(points) + log_jacobian
