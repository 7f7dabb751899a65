"""Passes along a state-space model, other than those that give its likelihood in `whitening`.

Every innermost loop runs over the batch, so that it compiles to vector instructions.
"""

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.compiled import compiled
from stochcal.likelihood.whitening import Root


@compiled
def _multiply(left: Floats, right: Floats, out: Floats, transposed: bool) -> None:
    """out = left @ right, or its transpose."""
    for i in range(left.shape[0]):
        for j in range(right.shape[1]):
            row, column = (j, i) if transposed else (i, j)
            for b in range(out.shape[2]):
                out[row, column, b] = left[i, 0, b] * right[0, j, b]
            for k in range(1, left.shape[1]):
                for b in range(out.shape[2]):
                    out[row, column, b] += left[i, k, b] * right[k, j, b]


@compiled
def back_substitute(root: Root, white: Floats) -> Floats:
    """L⁻ᵀ white, for the Cholesky factor L."""
    transitions, step, amplitudes, first, gains, weights = root
    count, size, batch = gains.shape
    solved = np.empty((count, batch))
    state, behind = np.zeros((1, size, batch)), np.zeros((1, size, batch))
    for n in range(count - 1, -1, -1):
        for b in range(batch):
            total = white[n, b]
            for i in range(size):
                total -= gains[n, i, b] * behind[0, i, b]
                state[0, i, b] = behind[0, i, b]
            solved[n, b] = total * weights[n, b]
            for p in range(len(first)):
                state[0, first[p], b] += amplitudes[p, n, b] * solved[n, b]
        _multiply(state, transitions[step[n]], behind, False)
    return solved


@compiled
def accumulate(transitions: Floats, step: Integers, loadings: Floats, inputs: Floats) -> Floats:
    """The first entry of each state s_n = A_n s_(n−1) + B_n u_n, with A and B chosen by `step`."""
    count, _, _, batch = inputs.shape
    size = transitions.shape[1]
    out, state = np.empty((count, batch)), np.zeros((size, 1, batch))
    kept, added = np.empty((size, 1, batch)), np.empty((size, 1, batch))
    for n in range(count):
        _multiply(transitions[step[n]], state, kept, False)
        _multiply(loadings[step[n]], inputs[n], added, False)
        for i in range(size):
            for b in range(batch):
                state[i, 0, b] = kept[i, 0, b] + added[i, 0, b]
        for b in range(batch):
            out[n, b] = state[0, 0, b]
    return out


@compiled
def precisions(root: Root) -> Floats:
    """The diagonal of (L Lᵀ)⁻¹, by carrying the later points' information backwards."""
    transitions, step, amplitudes, first, gains, weights = root
    count, size, batch = gains.shape
    found, along = np.empty((count, batch)), np.empty((size, batch))
    information, scratch = np.zeros((size, size, batch)), np.empty((size, size, batch))
    for n in range(count - 1, -1, -1):
        along[:], found[n] = 0, weights[n] ** 2
        for i in range(size):
            for j in range(size):
                for b in range(batch):
                    along[i, b] += information[i, j, b] * gains[n, j, b] * weights[n, b]
            for b in range(batch):
                found[n, b] += along[i, b] * gains[n, i, b] * weights[n, b]
        for p in range(len(first)):
            for i in range(size):
                for b in range(batch):
                    information[first[p], i, b] -= amplitudes[p, n, b] * along[i, b]
                    information[i, first[p], b] -= amplitudes[p, n, b] * along[i, b]
            for q in range(len(first)):
                for b in range(batch):
                    both = amplitudes[p, n, b] * amplitudes[q, n, b]
                    information[first[p], first[q], b] += found[n, b] * both
        _multiply(information, transitions[step[n]], scratch, True)
        _multiply(scratch, transitions[step[n]], information, False)
    return found


@compiled
def forecast(
    transition: Floats,
    stationary: Floats,
    loadings: Floats,
    state: Floats,
    explained: Floats,
    gain: Floats,
    mean: Floats,
    variance: Floats,
) -> None:
    """Step a state whose leading entries move and whose others are fixed, of prior variance 1.

    Adds to the `mean` and `variance` of loadingsᵀ state, and sets `gain` to its covariance with the
    state. `explained` is the prior covariance less the present one, in its lower triangle.
    """
    moving, (size, batch) = len(stationary), state.shape
    if moving:
        scratch = np.empty((moving, moving, batch))
        for i in range(moving):
            for j in range(i):
                explained[j, i] = explained[i, j]
        _multiply(transition, explained[:moving, :moving].copy(), scratch, True)
        _multiply(transition, scratch, explained, False)
        for i in range(moving - 1, size):
            own = state if i < moving else explained[i]
            _multiply(transition, own[:moving].reshape(moving, 1, batch), scratch, True)
            own[:moving] = scratch[0]
    for i in range(size):
        for b in range(batch):
            gain[i, b] = loadings[i, b] * (i >= moving) - explained[i, i, b] * loadings[i, b]
        for j in range(moving if i < moving else 0):
            for b in range(batch):
                gain[i, b] += stationary[i, j] * loadings[j, b]
        for j in range(i):
            for b in range(batch):
                gain[i, b] -= explained[i, j, b] * loadings[j, b]
            for b in range(batch):
                gain[j, b] -= explained[i, j, b] * loadings[i, b]
    for i in range(size):
        for b in range(batch):
            mean[b] += loadings[i, b] * state[i, b]
            variance[b] += loadings[i, b] * gain[i, b]
    for b in range(batch):
        variance[b] = max(variance[b], 0)


@compiled
def assimilate(
    gain: Floats, slope: Floats, curvature: Floats, state: Floats, explained: Floats
) -> None:
    """After `forecast`, given the derivatives of the observation's log probability in its mean."""
    for i in range(len(state)):
        for b in range(len(slope)):
            state[i, b] += gain[i, b] * slope[b]
        for j in range(i + 1):
            for b in range(len(slope)):
                explained[i, j, b] += gain[i, b] * gain[j, b] * curvature[b]
