"""Ridge regression on polynomials of the inputs, weighted towards the posterior."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored

_MOST_TERMS, _HIGHEST_DEGREE = 130, 6
# By how much each further degree is penalised more. The last leaves a plane.
_GROWTHS = (3.0, 30.0, 1000.0, 1e12)
_RIDGES = 10.0 ** np.arange(-9, 3.0)
# Each degree of freedom counts for this many (Kim & Gu 2004), which guards against overfitting.
_CAUTION = 1.4
_CLEAR, _FARTHEST = 3, 30


@stored("polynomial", "centre whitener factors coefficients leverage share")
class Polynomial:
    centre: Floats
    whitener: Floats
    factors: Integers
    """Terms × the inputs that each multiplies, where the input after the last is 1."""
    coefficients: Floats
    """Terms × outputs."""
    leverage: Floats
    """Takes the terms to a vector whose square is the mean's variance over the noise's."""
    share: float = 1
    """Of that variance, in the average output. Those that θ hardly moves have less."""

    def terms(self, inputs: Floats) -> Floats:
        return _terms((inputs - self.centre) @ self.whitener, self.factors)

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean, and the factor by which its own error widens the noise."""
        terms = self.terms(inputs)
        spread = terms @ self.leverage
        return terms @ self.coefficients, np.sqrt(1 + self.share * np.vecdot(spread, spread))

    def discount(self, inputs: Floats) -> Floats:
        """The log of a factor on the likelihood: 1 among the runs, and soon 0 beyond them.

        Out there a polynomial meets any data somewhere, over a volume that could make a false mode.
        """
        spread = self.terms(inputs.reshape(-1, inputs.shape[-1])) @ self.leverage
        return -1.5 * np.log1p(np.vecdot(spread, spread) ** 4).reshape(inputs.shape[:-1])


def _terms(white: Floats, factors: Integers) -> Floats:
    padded = np.ones((white.shape[1] + 1, len(white)))
    padded[:-1] = np.clip(white.T, -_FARTHEST, _FARTHEST)
    terms = padded[factors[:, 0]]
    for column in factors.T[1:]:
        terms *= padded[column]
    return terms.T


def fit_polynomial(inputs: Floats, targets: Floats, weight: Floats, runs: float) -> Polynomial:
    """Each target takes the penalty with the least generalised cross-validation error.

    The weighted rows are worth this many independent `runs`.
    """
    weight, count = weight / weight.sum(), inputs.shape[1]
    centre = weight @ inputs
    sd = np.sqrt(weight @ (inputs - centre) ** 2) + 1e-300
    variances, axes = np.linalg.eigh(((inputs - centre) / sd).T * weight @ ((inputs - centre) / sd))
    whitener = axes / np.sqrt(np.maximum(variances, 1e-12) * 2) / sd[:, None]
    degree = max(
        d for d in range(1, _HIGHEST_DEGREE + 1) if d == 1 or comb(count + d, d) <= _MOST_TERMS
    )
    factors = np.array(list(combinations_with_replacement(range(count + 1), degree)))
    terms, degrees = _terms((inputs - centre) @ whitener, factors), (factors < count).sum(axis=1)
    mean = weight @ targets
    gram, cross = terms.T * weight @ terms, terms.T * weight @ (targets - mean)
    total, errors, fits, sizes = weight @ (targets - mean) ** 2, [], [], []
    for growth in _GROWTHS:
        size = np.where(degrees, growth ** ((1 - degrees) / 2), 30)
        eigenvalues, vectors = np.linalg.eigh(size[:, None] * gram * size)
        vectors, eigenvalues = vectors * size[:, None], eigenvalues.clip(0)
        along = vectors.T @ cross
        inverse = 1 / (eigenvalues + _RIDGES[:, None])
        explained = (inverse * (2 - eigenvalues * inverse)) @ along**2
        sizes.append((eigenvalues * inverse).sum(axis=1))
        freedom = np.maximum(1 - _CAUTION * sizes[-1] / runs, 1e-3)
        errors.append(np.maximum(total - explained, 1e-14 * total) / freedom[:, None] ** 2)
        fits += [(vectors, along, each) for each in inverse]
    best, least = np.vstack(errors).argmin(axis=0), np.vstack(errors).min(axis=0)
    coefficients = np.empty(cross.shape)
    for choice in np.unique(best):
        vectors, along, inverse = fits[choice]
        coefficients[:, best == choice] = vectors * inverse @ along[:, best == choice]
    slopes, sparse_errors = _sparse_slopes(inputs - centre, targets - mean, weight, runs)
    is_sparse = sparse_errors < least
    coefficients[:, is_sparse] = 0
    linear = np.ix_(degrees == 1, is_sparse)
    coefficients[linear] = np.linalg.solve(whitener, slopes)[:, is_sparse]
    coefficients[degrees == 0] += mean
    usual = np.bincount(best, np.fmax(1 - least / (total + 1e-300), 1e-6)).argmax()
    (vectors, _, inverse), used = fits[usual], np.hstack(sizes)
    each = np.where(is_sparse, 1 + (slopes != 0).sum(axis=0), used[best])
    leverage, share = vectors * np.sqrt(inverse / runs), min(each.mean() / used[usual], 1)
    return Polynomial(centre, whitener, factors, coefficients, leverage, float(share))


def _sparse_slopes(
    inputs: Floats, targets: Floats, weight: Floats, runs: float
) -> tuple[Floats, Floats]:
    """Planes through the origin with the clear slopes alone, and their cross-validation errors."""
    gram, cross = inputs.T * weight @ inputs, inputs.T * weight @ targets
    inverse, total = np.linalg.pinv(gram, hermitian=True), weight @ targets**2
    slopes = inverse @ cross
    noise = np.maximum(total - (slopes * cross).sum(axis=0), 0) / runs
    clear = slopes**2 > _CLEAR**2 * noise * inverse.diagonal()[:, None]
    patterns, of_target = np.unique(clear.T, axis=0, return_inverse=True)
    for number, kept in enumerate(patterns):
        own = of_target == number
        slopes[:, own] = np.linalg.pinv(gram * np.outer(kept, kept), hermitian=True) @ cross[:, own]
    freedom = np.maximum(1 - _CAUTION * (1 + clear.sum(axis=0)) / runs, 1e-3)
    return slopes, np.maximum(total - (slopes * cross).sum(axis=0), 1e-14 * total) / freedom**2
