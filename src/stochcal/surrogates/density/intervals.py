"""The probability of an interval under a mixture of normal distributions, and its gradient."""

import math

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.core.compiled import compiled
from stochcal.core.lanes import (
    WIDTH,
    Lanes,
    absolute,
    anywhere,
    clip,
    exp,
    full,
    inlined,
    load,
    log,
    polynomial,
    store,
    where,
)

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
# Past this many sds a component's tail is exponential, so that one wild value cannot rule.
_TAIL = 5.0
_NARROW, _MOST_LOG_SD, _MOST_LOGIT = 0.1, 12.0, 30.0
# Mills's ratio over t = 4 / (4 + z), as a polynomial in t that is right to nine digits.
_MILLS = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda t: special.erfcx((4 / t - 4) / math.sqrt(2)) * math.sqrt(math.pi / 2) / t, 13, (0, 1)
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@inlined
def _density_and_tail(z: Lanes) -> tuple[Lanes, Lanes]:
    density, t = exp(-0.5 * z * z - _LOG_ROOT_2PI), 4 / (4 + absolute(z))
    beyond = density * t * polynomial(t, _MILLS)
    return density, where(z < 0, 1 - beyond, beyond)


@inlined
def _interval(middle: Lanes, width: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Its standard normal probability b exp(a); its log's slopes in the mean and the log sd."""
    size, sign = absolute(middle), where(middle < 0, -1, 1)
    near, square = size - 0.5 * width, middle * middle
    exponent, factor, by_mean, by_sd = -0.5 * square - _LOG_ROOT_2PI, width, middle, square - 1
    is_wide = width > _NARROW
    is_far = where(is_wide, near, size) > _TAIL
    if anywhere(is_wide):
        far = near + width
        at_near, past_near = _density_and_tail(near)
        at_far, past_far = _density_and_tail(far)
        mass = past_near - past_far
        at_near, at_far = at_near / mass, at_far / mass
        exponent, factor = where(is_wide, 0, exponent), where(is_wide, mass, factor)
        by_mean = where(is_wide, sign * (at_near - at_far), by_mean)
        by_sd = where(is_wide, near * at_near - far * at_far, by_sd)
    if anywhere(is_far):
        decay = _TAIL * width
        mass = where(decay < 1e-5, decay * (1 - 0.5 * decay), 1 - exp(0 - decay))
        exponent = where(is_far, _TAIL**2 / 2 - _TAIL * near - _LOG_ROOT_2PI, exponent)
        factor, by_mean = where(is_far, mass / _TAIL, factor), where(is_far, sign * _TAIL, by_mean)
        by_sd = where(is_far, _TAIL * near - decay * (1 - mass) / mass, by_sd)
    return exponent, factor, by_mean, by_sd


@compiled
def log_masses(low: Floats, high: Floats) -> Floats:
    """Under a standard normal, for ends of one shape."""
    starts, ends, found = low.flatten(), high.flatten(), np.empty(low.size)
    for at in range(0, len(found), WIDTH):
        start, end = load(starts, (at,)), load(ends, (at,))
        exponent, factor, _, _ = _interval(0.5 * (start + end), end - start)
        store(found, (at,), where(factor < 1e-300, -np.inf, exponent + log(factor)))
    return found.reshape(low.shape)


@compiled
def log_probabilities(out: Floats, bias: Floats, low: Floats, high: Floats) -> Floats:
    """`out` plus `bias` holds the logits, the means and the log sds, with a column per interval.

    It is left with the gradient of each interval's log probability.
    """
    count, found = len(out) // 3, np.empty(len(low))
    work = np.empty((5, count, WIDTH))
    odds, joint, factors, by_mean, by_sd = work[0], work[1], work[2], work[3], work[4]
    for at in range(0, len(low), WIDTH):
        start, end = load(low, (at,)), load(high, (at,))
        top, all_odds, total = full(-np.inf), full(0), full(0)
        for k in range(count):
            logit = clip(load(out, (k, at)) + bias[k], -_MOST_LOGIT, _MOST_LOGIT)
            mean = load(out, (count + k, at)) + bias[count + k]
            log_sd = load(out, (2 * count + k, at)) + bias[2 * count + k]
            precision = exp(0 - clip(log_sd, -_MOST_LOG_SD, _MOST_LOG_SD))
            own = _interval((0.5 * (start + end) - mean) * precision, (end - start) * precision)
            store(odds, (k,), exp(logit))
            height = logit + own[0]
            store(joint, (k,), height)
            store(factors, (k,), own[1])
            store(by_mean, (k,), own[2] * precision)
            store(by_sd, (k,), where(absolute(log_sd) < _MOST_LOG_SD, own[3], 0))
            all_odds, top = all_odds + load(odds, (k,)), where(height > top, height, top)
        for k in range(count):
            store(joint, (k,), exp(load(joint, (k,)) - top) * load(factors, (k,)))
            total += load(joint, (k,))
        over_total, over_odds = 1 / total, 1 / all_odds
        store(found, (at,), where(total < 1e-300, -np.inf, top + log(total * over_odds)))
        for k in range(count):
            share = load(joint, (k,)) * over_total
            is_felt = share > 1e-12  # Subnormal numbers are slow.
            store(out, (k, at), where(is_felt, share, 0) - load(odds, (k,)) * over_odds)
            store(out, (count + k, at), where(is_felt, share * load(by_mean, (k,)), 0))
            store(out, (2 * count + k, at), where(is_felt, share * load(by_sd, (k,)), 0))
    return found
