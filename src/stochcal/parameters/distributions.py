"""Priors as maps from a standard normal variable, the space in which all sampling is done."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from stochcal.core.arrays import Flags, Floats
from stochcal.study import priors as spec

Map = Callable[..., Floats]


@dataclass(frozen=True)
class _Family:
    """Both tails of a standard distribution, given its shapes. scipy.stats is ten times slower."""

    cdf: Map
    quantile: Map
    survival: Map
    upper_quantile: Map

    @classmethod
    def symmetric(cls, cdf: Map, quantile: Map) -> _Family:
        return cls(cdf, quantile, lambda *a: cdf(*a[:-1], -a[-1]), lambda *a: -quantile(*a))


_UNIFORM = _Family(lambda x: x, lambda p: p, lambda x: 1 - x, lambda p: 1 - p)
_NORMAL = _Family.symmetric(special.ndtr, special.ndtri)
_CAUCHY = _Family.symmetric(lambda x: np.arctan2(1, -x) / np.pi, lambda p: -1 / np.tan(np.pi * p))
_STUDENT = _Family.symmetric(special.stdtr, special.stdtrit)
_GAMMA = _Family(special.gammainc, special.gammaincinv, special.gammaincc, special.gammainccinv)
_BETA = _Family(special.betainc, special.betaincinv, special.betaincc, special.betainccinv)


def _standard_form(prior: spec.Prior) -> tuple[_Family, tuple[Any, ...], Any, Any]:
    """The family, shapes, location and scale of the variable, or of its logarithm."""
    match prior:
        case spec.Uniform() | spec.Integer():
            return _UNIFORM, (), prior.low, prior.high - prior.low
        case spec.LogUniform():
            return _UNIFORM, (), np.log(prior.low), np.log(prior.high / prior.low)
        case spec.Normal():
            return _NORMAL, (), prior.mean, prior.sd
        case spec.LogNormal():
            return _NORMAL, (), prior.mu, prior.sigma
        case spec.Cauchy():
            return _CAUCHY, (), prior.location, prior.scale
        case spec.StudentT():
            return _STUDENT, (prior.df,), prior.location, prior.scale
        case spec.Beta():
            return _BETA, (prior.a, prior.b), 0, prior.scale
        case spec.Gamma():
            return _GAMMA, (prior.shape,), 0, 1 / prior.rate
        case spec.Chi2():
            return _GAMMA, (prior.df / 2,), 0, 2
        case spec.Exponential():
            return _GAMMA, (1,), 0, 1 / prior.rate


class Marginal:
    """One column of θ, as an increasing function of a standard normal variable."""

    support: tuple[float, float]
    logged = is_whole = is_periodic = False
    is_ranged = False
    """Whether a design spreads evenly between its bounds, and not by its quantiles."""
    mass: Any = 1
    """What its bounds leave of it."""

    def from_normal(self, z: Floats) -> Floats:
        raise NotImplementedError

    def to_normal(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        """The inverse. Where many z give x, one is drawn with `rng`; or else it is their middle."""
        raise NotImplementedError

    def cdf(self, x: Floats) -> Floats:
        return special.ndtr(self.to_normal(x))

    def quantile(self, levels: Floats) -> Floats:
        return self.from_normal(special.ndtri(levels))


class Distribution(Marginal):
    """A prior F, truncated to its bounds: x = F⁻¹(Φ(z)), accurate in both tails.

    `numbers` take the place of the prior's own, and broadcast against x.
    """

    def __init__(self, prior: spec.Prior, numbers: Mapping[str, Floats] | None = None) -> None:
        self.support, self.logged = prior.support, prior.on_log_scale
        if numbers:
            prior = prior.model_copy(update=numbers)
        self.is_periodic = getattr(prior, "periodic", False)
        is_bounded = prior.low is not None and prior.high is not None
        self.is_ranged = is_bounded and self.logged <= (self.support[0] > 0)
        self._family, self._shapes, self._location, self._scale = _standard_form(prior)
        self._of_logs = isinstance(prior, spec.LogUniform | spec.LogNormal)
        self._shift: float = getattr(prior, "shift", 0)
        (self._below, over_low), (under_high, self._above) = map(self._tails, self.support)
        self.mass = np.where(self._below < 0.5, under_high - self._below, over_low - self._above)

    def _tails(self, x: Floats | float) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore"):
            shifted = np.log(x - self._shift) if self._of_logs else x - self._shift
        standard = (shifted - self._location) / self._scale
        family, shapes = self._family, self._shapes
        return family.cdf(*shapes, standard), family.survival(*shapes, standard)

    def from_normal(self, z: Floats) -> Floats:
        def at(chosen: Flags) -> list[Floats]:
            return [np.broadcast_to(each, chosen.shape)[chosen] for each in self._shapes]

        # Past 30 the tail probability underflows, and the prior has long vanished.
        z = np.clip(z, -30, 30)
        below = self._below + self.mass * special.ndtr(z)
        if self._family is _UNIFORM:
            standard = below
        else:
            # Only the far tail needs the upper quantile, which for a χ² is twenty times as slow.
            upper, above = below > 0.9, self._above + self.mass * special.ndtr(-z)
            standard = np.empty_like(below)
            with np.errstate(divide="ignore"):
                standard[~upper] = self._family.quantile(*at(~upper), below[~upper])
                standard[upper] = self._family.upper_quantile(*at(upper), above[upper])
        value = self._location + self._scale * standard
        value = np.exp(np.minimum(value, 700)) if self._of_logs else value
        return np.clip(self._shift + value, *self.support)

    def _shares(self, x: Floats) -> tuple[Floats, Floats]:
        below, above = self._tails(np.clip(x, *self.support))
        above = (above - self._above) / self.mass
        return np.where(self._below < 0.5, (below - self._below) / self.mass, 1 - above), above

    def cdf(self, x: Floats) -> Floats:
        return self._shares(x)[0]

    def to_normal(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        """A value at or beyond a bound goes to ±7."""
        below, above = self._shares(x)
        tail = np.where(below < 0.5, below, above)
        return np.where(below < 0.5, 1, -1) * special.ndtri(np.where(tail > 0, tail, 1e-12))


class Whole(Marginal):
    """Equally likely whole numbers."""

    is_whole = True

    def __init__(self, low: int, high: int, logged: bool = False) -> None:
        self.support, self.logged = (low, high), logged
        self._unrounded = Distribution(spec.Uniform(low=low - 0.5, high=high + 0.5))

    def from_normal(self, z: Floats) -> Floats:
        return np.clip(self._unrounded.from_normal(z).round(), *self.support) + 0.0

    def to_normal(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        return self._unrounded.to_normal(x + rng.uniform(-0.5, 0.5, x.shape) if rng else x)

    def cdf(self, x: Floats) -> Floats:
        return self._unrounded.cdf(x)


class Empirical(Marginal):
    """The quantiles of some draws, with normal tails on the scale that removes their bounds."""

    _SCORES = np.r_[-40, np.linspace(-2.5, 2.5, 21), 40]

    def __init__(self, draws: Floats, support: tuple[float, float], logged: bool) -> None:
        self.support, self.logged = support, logged
        inner = np.quantile(self._unbounded(draws), special.ndtr(self._SCORES[1:-1]))
        inner += 1e-9 * (np.ptp(inner) or 1) * self._SCORES[1:-1]
        # The slope over the last sd and a half is steadier than that of the last piece.
        lower, upper = (inner[[6, -1]] - inner[[0, -7]]) / 1.5 * 37.5
        self._knots = np.r_[inner[0] - lower, inner, inner[-1] + upper]

    def _unbounded(self, x: Floats) -> Floats:
        low, high = self.support
        if np.isinf(self.support).all():
            return x
        gaps = (np.log(np.clip(gap, 1e-300, None)) for gap in (x - low, high - x))
        above, below = (np.where(np.isinf(gap), 0, gap) for gap in gaps)
        return above - below

    def from_normal(self, z: Floats) -> Floats:
        (low, high), value = self.support, np.interp(z, self._SCORES, self._knots)
        if np.isinf(low):
            return value if np.isinf(high) else high - np.exp(np.minimum(-value, 700))
        if np.isinf(high):
            return low + np.exp(np.minimum(value, 700))
        return low + (high - low) * special.expit(value)

    def to_normal(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        return np.interp(self._unbounded(x), self._knots, self._SCORES)


def marginal_of(prior: spec.Prior) -> Marginal:
    if isinstance(prior, spec.Integer):
        return Whole(prior.low, prior.high, prior.on_log_scale)
    return Distribution(prior)
