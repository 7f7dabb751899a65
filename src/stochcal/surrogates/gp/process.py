"""A Gaussian process over the parameters, shared by a group of columns of unit variance.

    k(x, x′) = 1 + trend u·u′ / p + variance / (1 + |(u − u′) / lengths|² / 2)

where u = (exp(a x) − 1) / a, with a warp rate a for each input. This input warping lets the process
be flat at one end of a range and steep at the other.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.surrogates.gp import loops

# Hyperparameters are learnt from at most this many settings; predictions use all of them.
_MOST_LEARNT_FROM = 320
# The least nugget, which keeps the covariance well within double precision.
_ROUNDING = 1e-10
_JITTERS = (0, *10.0 ** np.arange(-13, 0))
_CACHED_VALUES, _FEWEST_AT_ONCE = 40_000, 64

Covariances = Callable[[slice, Integers], Floats]
"""For a slice of the sets of points: the covariances between all their points and those given."""


class _Sides(NamedTuple):
    """As `loops.sides` gives them."""

    left: Floats
    right: Floats
    features: Floats


@stored("hyperparameters", "vector")
class Hyperparameters:
    vector: Floats
    """Log lengths, warp rates, then the logs of the variance, the trend and the relative nugget."""

    @cached_property
    def lengths(self) -> Floats:
        return np.exp(self.vector[: len(self.vector) // 2 - 1])

    @cached_property
    def warp_rates(self) -> Floats:
        warp_rates = self.vector[len(self.vector) // 2 - 1 : -3]
        return np.where(np.abs(warp_rates) < 1e-5, 1e-5, warp_rates)

    @property
    def variance(self) -> float:
        return math.exp(self.vector[-3])

    @property
    def trend(self) -> float:
        return math.exp(self.vector[-2])

    @property
    def nugget(self) -> float:
        return (math.exp(self.vector[-1]) + _ROUNDING) * (self.variance + self.trend) + _ROUNDING

    def sides(self, inputs: Floats) -> _Sides:
        inputs = np.ascontiguousarray(inputs, float)
        return _Sides(*loops.sides(inputs, self.warp_rates, self.lengths, self.trend))

    def local(self, left: Floats, right: Floats) -> Floats:
        """The kernel's rational quadratic term."""
        denominator = left @ right.T
        return np.divide(self.variance, denominator, out=denominator)

    def covariance(self, first: _Sides, second: _Sides) -> Floats:
        return _plus_product(self.local(first.left, second.right), first.features, second.features)


def _plus_product(matrix: Floats, left: Floats, right: Floats) -> Floats:
    """matrix + left rightᵀ, in place."""
    return blas.dgemm(1, right.T, left.T, 1, matrix.T, trans_a=True, overwrite_c=True).T


