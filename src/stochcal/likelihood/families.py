"""Error families: the law of an observation y, given the true value f on the link's scale.

A `side` of 0 is y itself, −1 all up to y, and +1 all from y on. So censoring is one argument.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from stochcal.core.arrays import Flags, Floats

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())
_PRECISIONS = np.linspace(0, 1, 24)
# In nats: how far the nodes follow a gamma density down.
_DEPTH = 10
_NEWTON_STEPS = 3
POISSON_DISPERSION = 1e10


class Tilted(NamedTuple):
    """log Z for Z = ∫ p(y | f) N(f; mean, variance) df, with its derivatives in the mean."""

    log_z: Floats
    slope: Floats
    curvature: Floats
    """Minus the second derivative."""


def quantile_residuals(below: Floats, inside: Floats, above: Floats) -> Floats:
    """Dunn & Smyth's (1996), from the log probabilities of an interval and of either side."""
    share = np.random.default_rng(0).random(inside.shape[-1])
    below = np.logaddexp(below, inside + np.log(share))
    above = np.logaddexp(above, inside + np.log1p(-share))
    return np.sign(above - below) * special.ndtri_exp(np.minimum(below, above))


@dataclass(frozen=True)
class Family:
    """Its arrays, and all arguments, are points × batch."""

    def at(self, rows: int | Flags) -> Self:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return replace(self, **{name: own[rows] for name, own in given if own is not None})

    def tilt(self, y: Floats, side: float, mean: Floats, variance: Floats) -> Tilted:
        raise NotImplementedError

    def draw(self, f: Floats, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def beyond(self, y: Floats, side: int, mean: Floats, variance: Floats) -> Floats:
        """The log probability of a value strictly on that side of y."""
        return self.tilt(y, side, mean, variance).log_z

    def tilt_each(self, y: Floats, sides: Floats, mean: Floats, variance: Floats) -> Tilted:
        """With a side for each point."""
        found = np.empty((3, *mean.shape))
        for side in np.unique(sides):
            own = sides == side
            found[:, own] = self.at(own).tilt(y[own], side, mean[own], variance[own])
        return Tilted(*found)

    def normal_scores(self, y: Floats, sides: Floats, mean: Floats, variance: Floats) -> Floats:
        """Randomised quantile residuals, where f is normal with this mean and variance."""
        below, above = (
            np.where((sides == side)[:, None], -np.inf, self.beyond(y, side, mean, variance))
            for side in (-1, 1)
        )
        has_mass = ((sides != 0) | isinstance(self, Counts))[:, None]
        inside = np.where(has_mass, self.tilt_each(y, sides, mean, variance).log_z, -np.inf)
        return quantile_residuals(below.T, inside.T, above.T).T.clip(-1e3, 1e3)


@dataclass(frozen=True)
class Continuous(Family):
    """Normal, or with `df` Student's t, of scale √(sd² + (relative × f)²)."""

    sd: Floats
    relative: Floats | None = None
    df: Floats | None = None

    def scale(self, f: Floats) -> Floats:
        return self.sd if self.relative is None else np.hypot(self.sd, self.relative * f)

    def standard(self, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(self.sd.shape) if self.df is None else rng.standard_t(self.df)

    def draw(self, f: Floats, rng: np.random.Generator) -> Floats:
        return f + self.scale(f) * self.standard(rng)

    def tilt(self, y: Floats, side: float, mean: Floats, variance: Floats) -> Tilted:
        if self.relative is None:
            return self._at_scale(y - mean, side, variance, self.sd)
        # First with the scale that f is likely to have, and then reweighted to its own.
        at_datum = self.scale(y) ** 2
        variance, scale = np.maximum(variance, 1e-10 * at_datum), np.sqrt(at_datum)
        for _ in range(_NEWTON_STEPS + 1):
            scale = self.scale(mean + variance / (variance + scale**2) * (y - mean))
        rough = self._at_scale(y - mean, side, variance, scale)
        sd = np.sqrt(variance * np.maximum(1 - variance * rough.curvature, 1e-16))
        offsets = variance * rough.slope + np.multiply.outer(_NODES, sd)
        errors, own = y - mean - offsets, self.scale(mean + offsets)
        ratios = self._log_shape(errors, side, own) - self._log_shape(errors, side, scale)
        if side:  # Across a sharp limit the nodes mislead, and only the scale there matters.
            ratios = np.where(variance < at_datum, ratios, 0)
        return _from_nodes(offsets, (ratios.T + _LOG_WEIGHTS).T + rough.log_z, variance)

    def _log_shape(self, error: Floats, side: float, scale: Floats) -> Floats:
        squares, df = (error / scale) ** 2, self.df
        if side:
            inside = -side * error / scale
            return special.log_ndtr(inside) if df is None else np.log(special.stdtr(df, inside))
        return -np.log(scale) - (squares if df is None else (df + 1) * np.log1p(squares / df)) / 2

    def _at_scale(self, residual: Floats, side: float, variance: Floats, scale: Floats) -> Tilted:
        """Student's t is a gamma mixture of normals, summed over the log of their precision."""
        if self.df is None:
            return _normal(residual, side, variance + scale**2)
        shape = self.df / 2
        reach = _DEPTH / shape + np.sqrt(2 * _DEPTH / shape)
        low = -np.log1p((residual / scale) ** 2 / self.df) - reach
        span = np.log1p(reach) - low
        logs = low + np.multiply.outer(_PRECISIONS, span)
        precisions = np.exp(logs)
        each = _normal(residual, side, variance + scale**2 / precisions)
        log_z, shares = _normalised(each.log_z + shape * (logs - precisions))
        log_z += np.log(span * _PRECISIONS[1]) + shape * np.log(shape) - special.gammaln(shape)
        slope = (shares * each.slope).sum(axis=0)
        return Tilted(log_z, slope, (shares * (each.curvature - (each.slope - slope) ** 2)).sum(0))


def _normal(residual: Floats, side: float, variance: Floats) -> Tilted:
    if not side:
        slope = residual / variance
        return Tilted(
            -(residual * slope + np.log(variance)) / 2 - _LOG_ROOT_2PI, slope, 1 / variance
        )
    sd = np.sqrt(variance)
    inside = -side * residual / sd
    mills = np.sqrt(2 / np.pi) / special.erfcx(-inside / np.sqrt(2))
    curvature = np.clip(mills * (mills + inside), 0, 1) / variance
    return Tilted(special.log_ndtr(inside), side * mills / sd, curvature)


@dataclass(frozen=True)
class Counts(Family):
    """Binomial in `trials`, with f the log odds; or negative binomial, with f the log mean.

    Both have p(y) ∝ pʸ (1 − p)ⁿ, where logit p is f less a constant, and tails that are beta's.
    """

    trials: Floats | None = None
    dispersion: Floats | None = None

    def draw(self, f: Floats, rng: np.random.Generator) -> Floats:
        if self.trials is not None:
            return rng.binomial(self.trials.astype(int), special.expit(f)).astype(float)
        assert self.dispersion is not None
        mean = np.exp(np.minimum(f, 30)) * rng.gamma(self.dispersion, 1 / self.dispersion)
        return rng.poisson(np.minimum(mean, 1e18)).astype(float)

    def beyond(self, y: Floats, side: int, mean: Floats, variance: Floats) -> Floats:
        possible = np.clip(y + side, 0, self.trials)
        return np.where(possible == y, -np.inf, self.tilt(possible, side, mean, variance).log_z)

    def _failures(self, y: Floats) -> Floats:
        return self.dispersion if self.trials is None else self.trials - y  # type: ignore[return-value]

    def _beta(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y ≥ y) is the incomplete beta function of p, with these shapes."""
        return y, self._failures(y) + (self.trials is not None)

    def _log_mass(self, y: Floats, logit: Floats) -> Floats:
        second = self._beta(y)[1]
        constant = -special.betaln(y + 1, second) - np.log(y + second)
        return constant + y * logit + (y + self._failures(y)) * special.log_expit(-logit)

    def _log_likelihood(self, y: Floats, side: float, logit: Floats) -> Floats:
        if not side:
            return self._log_mass(y, logit)
        # The complement's own function is far slower.
        shapes = self._beta(y + (side < 0))[:: int(side)]
        # Where the tail underflows, it is little more than its first term.
        found = np.log(special.betainc(*shapes, special.expit(side * logit)))
        return np.fmax(found, self._log_mass(y, logit))

    def _derivatives(self, y: Floats, side: float, logit: Floats) -> tuple[Floats, Floats]:
        """The slope of `_log_likelihood`, and minus its own."""
        p, q = special.expit(logit), special.expit(-logit)
        if not side:
            return y * q - self._failures(y) * p, (y + self._failures(y)) * p * q
        a, b = self._beta(y + (side < 0))
        log_density = a * logit + (a + b) * special.log_expit(-logit) - special.betaln(a, b)
        slope = side * np.exp(log_density - self._log_likelihood(y, side, logit))
        return slope, np.maximum(slope * (slope - a * q + b * p), 0)

    def tilt(self, y: Floats, side: float, mean: Floats, variance: Floats) -> Tilted:
        """Gauss-Hermite quadrature about the integrand's mode."""
        logit = mean if self.dispersion is None else mean - np.log(self.dispersion)
        variance, seen, unseen = np.maximum(variance, 1e-10), y + 0.5, self._failures(y) + 0.5
        mode = (np.log(seen / unseen) - logit) * variance / (variance + 1 / seen + 1 / unseen)
        for _ in range(_NEWTON_STEPS):
            slope, curvature = self._derivatives(y, side, logit + mode)
            step = (variance * slope - mode) / (1 + variance * curvature)
            mode = np.clip(mode + step, np.minimum(mode, 0) - 2, np.maximum(mode, 0) + 2)
        narrowing = 1 / np.sqrt(1 + variance * curvature)
        offsets = mode + np.multiply.outer(_NODES, np.sqrt(variance) * narrowing)
        logs = self._log_likelihood(y, side, logit + offsets) - offsets**2 / (2 * variance)
        logs = (logs.T + _LOG_WEIGHTS + _NODES**2 / 2).T + np.log(narrowing)
        return _from_nodes(offsets, logs, variance)


def _normalised(logs: Floats) -> tuple[Floats, Floats]:
    """log Σ exp over the first axis, and each term's share."""
    top = logs.max(axis=0)
    shares = np.exp(logs - top)
    total = shares.sum(axis=0)
    return top + np.log(total), shares / total


def _from_nodes(offsets: Floats, logs: Floats, variance: Floats) -> Tilted:
    """From the terms of Z, at these offsets of f from its mean."""
    log_z, shares = _normalised(logs)
    shift = (shares * offsets).sum(axis=0)
    spread = (shares * (offsets - shift) ** 2).sum(axis=0)
    return Tilted(log_z, shift / variance, (1 - spread / variance) / variance)
