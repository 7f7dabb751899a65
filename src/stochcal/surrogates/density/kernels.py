"""The compiled loops of a mixture density network (Bishop 1994) with two hidden layers.

Its output is a mixture of normal distributions, which gives the probability of an interval.
"""

import math
from functools import partial

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.compiled import compiled
from stochcal.surrogates.density import intervals

HIDDEN, _ROWS_AT_ONCE = 48, 256
_compiled = partial(compiled, flags=("reassoc", "nsz", "afn"))
_FARTHEST = 8.0
_ONE, _HALF = np.float32(1), np.float32(0.5)


def size(inputs: int, components: int) -> int:
    return inputs * HIDDEN + (HIDDEN + 1) * (HIDDEN + 3 * components)


@_compiled
def layers(flat: Floats, components: int) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Views of the three layers' weights and of two biases; the first has a constant input."""
    a = len(flat) - (HIDDEN + 1) * (HIDDEN + 3 * components)
    b = a + HIDDEN * HIDDEN
    c = b + HIDDEN * 3 * components
    return (
        flat[:a].reshape(-1, HIDDEN),
        flat[a:b].reshape(HIDDEN, HIDDEN),
        flat[b:c].reshape(HIDDEN, 3 * components),
        flat[c : c + HIDDEN],
        flat[c + HIDDEN :],
    )


@compiled
def standardised(columns: Floats, centre: Floats, sd: Floats) -> Floats:
    """Along the last axis, and no further out than the networks were taught."""
    found, inverse = np.empty(columns.shape, np.float32), 1 / sd
    given, rows = columns.reshape(-1, len(sd)), found.reshape(-1, len(sd))
    for row in range(len(rows)):
        for k in range(len(sd)):
            value = (given[row, k] - centre[k]) * inverse[k]
            rows[row, k] = math.copysign(_FARTHEST, value) if abs(value) > _FARTHEST else value
    return found


@_compiled
def _activate(summed: Floats, out: Floats) -> None:
    """x (1 + x / √(1 + x²)) / 2: a smooth ramp that needs no exponential."""
    inputs, outputs = summed.ravel(), out.ravel()
    for i in range(len(inputs)):
        x = inputs[i]
        outputs[i] = _HALF * x * (_ONE + x / np.sqrt(_ONE + x * x))


@_compiled
def _through_activation(summed: Floats, gradient: Floats) -> None:
    inputs, slopes = summed.ravel(), gradient.ravel()
    for i in range(len(inputs)):
        x = inputs[i]
        inverse = _ONE / np.sqrt(_ONE + x * x)
        slopes[i] *= _HALF * (_ONE + x * inverse * (_ONE + inverse * inverse))


@_compiled
def _biased(summed: Floats, bias: Floats) -> Floats:
    for row in range(len(summed)):
        for unit in range(HIDDEN):
            summed[row, unit] += bias[unit]
    return summed


@_compiled
def log_probabilities(
    flat: Floats,
    components: int,
    own: Floats,
    shared: Floats,
    varying: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    """Sets × variants × rows, the shape of the intervals' ends.

    The first layer's sums are `own` (sets × rows) plus `shared` (sets × variants) plus those of
    the `varying` features (sets × variants × rows), which are the first inputs.
    """
    first, second, third, second_bias, third_bias = layers(flat, components)
    sets, variants, rows = low.shape
    found = np.empty(low.shape)
    # A product of matrices has a cost of its own, which short series must share.
    together = _ROWS_AT_ONCE // rows + 1
    for each in range(sets):
        for start in range(0, variants, together):
            own_variants = slice(start, start + together)
            some = varying[each, own_variants]
            summed = some.reshape(-1, some.shape[2]) @ first[: some.shape[2]]
            hidden = np.empty_like(summed)
            for variant in range(len(some)):
                for row in range(rows):
                    for unit in range(HIDDEN):
                        more = own[each, row, unit] + shared[each, start + variant, unit]
                        summed[variant * rows + row, unit] += more
            _activate(summed, hidden)
            _activate(_biased(np.dot(hidden, second, summed), second_bias), hidden)
            ends = low[each, own_variants].ravel(), high[each, own_variants].ravel()
            logs = intervals.log_probabilities(third.T @ hidden.T, third_bias, *ends)
            found[each, own_variants] = logs.reshape(-1, rows)
    return found


@_compiled
def gradient(
    flat: Floats, components: int, inputs: Floats, low: Floats, high: Floats, into: Floats
) -> float:
    """The mean log probability of a batch. Its gradient is written `into`."""
    first, second, third, second_bias, third_bias = layers(flat, components)
    by_first, by_second, by_third, by_second_bias, by_third_bias = layers(into, components)
    lower_sum = inputs @ first
    lower, upper = np.empty_like(lower_sum), np.empty_like(lower_sum)
    _activate(lower_sum, lower)
    upper_sum = _biased(lower @ second, second_bias)
    _activate(upper_sum, upper)
    out, ones = third.T @ upper.T, np.ones(len(inputs), np.float32)
    found = intervals.log_probabilities(out, third_bias, low, high).mean()
    out *= np.float32(1 / len(inputs))
    np.dot(upper.T, out.T, by_third)
    np.dot(out, ones, by_third_bias)
    back = out.T @ third.T
    _through_activation(upper_sum, back)
    np.dot(lower.T, back, by_second)
    np.dot(ones, back, by_second_bias)
    back = back @ second.T
    _through_activation(lower_sum, back)
    np.dot(inputs.T, back, by_first)
    return float(found)


@_compiled
def climb(
    state: Floats,
    components: int,
    inputs: Floats,
    low: Floats,
    high: Floats,
    batches: Integers,
    rates: Floats,
    penalties: Floats,
) -> None:
    """Adam's steps, with a group lasso on each unit's outgoing weights.

    The rows of `state` are the weights, Adam's two moments, and a running mean of the weights.
    """
    flat, mean, square, averaged = state[0], state[1], state[2], state[3]
    slope, batch = np.empty_like(flat), np.empty((batches.shape[1], inputs.shape[1]), np.float32)
    for step in range(len(batches)):
        rows = batches[step]
        for row in range(len(rows)):
            for column in range(inputs.shape[1]):
                batch[row, column] = inputs[rows[row], column]
        gradient(flat, components, batch, low[rows], high[rows], slope)
        # Long gradients come from a few narrow components, and would undo what is learnt.
        slope *= np.float32(1 / max(1.0, math.sqrt(slope @ slope) / 3))
        at = 0
        for layer in range(3):
            weights, by = layers(flat, components)[:3][layer], layers(slope, components)[:3][layer]
            for unit in range(len(weights)):
                pull = np.float32(penalties[at] / math.sqrt(weights[unit] @ weights[unit] + 1e-6))
                at += 1
                for column in range(weights.shape[1]):
                    by[unit, column] -= pull * weights[unit, column]
        rate, kept = np.float32(rates[step]), np.float32(1 - 1 / len(batches))
        for i in range(len(flat)):
            mean[i] += np.float32(0.1) * (slope[i] - mean[i]) + np.float32(1e-20)
            square[i] += np.float32(0.01) * (slope[i] * slope[i] + np.float32(1e-14) - square[i])
            flat[i] += rate * mean[i] / np.sqrt(square[i])
            averaged[i] = kept * averaged[i] + (_ONE - kept) * flat[i]
