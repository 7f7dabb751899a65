"""The likelihood of y = κ max(X, 0) + δ + ε, for one state whose X is a Gaussian process.

A filter keeps X and δ Gaussian by matching their moments after each observation (Opper 1998).
Away from the floor it is Kalman's, and exact.
"""

import math

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.compiled import compiled
from stochcal.likelihood.filtering import StateForm
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.recursions import assimilate, forecast
from stochcal.likelihood.terms import Process

_TINY, _CERTAIN, _FARTHEST = 1e-14, 8, 30
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def log_likelihood(model: ObservationModel, unfloored: Moments, values: Values) -> Floats:
    ((name, state),), shape = model.states.items(), unfloored.mean.shape
    (noise,) = unfloored.terms_of(name)
    assert isinstance(noise, Process)
    form = StateForm.of([noise, *state.delta_terms(values, shape[1])], np.empty((0, *shape)))
    is_own = np.arange(form.loadings.shape[1]) < len(noise.stationary)
    data = model.data(values) - state.nuisances.discrepancy.mean
    given = data, unfloored.mean, state.nuisances.kappa.of(values), state.error_sd(values) ** 2
    found = _filter(
        form.transitions,
        form.step,
        form.stationary,
        form.loadings,
        is_own[:, None] * 1.0,
        np.array([np.broadcast_to(each, shape) for each in given]),
        form.white,
    )
    return np.where(np.isfinite(found), found, -np.inf)


@compiled
def _filter(
    transitions: Floats,
    step: Integers,
    stationary: Floats,
    loadings: Floats,
    is_own: Floats,
    given: Floats,
    white: Floats,
) -> Floats:
    """`is_own` flags X's part of the state; the rest is δ's."""
    count, size, batch = loadings.shape
    state, explained = np.zeros((size, batch)), np.zeros((size, size, batch))
    gains, total = np.empty((3, size, batch)), np.zeros(batch)
    slopes, curvatures = np.zeros((3, batch)), np.empty((3, batch))
    still = np.eye(len(stationary)).repeat(batch).reshape(transitions.shape[1:])
    for n in range(count):
        means, variances = np.zeros((2, batch)), np.zeros((2, batch))
        parts = loadings[n] * is_own, loadings[n] * (1 - is_own)
        for k, moved in enumerate((transitions[step[n]], still)):
            forecast(
                moved, stationary, parts[k], state, explained, gains[k], means[k], variances[k]
            )
        between, gains[2] = (parts[1] * gains[0]).sum(axis=0), gains[0] + gains[1]
        for b in range(batch):
            y, mean, kappa, error = given[:, n, b]
            found, slopes[0, b], slopes[1, b], of_x, of_both, of_delta = _observed(
                y - means[1, b],
                mean + means[0, b],
                kappa,
                (variances[0, b], between[b], variances[1, b] + white[n, b] + error),
            )
            total[b] += found
            # Any symmetric 2 × 2 matrix is a sum of squares along X, δ and X + δ.
            curvatures[0, b], curvatures[1, b] = of_x - of_both, of_delta - of_both
            curvatures[2, b] = of_both
        for k in range(3):
            assimilate(gains[k], slopes[k], curvatures[k], state, explained)
    return total


type _Derivatives = tuple[float, float, float, float, float, float]
"""log Z; its slopes in the means of X and of the rest; minus its three second derivatives."""


@compiled
def _observed(y: float, mean: float, kappa: float, spread: tuple[float, ...]) -> _Derivatives:
    """y = κ max(X, 0) + a rest of mean 0. `spread`: X's variance, their covariance, the rest's."""
    above, below = _side(y, mean, kappa, 1, spread), _side(y, mean, 0.0, -1, spread)
    both = np.logaddexp(above[0], below[0])
    p, q = math.exp(above[0] - both), math.exp(below[0] - both)
    by_x, by_rest = above[1] - below[1], above[2] - below[2]
    return (
        both,
        p * above[1] + q * below[1],
        p * above[2] + q * below[2],
        p * above[3] + q * below[3] - p * q * by_x**2,
        p * above[4] + q * below[4] - p * q * by_x * by_rest,
        p * above[5] + q * below[5] - p * q * by_rest**2,
    )


@compiled
def _side(
    y: float, mean: float, slope: float, sign: int, spread: tuple[float, ...]
) -> _Derivatives:
    """The density of y = slope X + the rest, times the chance that X then has this sign."""
    of_x, between, of_rest = spread
    with_y = slope * of_x + between
    precision = 1 / max(slope * (with_y + between) + of_rest, _TINY)
    residual, gain = y - slope * mean, with_y * precision
    unit = sign / math.sqrt(max(of_x - with_y * gain, _TINY))
    log_chance, rise, bend = _log_normal_cdf(unit * (mean + gain * residual))
    by_x, by_rest, pull = unit * (1 - gain * slope), -unit * gain, residual * precision
    return (
        log_chance + (math.log(precision) - residual * pull) / 2 - _LOG_ROOT_2PI,
        slope * pull + rise * by_x,
        pull + rise * by_rest,
        slope**2 * precision + bend * by_x**2,
        slope * precision + bend * by_x * by_rest,
        precision + bend * by_rest**2,
    )


@compiled
def _log_normal_cdf(z: float) -> tuple[float, float, float]:
    """With its derivative, and minus its second."""
    if z > _CERTAIN:
        return 0.0, 0.0, 0.0
    log_density = -(z**2) / 2 - _LOG_ROOT_2PI
    if z < -_FARTHEST:
        return log_density - math.log(-z - 1 / z), -z - 1 / z, 1 - 1 / z**2
    log_chance = math.log(math.erfc(-z / math.sqrt(2)) / 2)
    rise = math.exp(log_density - log_chance)
    return log_chance, rise, rise * (rise + z)
