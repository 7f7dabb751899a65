"""The kernel's factors and slopes. With few settings, NumPy would spend its time on overhead."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.compiled import compiled, summing


@compiled
def sides(
    inputs: Floats, rates: Floats, lengths: Floats, trend: float
) -> tuple[Floats, Floats, Floats]:
    """`left`, `right` and `features`, with a row for each input.

    left · right′ = 1 + |(u − u′) / lengths|² / 2, and features · features′ = 1 + trend u·u′ / p.
    """
    count, size = inputs.shape
    left, right = np.empty((count, size + 2)), np.empty((count, size + 2))
    features, slope = np.empty((count, size + 1)), np.sqrt(trend / size)
    for i in range(count):
        half = 0.0
        for k in range(size):
            warped = np.expm1(rates[k] * inputs[i, k]) / rates[k]
            scaled = warped / lengths[k]
            left[i, k], right[i, k], features[i, k] = scaled, -scaled, slope * warped
            half += scaled * scaled / 2
        left[i, size], right[i, size], features[i, size] = half, 1.0, 1.0
        left[i, size + 1], right[i, size + 1] = 1.0, 1 + half
    return left, right, features


@summing
def slopes(
    inputs: Floats,
    rates: Floats,
    lengths: Floats,
    variance: float,
    trend: float,
    left: Floats,
    local: Floats,
    precision: Floats,
    solved: Floats,
) -> Floats:
    """Of −log p(targets), in the log lengths, the rates, the log variance and trend, and a nugget.

    Only the upper triangle of `precision` is read. `solved` is the precision times the targets.
    """
    (count, size), columns = inputs.shape, solved.shape[1]
    slope, by_distance = np.dot(solved, solved.T), np.empty((count, count))
    found, totals = np.zeros(2 * size + 3), np.empty(count)
    for i in range(count):
        for j in range(i, count):
            slope[i, j] = slope[j, i] = (columns * precision[i, j] - slope[i, j]) / 2
    for i in range(count):
        weighted = total = 0.0
        for j in range(count):
            weighted += slope[i, j] * local[i, j]
            by_distance[i, j] = slope[i, j] * local[i, j] * local[i, j]
            total += by_distance[i, j]
        totals[i] = total
        found[-3] += weighted
        found[-1] += slope[i, i]
    pulled, along = np.dot(by_distance, left), np.dot(slope, left)
    for i in range(count):
        for k in range(size):
            scaled, length, rate = left[i, k], lengths[k], rates[k]
            warped = scaled * length
            by_scaled = 2 / variance * (pulled[i, k] - totals[i] * scaled)
            by_trend = trend / size * along[i, k] * length
            by_rate = (inputs[i, k] * (rate * warped + 1) - warped) / rate
            found[k] -= by_scaled * scaled
            found[size + k] += (by_scaled / length + 2 * by_trend) * by_rate
            found[-2] += by_trend * warped
    return found
