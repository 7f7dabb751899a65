"""The compiled loops of a mixture density network (Bishop 1994) with two hidden layers.

Its output is a mixture of normal distributions, which gives the probability of an interval.
"""

import math

import numpy as np
from numba import njit

from stochcal.core.arrays import Floats, Integers

HIDDEN, _ROWS_AT_ONCE = 48, 128
_compiled = njit(
    cache=True,
    nogil=True,
    fastmath={"contract", "reassoc", "arcp", "nsz", "afn"},
    error_model="numpy",
)
_ONE, _HALF = np.float32(1), np.float32(0.5)
_LOG_ROOT_2PI, _ROOT_HALF = 0.5 * math.log(2 * math.pi), math.sqrt(0.5)
# Past this many sds a component's tail is exponential, so that one wild value cannot rule.
_TAIL = 5.0
_NARROW, _MOST_LOG_SD = 0.1, 12.0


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


@_compiled
def _activate(summed: Floats, bias: Floats, out: Floats) -> None:
    """x (1 + x / √(1 + x²)) / 2: a smooth ramp that needs no exponential."""
    for row in range(len(summed)):
        for unit in range(len(bias)):
            x = summed[row, unit] + bias[unit]
            out[row, unit] = _HALF * x * (_ONE + x / np.sqrt(_ONE + x * x))


@_compiled
def _through_activation(summed: Floats, bias: Floats, gradient: Floats) -> None:
    for row in range(len(summed)):
        for unit in range(len(bias)):
            x = summed[row, unit] + bias[unit]
            inverse = _ONE / np.sqrt(_ONE + x * x)
            gradient[row, unit] *= _HALF * (_ONE + x * inverse * (_ONE + inverse * inverse))


@_compiled
def interval(low: float, high: float) -> tuple[float, float, float]:
    """log P(low < Z < high), and its derivatives in Z's mean and log sd."""
    width, middle = high - low, (high + low) / 2
    if width < _NARROW and abs(middle) < _TAIL:
        return math.log(width) - middle**2 / 2 - _LOG_ROOT_2PI, middle, middle**2 - 1
    sign, near = math.copysign(1, middle), abs(middle) - width / 2
    if width < _NARROW or near > _TAIL:
        mass = -math.expm1(-_TAIL * width)
        log_height = _TAIL**2 / 2 - _TAIL * near - _LOG_ROOT_2PI
        by_sd = _TAIL * near - _TAIL * width * (1 - mass) / mass
        return log_height + math.log(mass / _TAIL), sign * _TAIL, by_sd
    far = near + width
    mass = (math.erfc(near * _ROOT_HALF) - math.erfc(far * _ROOT_HALF)) / 2
    at_near = math.exp(-(near**2) / 2 - _LOG_ROOT_2PI) / mass
    at_far = math.exp(-(far**2) / 2 - _LOG_ROOT_2PI) / mass
    return math.log(mass), sign * (at_near - at_far), near * at_near - far * at_far


@_compiled
def _mixture(out: Floats, bias: Floats, low: float, high: float, work: Floats) -> float:
    """The interval's log probability. `work` is left with what its gradient needs."""
    total, top, components = 0.0, -1e300, work.shape[1]
    for k in range(components):
        logit, mean = out[k] + bias[k], out[components + k] + bias[components + k]
        log_sd = out[2 * components + k] + bias[2 * components + k]
        precision = math.exp(-min(max(log_sd, -_MOST_LOG_SD), _MOST_LOG_SD))
        logit = min(max(logit, -30.0), 30.0)
        found, by_mean, by_sd = interval((low - mean) * precision, (high - mean) * precision)
        work[0, k], work[1, k] = math.exp(logit), logit + found
        work[2, k], work[3, k] = by_mean * precision, by_sd * (abs(log_sd) < _MOST_LOG_SD)
        total, top = total + work[0, k], max(top, work[1, k])
    joint = 0.0
    for k in range(components):
        work[1, k] = math.exp(work[1, k] - top)
        joint += work[1, k]
    for k in range(components):
        work[0, k] /= total
        work[1, k] /= joint
    return top + math.log(joint / total)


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
    found, work = np.empty(low.shape), np.empty((4, components))
    # A product of matrices has a cost of its own, which short series must share.
    together = _ROWS_AT_ONCE // rows + 1
    for each in range(sets):
        for start in range(0, variants, together):
            some = varying[each, start : start + together]
            summed = some.reshape(-1, some.shape[2]) @ first[: some.shape[2]]
            hidden = np.empty_like(summed)
            for variant in range(len(some)):
                its = slice(variant * rows, (variant + 1) * rows)
                np.add(summed[its], own[each], summed[its])
                _activate(summed[its], shared[each, start + variant], hidden[its])
            _activate(np.dot(hidden, second, summed), second_bias, hidden)
            out = hidden @ third
            for row in range(len(out)):
                at = each, start + row // rows, row % rows
                found[at] = _mixture(out[row], third_bias, low[at], high[at], work)
    return found


@_compiled
def gradient(
    flat: Floats, components: int, inputs: Floats, low: Floats, high: Floats, into: Floats
) -> float:
    """The mean log probability of a batch. Its gradient is written `into`."""
    first, second, third, second_bias, third_bias = layers(flat, components)
    by_first, by_second, by_third, by_second_bias, by_third_bias = layers(into, components)
    none, count = np.zeros(HIDDEN, np.float32), len(inputs)
    lower_sum = inputs @ first
    lower, upper = np.empty_like(lower_sum), np.empty_like(lower_sum)
    _activate(lower_sum, none, lower)
    upper_sum = lower @ second
    _activate(upper_sum, second_bias, upper)
    out, work, total = upper @ third, np.empty((4, components)), 0.0
    for row in range(count):
        total += _mixture(out[row], third_bias, low[row], high[row], work)
        for k in range(components):
            share = work[1, k] / count if work[1, k] > 1e-12 else 0.0  # Denormals are slow.
            out[row, k] = share - work[0, k] / count
            out[row, components + k] = share * work[2, k]
            out[row, 2 * components + k] = share * work[3, k]
    ones = np.ones(count, np.float32)
    np.dot(upper.T, out, by_third)
    np.dot(ones, out, by_third_bias)
    back = out @ third.T
    _through_activation(upper_sum, second_bias, back)
    np.dot(lower.T, back, by_second)
    np.dot(ones, back, by_second_bias)
    back = back @ second.T
    _through_activation(lower_sum, none, back)
    np.dot(inputs.T, back, by_first)
    return total / count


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
