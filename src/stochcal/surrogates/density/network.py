"""A network from a value's features and the parameters to that value's distribution."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.likelihood.families import quantile_residuals
from stochcal.sampling.population import resample
from stochcal.surrogates.density import kernels
from stochcal.surrogates.gp.regression import Scaling

_BATCH, _RATE, _PENALTY = 256, 0.01, 0.15
_CHECKS, _PATIENCE, _MOST_CHECKED = 20, 5, 10_000
_FEWEST_STEPS, _VALUES_PER_STEP = 4000, 8
# Many runs of a few values can afford a finer mixture.
_COMPONENTS, _FINER, _MANY_RUNS, _FEW_ROWS = 3, 8, 1500, 8


class Cases(NamedTuple):
    """Sets of data, each under some variants of the parameters, each with a row per value."""

    varying: Floats
    """Sets × variants × rows × features."""
    fixed: Floats
    """Sets × rows × features."""
    inputs: Floats
    """Sets × variants × parameters."""
    low: Floats
    """With `high`, the ends of each value's interval: sets × (variants or 1) × rows."""
    high: Floats


@stored("network", "scalings linear sd components weights")
class Network:
    """It models what a linear regression leaves, so that a trend costs it nothing."""

    scalings: tuple[Scaling, ...]
    linear: Floats
    """The coefficients of the three kinds of feature in turn, and of a constant."""
    sd: float
    components: int
    weights: Floats

    def log_probabilities(self, cases: Cases) -> Floats:
        """Sets × variants × rows."""
        varying, fixed, inputs = _standard(self.scalings, cases)
        ends = np.cumsum([varying.shape[-1], fixed.shape[-1]])
        (a, b, c), first = (
            np.split(self.linear, ends),
            kernels.layers(self.weights, self.components)[0],
        )
        trend = np.dot(varying.reshape(-1, len(a)), a).reshape(varying.shape[:-1])
        trend += (fixed @ b)[:, None] + (inputs @ c)[..., None]
        return kernels.log_probabilities(
            self.weights,
            self.components,
            fixed @ first[ends[0] : ends[1]],
            inputs @ first[ends[1] :],
            varying,
            (cases.low - trend) / self.sd,
            (cases.high - trend) / self.sd,
        )

    def normal_scores(self, cases: Cases) -> Floats:
        ends = cases.low - 1e4 * self.sd, cases.low, cases.high, cases.high + 1e4 * self.sd
        parts = (cases._replace(low=low, high=high) for low, high in pairwise(ends))
        return quantile_residuals(*map(self.log_probabilities, parts))


def _standard(scalings: tuple[Scaling, ...], cases: Cases) -> tuple[Floats, Floats, Floats]:
    varying, fixed, inputs = (
        kernels.standardised(
            np.require(columns, requirements=["C", "W"]), scaling.centre, scaling.sd
        )
        for scaling, columns in zip(scalings, cases, strict=False)
    )
    return varying, fixed, np.concatenate([inputs, np.ones_like(inputs[..., :1])], axis=-1)


class Trainer:
    """Cases of one variant each, made ready for any number of networks."""

    def __init__(self, cases: Cases, weight: Floats, runs: float, has_trend: bool = True) -> None:
        """The cases are worth this many independent `runs`."""
        self.weight, self.has_trend = weight, has_trend
        self.low, self.high, self.rows = cases.low.ravel(), cases.high.ravel(), cases.low.shape[2]
        self.values, count = int(runs * self.rows), max(_MOST_CHECKED // self.rows, 200)
        some = resample(weight, 0.5, count)
        flat = (each[some].reshape(-1, each.shape[-1]).astype(float) for each in cases[:3])
        self.scalings = tuple(map(Scaling.of, flat))
        varying, fixed, inputs = _standard(self.scalings, cases)
        columns = varying[:, 0], fixed, inputs.repeat(self.rows, axis=1)
        self.columns = np.concatenate(columns, axis=2).reshape(len(self.low), -1)

    def fit(self, held_out: Flags, steps: int, rng: np.random.Generator) -> Network:
        """Stops when the held-out cases stop gaining."""

        def rows(chosen: Flags, count: int) -> Integers:
            weight = self.weight * chosen
            cases = rng.permutation(resample(weight, rng.random(), count))
            return cases * self.rows + rng.integers(self.rows, size=count)

        linear, sd = self._regression(rows(~held_out, _MOST_CHECKED))
        trend, count = self.columns @ linear.astype(np.float32), self.columns.shape[1]
        low, high = (self.low - trend) / sd, (self.high - trend) / sd
        components = (
            _FINER if self.rows <= min(_FEW_ROWS, self.values / _MANY_RUNS) else _COMPONENTS
        )
        state = np.zeros((4, kernels.size(count, components)), np.float32)
        state[[0, 3]], state[2] = _initial(count, components, rng), 1e-3
        checked = rows(held_out, min(_MOST_CHECKED, 4 * self.rows * int(held_out.sum())))
        check, unused = (self.columns[checked], low[checked], high[checked]), state[0].copy()
        # Few values are soon learnt, and their gradient is the noisier.
        steps = min(steps, max(self.values // _VALUES_PER_STEP, _FEWEST_STEPS))
        penalties = np.repeat([1, 0.5], [count, 2 * kernels.HIDDEN]) * _PENALTY / self.values**0.5
        if not self.has_trend:  # Then θ acts only through the network, and must not be shrunk.
            penalties[count - len(self.scalings[2].sd) - 1 : count] = 0
        scores, best = [], state[3]
        for rates in np.array_split(_RATE * np.cos(np.linspace(0, 1.45, steps)) ** 2, _CHECKS):
            batches = rows(~held_out, len(rates) * _BATCH).reshape(-1, _BATCH)
            kernels.climb(state, components, self.columns, low, high, batches, rates, penalties)
            scores.append(kernels.gradient(state[3], components, *check, unused))
            if scores[-1] == max(scores):
                best = state[3].copy()
            elif len(scores) - np.argmax(scores) > _PATIENCE:
                break
        return Network(self.scalings, linear, sd, components, best)

    def _regression(self, rows: Integers) -> tuple[Floats, float]:
        columns, low, high = self.columns[rows].astype(float), self.low[rows], self.high[rows]
        ridge = np.diag(
            [*[len(rows) * (1e-4 if self.has_trend else 1e9)] * (columns.shape[1] - 1), 0]
        )
        linear = np.linalg.solve(columns.T @ columns + ridge, columns.T @ (low + high) / 2)
        left = (low + high) / 2 - columns @ linear
        return linear, float(np.hypot(left.std(), np.mean(high - low) / 4))


def _initial(inputs: int, components: int, rng: np.random.Generator) -> Floats:
    """Its output is near a standard normal, with components that differ."""
    flat = np.zeros(kernels.size(inputs, components), np.float32)
    first, second, third, _, bias = kernels.layers(flat, components)
    for weights, gain in ((first, 1), (second, 1), (third, 0.05)):
        weights[:] = rng.normal(0, gain / np.sqrt(len(weights)), weights.shape)
    bias.reshape(3, -1)[1:] = np.linspace([-0.3, -0.5], [0.3, 0.2], components).T
    return flat
