"""The solver's recursion, compiled once for all equations and vectorized across realizations."""

from functools import cache
from typing import Any

import numpy as np
from numba import njit, typeof, types

_VECTOR, _MATRIX, _CUBE = (types.Array(types.float64, ndim, "C") for ndim in (1, 2, 3))
SLOPES = types.void(types.float64, _MATRIX, _CUBE, _VECTOR, _MATRIX)


@cache
def compiled_march() -> Any:
    """The right-hand side is passed by address, which lets Numba keep this code on disk."""
    generator = typeof(np.random.default_rng(0))
    equation = (types.FunctionType(SLOPES), _VECTOR, _VECTOR, _VECTOR, _CUBE, types.intp[::1])
    gains = (_VECTOR, _VECTOR, _CUBE, _CUBE)
    signature = types.void(*equation, *gains, _MATRIX, generator, _CUBE, _MATRIX, _VECTOR)
    return njit(signature, cache=True, error_model="numpy")(_march)


def _march(
    slopes: Any,
    parameters: np.ndarray,
    points: np.ndarray,
    initial: np.ndarray,
    history: np.ndarray,
    delayed: np.ndarray,
    innovation_sd: np.ndarray,
    total_weight: np.ndarray,
    current_weights: np.ndarray,
    lagged_weights: np.ndarray,
    draw_sd: np.ndarray,
    rng: np.random.Generator,
    innovations: np.ndarray,
    first_slopes: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Fill `innovations` (component, padding + knot, realization), which are standardized.

    `history` (knot, lag, component) is NaN once the lagged time is on the grid. `first_slopes`
    receives the first realization's slopes, and `peaks` each component's largest innovation.
    """
    components, length, count = innovations.shape
    knots, lags, _ = lagged_weights.shape
    window = current_weights.shape[2]
    total, state = np.empty((components, count)), np.empty((components, count))
    slope, peak = np.empty((components, count)), np.zeros((components, count))
    current, tails = np.empty((components, 2, count)), np.empty((lags, count))
    lagged = np.full((lags, components, count), np.nan)
    for i in range(components):
        for r in range(count):
            total[i, r] = initial[i]

    for n in range(knots):
        now = length - knots + n
        for i in range(components):
            np.dot(current_weights[n], innovations[i, now - window : now], current[i])
            for r in range(count):
                state[i, r] = total[i, r] - current[i, 1, r]
            sd = draw_sd[n, i]
            if sd > 0:
                for r in range(count):
                    state[i, r] += sd * rng.standard_normal()
        for i in delayed:
            np.dot(lagged_weights[n], innovations[i, n:now], tails)
            for k in range(lags):
                past = history[n, k, i]
                for r in range(count):
                    lagged[k, i, r] = total[i, r] - tails[k, r] if np.isnan(past) else past
        slopes(points[n], state, lagged, parameters, slope)
        scale, weight = 1 / innovation_sd[n], total_weight[n]
        for i in range(components):
            first_slopes[n, i] = slope[i, 0]
            for r in range(count):
                surprise = slope[i, r] - current[i, 0, r]
                innovations[i, now, r] = scale * surprise
                total[i, r] += weight * scale * surprise
                peak[i, r] = max(peak[i, r], abs(surprise))

    for i in range(components):
        for r in range(count):
            peaks[i] = max(peaks[i], peak[i, r])
