"""The Cholesky factor of a state-space covariance, in linear time (a Kalman filter).

The covariance is K_ij = h_iᵀ A_i ⋯ A_(j+1) P h_j for i > j. Arrays have the batch last.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.compiled import compiled
from stochcal.core.lanes import WIDTH, full, load, log, scratch, sqrt, store

Root = tuple[Floats, Integers, Floats, Integers, Floats, Floats]
"""The Cholesky factor L: A by gap, each point's gap, h's values and places, gains and weights."""

_ROWS_AT_ONCE = 16


@cache
def passes(owners: tuple[int, ...], first: tuple[int, ...]) -> tuple[Callable, Callable]:
    """`factor` and `whiten`, compiled for one form of state, so that its loops are unrolled.

    `owners` numbers the process of each entry, and A does not mix processes. h holds
    `amplitudes[p]` at each entry `first[p]`.
    """
    size, seen = len(owners), len(first)

    def factor(
        transitions: Floats,
        step: Integers,
        amplitudes: Floats,
        stationary: Floats,
        variance: Floats,
    ) -> tuple[Floats, Floats, Floats]:
        """The gains, one over the sd of each innovation, and the log determinant.

        `variance` is that of the white noise.
        """
        count, batch = variance.shape
        gains, weights = np.empty((count, size, batch)), np.empty((count, batch))
        log_det = np.empty(batch)
        for b in range(0, batch, WIDTH):
            moves, half, explained = scratch(size, size), scratch(size, size), scratch(size, size)
            gain, logs = scratch(size, 1), full(0)
            for n in range(count):
                if n == 0 or step[n] != step[n - 1]:
                    for i in range(size):
                        for j in range(size):
                            store(moves, (i, j), load(transitions, (step[n], i, j, b)))
                for i in range(size):
                    for j in range(size):
                        total = full(-0.0)
                        for k in range(size):
                            if owners[i] == owners[k]:
                                total += load(moves, (i, k)) * load(explained, (k, j))
                        store(half, (i, j), total)
                for i in range(size):
                    for j in range(size):
                        total = full(-0.0)
                        for k in range(size):
                            if owners[j] == owners[k]:
                                total += load(half, (i, k)) * load(moves, (j, k))
                        store(explained, (i, j), total)
                        store(explained, (j, i), total)
                    store(gain, (i, 0), full(-0.0))
                innovation = load(variance, (n, b))
                for p in range(seen):
                    amplitude = load(amplitudes, (p, n, b))
                    for i in range(size):
                        left = stationary[i, first[p]] - load(explained, (i, first[p]))
                        store(gain, (i, 0), load(gain, (i, 0)) + left * amplitude)
                for p in range(seen):
                    innovation += load(amplitudes, (p, n, b)) * load(gain, (first[p], 0))
                precision = 1 / innovation
                weight = sqrt(precision)
                store(weights, (n, b), weight)
                logs += log(innovation)
                for i in range(size):
                    for j in range(size):
                        both = load(gain, (i, 0)) * load(gain, (j, 0))
                        store(explained, (i, j), load(explained, (i, j)) + both * precision)
                for i in range(size):
                    store(gains, (n, i, b), load(gain, (i, 0)) * weight)
            store(log_det, (b,), logs)
        return gains, weights, log_det

    def whiten(root: Root, fixed: Floats, varying: Floats) -> tuple[Floats, Floats]:
        """With W = L⁻¹ [fixed, varying]: each θ's WᵀW and last column."""
        transitions, step, amplitudes, _, gains, weights = root
        (count, batch), shared = weights.shape, fixed.shape[1]
        width = shared + len(varying)
        even = width + width % 2
        found, last = np.empty((batch, width, width)), np.empty((count, batch))
        gram, white = np.empty((even, even, WIDTH)), np.zeros((even, _ROWS_AT_ONCE, WIDTH))
        state = np.empty((width, size, WIDTH))
        for b in range(0, batch, WIDTH):
            moves, gain, ahead = scratch(size, size), scratch(size, 1), scratch(size, 1)
            amplitude = scratch(seen, 1)
            gram[:], state[:] = 0, 0
            for n in range(count):
                row, weight = n % _ROWS_AT_ONCE, load(weights, (n, b))
                if n == 0 or step[n] != step[n - 1]:
                    for i in range(size):
                        for j in range(size):
                            store(moves, (i, j), load(transitions, (step[n], i, j, b)))
                for i in range(size):
                    store(gain, (i, 0), load(gains, (n, i, b)))
                for p in range(seen):
                    store(amplitude, (p, 0), load(amplitudes, (p, n, b)))
                for c in range(width):
                    left = full(fixed[n, c]) if c < shared else load(varying, (c - shared, n, b))
                    for i in range(size):
                        total = full(-0.0)
                        for j in range(size):
                            if owners[i] == owners[j]:
                                total += load(moves, (i, j)) * load(state, (c, j))
                        store(ahead, (i, 0), total)
                    for p in range(seen):
                        left -= load(amplitude, (p, 0)) * load(ahead, (first[p], 0))
                    left *= weight
                    store(white, (c, row), left)
                    for i in range(size):
                        store(state, (c, i), load(ahead, (i, 0)) + load(gain, (i, 0)) * left)
                store(last, (n, b), load(white, (width - 1, row)))
                if row == _ROWS_AT_ONCE - 1 or n == count - 1:
                    white[:, row + 1 :] = 0
                    _add_products(white, gram)
            _unpack(gram, found[b : b + WIDTH])
        return found, last

    return compiled(factor, owners, first), compiled(whiten, owners, first)


