"""The covariance D of a sum of terms, factored in the cheapest way that they allow.

Columns come as `fixed` (points × columns) and `varying` (columns × points × batch). The Gram
matrix of both is Xᵀ D⁻¹ X, batch × columns × columns.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.layout import Line
from stochcal.likelihood.terms import Dense, Features, Process, Term, White


class Covariance(Protocol):
    def gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        """Xᵀ D⁻¹ X for the columns X = [fixed, varying], and log det D."""

    def solve(self, vector: Floats) -> Floats:
        """D⁻¹ vector, points × batch."""

    def precisions(self) -> Floats:
        """The diagonal of D⁻¹."""


def factorise(terms: Sequence[Term], shape: tuple[int, int]) -> Covariance:
    if any(isinstance(term, Dense) for term in terms):
        return _Full(sum((term.matrix(shape) for term in terms), np.zeros(1)))
    variance = sum((t.amplitude**2 for t in terms if isinstance(t, White)), np.zeros((shape[0], 1)))
    processes = [term for term in terms if isinstance(term, Process)]
    covariance: Covariance = (
        _StateSpace(processes, variance, shape) if processes else _Diagonal(variance)
    )
    for term in terms:
        if isinstance(term, Features):
            covariance = _WithFeatures(covariance, term)
    return covariance


def integrate_out(gram: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """Give the leading columns independent coefficients of this sd, and add them to D.

    Returns the Gram matrix of the remaining columns, and the rise in log det D (Woodbury).
    """
    if not len(sd):
        return gram, np.zeros(len(gram))
    from stochcal.likelihood.whitening import eliminate  # It loads Numba.

    variance = np.broadcast_to(np.maximum(sd**2, 1e-150), (len(sd), len(gram)))
    return eliminate(np.ascontiguousarray(gram), np.array(variance, order="C"))


def coefficients(gram: Floats, sd: Floats) -> Floats:
    """The conditional mean of the leading columns' coefficients, given the last column."""
    scale = sd.T[:, :, None]
    precision = gram[:, :-1, :-1] * scale * scale.mT + np.eye(len(sd))
    return (scale * np.linalg.solve(precision, scale * gram[:, :-1, -1:]))[..., 0].T


def downdated(precisions: Floats, solve: Callable[[Floats], Floats], columns: Floats) -> Floats:
    """From the diagonal of D⁻¹ to that of (D + U Uᵀ)⁻¹. Uᵀ is columns × points × batch."""
    if not len(columns):
        return precisions
    solved = np.array([*map(solve, columns)]).transpose(2, 0, 1)
    inner = solved @ columns.T + np.eye(len(columns))
    return precisions - (solved * (np.linalg.inv(inner) @ solved)).sum(axis=1).T


def _bordered(gram: Floats, cross: Floats, corner: Floats) -> Floats:
    """Fill in the varying columns' part of `gram`. `cross` is varying × fixed × batch."""
    width = cross.shape[1]
    gram[:, width:, :width] = cross.transpose(2, 0, 1)
    gram[:, :width, width:] = gram[:, width:, :width].mT
    gram[:, width:, width:] = corner
    return gram


class _Diagonal:
    def __init__(self, variance: Floats) -> None:
        self.variance = variance

    def gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        extra, _, batch = varying.shape
        precision = 1 / self.variance
        weighted = varying * precision
        # Columns of zeros hold the others' places, so that the large matrix is written only once.
        gram = self._fixed_gram(
            np.pad(fixed, [(0, 0), (0, extra)]), np.broadcast_to(precision, (len(fixed), batch))
        )
        corner = np.einsum("inb,jnb->bij", weighted, varying)
        return _bordered(gram, fixed.T @ weighted, corner), np.log(self.variance).sum(axis=0)

    @staticmethod
    def _fixed_gram(fixed: Floats, precision: Floats) -> Floats:
        count, width = fixed.shape
        ratio = precision[0] / precision[0, 0]
        if np.abs(precision / (precision[:, :1] * ratio) - 1).max() < 1e-12:
            return ratio[:, None, None] * ((fixed.T * precision[:, 0]) @ fixed)
        if count * width**2 < 2e6:
            products = (fixed[:, :, None] * fixed[:, None, :]).reshape(count, -1)
            return (precision.T @ products).reshape(len(ratio), width, width)
        return np.array([(white := fixed * np.sqrt(row)[:, None]).T @ white for row in precision.T])

    def solve(self, vector: Floats) -> Floats:
        return vector / self.variance

    def precisions(self) -> Floats:
        return 1 / self.variance


@lru_cache(maxsize=512)
def _joint_steps(*lines: Line) -> tuple[list[Floats], Integers]:
    """Each line's gap in every distinct combination of gaps, and each point's combination."""
    gaps, indices = zip(*(line.steps for line in lines), strict=True)
    distinct, step = np.unique(indices, axis=1, return_inverse=True)
    return [own[index] for own, index in zip(gaps, distinct, strict=True)], step