@stored("gaussian_process", "hyperparameters inputs targets noise")
class GaussianProcess:
    hyperparameters: Hyperparameters
    inputs: Floats
    targets: Floats
    noise: Floats
    """The known variance of each row of the targets."""

    @cached_property
    def _sides(self) -> _Sides:
        return self.hyperparameters.sides(self.inputs)

    def _factor(self) -> Floats:
        """L, where L Lᵀ is the covariance of the targets, nugget and noise included."""
        own = self.hyperparameters
        return _root(own.covariance(self._sides, self._sides), own.nugget + self.noise)

    @cached_property
    def _whitener(self) -> Floats:
        return _inverse(self._factor())

    def log_evidence(self) -> float:
        """The log marginal likelihood of the targets, up to a constant."""
        root = self._factor()
        white = lapack.dtrtrs(root, self.targets, lower=True)[0].ravel()
        return float(-white @ white / 2 - self.targets.shape[1] * np.log(root.diagonal()).sum())

    @cached_property
    def _solved(self) -> Floats:
        return self._whitener.T @ (self._whitener @ self.targets)

    def _cross(self, inputs: Floats) -> tuple[Floats, Floats]:
        """k with each setting, and the features of the inputs."""
        sides = self.hyperparameters.sides(inputs)
        return self.hyperparameters.covariance(sides, self._sides), sides.features

    @cached_property
    def _trend_solved(self) -> Floats:
        return self._sides.features.T @ self._solved

    def mean(self, inputs: Floats) -> Floats:
        own, size = self.hyperparameters, _CACHED_VALUES // len(self.inputs) + _FEWEST_AT_ONCE
        left, _, features = own.sides(inputs)
        mean = features @ self._trend_solved
        for at in range(0, len(inputs), size):
            mean[at : at + size] += (
                own.local(left[at : at + size], self._sides.right) @ self._solved
            )
        return mean

    def _explained(self, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean; the inputs' features; and L⁻¹ k, whose inner products the settings explain."""
        cross, features = self._cross(inputs)
        mean = cross @ self._solved
        white = blas.dtrmm(1, self._whitener, cross.T, lower=True, overwrite_b=True).T
        return mean, features, white

    def _variance(self, features: Floats, white: Floats) -> Floats:
        prior = self.hyperparameters.variance + np.vecdot(features, features)
        return np.maximum(prior - np.vecdot(white, white), 0)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean of each column, and the variance that they share, nugget included."""
        mean, features, white = self._explained(inputs)
        return mean, self._variance(features, white) + self.hyperparameters.nugget

    def predict_sets(self, sets: Floats) -> tuple[Floats, Floats, Covariances]:
        """The first column's mean, variance and covariances, all less the nugget.

        `sets` is sets × points × inputs. They differ only in inputs that are constant within each.
        """
        flat, own = self._explained(sets.reshape(-1, sets.shape[2])), self.hyperparameters
        mean, features, white = (each.reshape(*sets.shape[:2], -1) for each in flat)
        left, right, _ = own.sides(sets[0])

        def covariances(batch: slice, given: Integers) -> Floats:
            trend, explained = (x[batch] @ x[batch, given].mT for x in (features, white))
            return own.local(left, right[given]) + trend - explained

        return mean[..., 0], self._variance(features, white), covariances

    def smoother(self, inputs: Floats) -> Floats:
        """The weight of each row of the targets in the mean at each input."""
        return self._cross(inputs)[0] @ self._whitener.T @ self._whitener

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Each row's error when predicted from the others, and that error's variance."""
        variance = 1 / np.einsum("ij,ij->j", self._whitener, self._whitener)
        return self._solved * variance[:, None], variance

    def leave_out(self, rows: Integers) -> tuple[Floats, Floats]:
        """The same for some rows that are all left out together."""
        covariance = np.linalg.inv(self._whitener[:, rows].T @ self._whitener[:, rows])
        return covariance @ self._solved[rows], covariance.diagonal()


def _root(covariance: Floats, diagonal: Floats) -> Floats:
    """The Cholesky factor of covariance + diagonal, with more jitter until rounding allows it."""
    for jitter in _JITTERS:
        matrix = covariance.copy()
        extra = jitter and jitter * covariance.diagonal().max()
        matrix.ravel()[:: len(matrix) + 1] += diagonal + extra
        root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            break
    return root


def _inverse(root: Floats) -> Floats:
    return lapack.dtrtri(root, lower=True, overwrite_c=True)[0]


@cache
def hyperprior(dimension: int) -> tuple[Floats, Floats]:
    """The mean and sd of a weak normal prior on the vector, for inputs of unit variance."""
    typical_length = np.log(1.2 * np.sqrt(dimension + 1))
    mean = np.r_[np.full(dimension, typical_length), np.zeros(dimension), 0, -1, -9]
    return mean, np.r_[np.ones(dimension), np.full(dimension, 0.4), 2.5, 2.5, 5]


def negative_log_posterior(
    vector: Floats, inputs: Floats, targets: Floats, noise: Floats
) -> tuple[float, Floats]:
    """−log p(vector | targets), and its gradient (Rasmussen & Williams 2006, equation 5.9)."""
    own, inputs = Hyperparameters(vector), np.ascontiguousarray(inputs)
    left, right, features = own.sides(inputs)
    local, variance, trend = own.local(left, right), own.variance, own.trend
    root = _root(_plus_product(local.copy(), features, features), own.nugget + noise)
    half_log_det = np.log(root.diagonal()).sum()
    solved = np.ascontiguousarray(lapack.dpotrs(root, targets, lower=True)[0])
    precision = lapack.dpotri(root, lower=True, overwrite_c=True)[0].T
    value = np.vdot(solved, targets) / 2 + targets.shape[1] * half_log_det
    gradient = loops.slopes(
        inputs, own.warp_rates, own.lengths, variance, trend, left, local, precision, solved
    )
    relative, by_nugget = math.exp(vector[-1]), gradient[-1]
    gradient[-3] += (relative + _ROUNDING) * by_nugget * variance
    gradient[-2] += (relative + _ROUNDING) * by_nugget * trend
    gradient[-1] *= relative * (variance + trend)
    mean, sd = hyperprior(inputs.shape[1])
    standard = (vector - mean) / sd
    return value + standard @ standard / 2, gradient + standard / sd


def _bounds(inputs: Floats) -> list[tuple[float, float]]:
    """Hyperparameters' bounds. Warping is limited, lest one outlying input swamp all distances."""
    warp_rates = 6 / np.maximum(np.abs(inputs).max(axis=0), 3)
    return [
        *[(-3, 5)] * len(warp_rates),
        *zip(-warp_rates, warp_rates, strict=True),
        (-14, 8),
        (-10, 5),
        (-22, 3),
    ]


def learnt_rows(count: int) -> Integers:
    return np.linspace(0, count - 1, min(count, _MOST_LEARNT_FROM)).astype(int)


def fit_process(
    inputs: Floats, targets: Floats, noise: Floats, noisy: bool = False
) -> GaussianProcess:
    """The process at the most probable hyperparameters.

    For `noisy` targets the search starts from a large nugget, lest short lengths take its place.
    """
    rows = learnt_rows(len(inputs))
    learnt = inputs[rows], np.ascontiguousarray(targets[rows]), noise[rows]
    # The optimiser's first step is the gradient itself, so that is brought to about unit size.
    size = targets.shape[1] * len(rows) / 10

    def objective(vector: Floats) -> tuple[float, Floats]:
        value, gradient = negative_log_posterior(vector, *learnt)
        return value / size, gradient / size

    start = hyperprior(inputs.shape[1])[0].copy()
    start[-3:] = (-2, -3, 1) if noisy else (0, -1, -6)
    best = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=_bounds(inputs),
        options={"ftol": 1e-4, "maxiter": 60},
    )
    return GaussianProcess(Hyperparameters(best.x), inputs, targets, noise)