@compiled
def _unpack(lower: Floats, into: Floats) -> None:
    """A lower triangle of lanes, as a symmetric matrix for each θ."""
    for lane in range(len(into)):
        for i in range(into.shape[1]):
            for j in range(i + 1):
                into[lane, i, j] = into[lane, j, i] = lower[i, j, lane]


@compiled
def _add_products(white: Floats, gram: Floats) -> None:
    """To the lower triangle, two columns by two, so that each fetch serves twice."""
    for i in range(0, len(gram), 2):
        for j in range(0, i + 1, 2):
            aa, ab = load(gram, (i, j)), load(gram, (i, j + 1))
            ba, bb = load(gram, (i + 1, j)), load(gram, (i + 1, j + 1))
            for row in range(_ROWS_AT_ONCE):
                a, b = load(white, (i, row)), load(white, (i + 1, row))
                other = load(white, (j, row))
                aa, ba = aa + a * other, ba + b * other
                other = load(white, (j + 1, row))
                ab, bb = ab + a * other, bb + b * other
            store(gram, (i, j), aa)
            store(gram, (i, j + 1), ab)
            store(gram, (i + 1, j), ba)
            store(gram, (i + 1, j + 1), bb)


@compiled
def eliminate(gram: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """As `covariance.integrate_out`, by a Cholesky factorisation that stops after those columns."""
    (count, batch), width = variance.shape, gram.shape[1]
    rest, log_det = np.empty((batch, width - count, width - count)), np.empty(batch)
    root, inverses = np.zeros((width, width, WIDTH)), np.empty((count, WIDTH))
    for b in range(0, batch, WIDTH):
        held, logs = min(WIDTH, batch - b), full(0)
        for lane in range(held):
            for i in range(width):
                for j in range(i + 1):
                    root[i, j, lane] = gram[b + lane, i, j]
        for j in range(width):
            for i in range(j, width):
                left = load(root, (i, j))
                for k in range(min(j, count)):
                    left -= load(root, (i, k)) * load(root, (j, k))
                if i == j < count:
                    own = load(variance, (j, b))
                    left += 1e-13 * load(root, (j, j)) + 1 / own
                    logs += log(left * own)
                    store(inverses, (j,), 1 / sqrt(left))
                store(root, (i, j), left * load(inverses, (j,)) if j < count else left)
        store(log_det, (b,), logs)
        _unpack(root[count:, count:], rest[b : b + WIDTH])
    return rest, log_det