def state_space_form(
    processes: list[Process], shape: tuple[int, int]
) -> tuple[Floats, Integers, Floats, Integers, Floats]:
    """The processes' sum as one state: the first four parts of a `Root`, and its covariance."""
    sizes = [len(process.stationary) for process in processes]
    gaps, step = (
        _joint_steps(*(p.line for p in processes)) if processes else ([], np.zeros(shape[0], int))
    )
    transitions = np.zeros((step.max() + 1, sum(sizes), sum(sizes), shape[1]))
    stationary, start = np.zeros(transitions.shape[1:3]), 0
    state_loadings: dict[int, Floats] = {}
    for process, size, own_gaps in zip(processes, sizes, gaps, strict=True):
        own = slice(start, start + size)
        transitions[:, own, own] = process.transitions(own_gaps, shape[1])
        stationary[own, own] = process.stationary
        state_loadings.update(enumerate(process.state_loadings, start))
        start += size
    first, amplitudes = np.array([*state_loadings], int), np.empty((len(state_loadings), *shape))
    for amplitude, loading in zip(amplitudes, state_loadings.values(), strict=True):
        amplitude[:] = loading
    return transitions, step, amplitudes, first, stationary


class _StateSpace:
    def __init__(self, processes: list[Process], variance: Floats, shape: tuple[int, int]) -> None:
        # Numba takes half a second to load, which studies without processes need not pay.
        from stochcal.likelihood import recursions, whitening

        self.recursions = recursions
        transitions, step, amplitudes, first, stationary = state_space_form(processes, shape)
        white = np.array(np.broadcast_to(variance, shape), order="C")
        owners = tuple(number for number, own in enumerate(processes) for _ in own.stationary)
        factor, self.whitening_pass = whitening.passes(owners, tuple(first.tolist()))
        gains, weights, self.log_det = factor(transitions, step, amplitudes, stationary, white)
        self.root = transitions, step, amplitudes, first, gains, weights
        self.processes, self.variance = processes, variance

    def _whiten(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        columns = np.ascontiguousarray(fixed), np.ascontiguousarray(varying)
        return self.whitening_pass(self.root, *columns)

    def gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        log_det = self.log_det
        if not (fixed.size and self._is_shared):
            return self._whiten(fixed, varying)[0], log_det
        solved = _StateSpace(self.processes, self.variance, fixed.shape).solve(fixed)
        width, (extra, _, batch) = fixed.shape[1], varying.shape
        gram = np.empty((batch, width + extra, width + extra))
        gram[:, :width, :width] = fixed.T @ solved
        return _bordered(gram, solved.T @ varying, self._whiten(fixed[:, :0], varying)[0]), log_det

    @property
    def _is_shared(self) -> bool:
        """Whether D is the same for the whole batch, so that fixed columns are solved once."""
        return self.variance.shape[1] == 1 and all(each.is_shared for each in self.processes)

    def solve(self, vector: Floats) -> Floats:
        white = self._whiten(np.empty((len(vector), 0)), vector[None])[1]
        return self.recursions.back_substitute(self.root, white)

    def precisions(self) -> Floats:
        return self.recursions.precisions(self.root)


class _Full:
    def __init__(self, matrices: Floats) -> None:
        np.einsum("bii->bi", matrices)[:] *= 1 + 1e-12
        factored = [lapack.dpotrf(matrix.T, lower=True, overwrite_a=True) for matrix in matrices]
        self.roots = [
            root if not failed else np.full_like(root, np.nan) for root, failed in factored
        ]

    def gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        white = np.array(
            [
                lapack.dtrtrs(root, np.hstack([fixed, columns]), lower=True)[0]
                for root, columns in zip(self.roots, varying.T, strict=True)
            ]
        )
        return white.mT @ white, 2 * np.log([root.diagonal() for root in self.roots]).sum(axis=1)

    def solve(self, vector: Floats) -> Floats:
        pairs = zip(self.roots, vector.T, strict=True)
        return np.transpose([lapack.dpotrs(root, column, lower=True)[0] for root, column in pairs])

    def precisions(self) -> Floats:
        return np.transpose([lapack.dpotri(root, lower=True)[0].diagonal() for root in self.roots])


class _WithFeatures:
    def __init__(self, rest: Covariance, term: Features) -> None:
        self.rest, self.functions = rest, term.functions
        self.root = term.root * np.reshape(term.amplitude, (-1, 1, 1))
        self.unit = np.ones((self.functions.shape[1], 1))

    def _standard_gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        """The Gram matrix of [features × root, fixed, varying] under the other terms."""
        gram, log_det = self.rest.gram(np.hstack([self.functions, fixed]), varying)
        count = len(self.unit)
        gram[:, :count] = self.root.mT @ gram[:, :count]
        gram[:, :, :count] = gram[:, :, :count] @ self.root
        return gram, log_det

    def gram(self, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        gram, log_det = self._standard_gram(fixed, varying)
        gram, rise = integrate_out(gram, self.unit)
        return gram, log_det + rise

    def solve(self, vector: Floats) -> Floats:
        gram, _ = self._standard_gram(self.functions[:, :0], vector[None])
        weights = self.root @ coefficients(gram, self.unit).T[..., None]
        return self.rest.solve(vector - self.functions @ weights[..., 0].T)

    def precisions(self) -> Floats:
        return downdated(self.rest.precisions(), self.rest.solve, (self.functions @ self.root).T)
