"""Continue the realization that was observed, from runs that each had a past of their own.

The futures are regressed on θ and on a few summaries of the past, among the runs whose past is most
like the observed one. That gives a mean, to which their residuals are added (Beaumont et al. 2002).
One regression serves every output of every scenario, which keeps their differences sharp.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.data.transforms import TRANSFORMS, Transform
from stochcal.sampling.population import resample
from stochcal.surrogates.gp.regression import Scaling

_MOST_LAGS, _MOST_TOTALLED, _MEMORIES = 100, 6, (0.5, 0.8, 0.95)
# The runs that each summary needs, and the χ² by which one must improve some output.
_RUNS_A_SUMMARY, _SIGNIFICANT = 12, 14
_SHARES, _FEWEST_NEAR, _TESTED_SHARE = (0.5, 0.25, 0.12), 80, 0.1
# How far a summary of the observed past may lie, in the runs' sds.
_FARTHEST = 4
# By which a narrower fit must win. With one, chance often narrows a straight line.
_STANDARD_ERRORS = 2
_INDICES, _MOST_OUTPUTS, _MOST_CHOSEN = 3, 300, 40
# Outputs that are never negative are continued as roots if their sd is this share of their mean.
_SKEWED = 0.3


def summariser(series: Integers) -> Floats:
    """Observations × summaries: the latest values of each series, its means and its total.

    Then the differences of the totals, which are the stocks between flows.
    """
    groups = [np.flatnonzero(series == each) for each in np.unique(series)]
    columns, totals = [], []
    for rows in groups:
        age = np.full(len(series), np.inf)
        age[rows] = np.arange(len(rows))[::-1]
        columns += [
            1.0 * (age == lag) for lag in range(min(len(rows), -(-_MOST_LAGS // len(groups))))
        ]
        columns += [memory**age for memory in _MEMORIES]
        totals.append(1.0 * np.isfinite(age))
    stocks = [first - second for first, second in combinations(totals[:_MOST_TOTALLED], 2)]
    found = np.column_stack([*columns, *totals, *stocks])
    return found[:, np.sort(np.unique(found, axis=1, return_index=True)[1])]


@dataclass(frozen=True)
class Scale:
    """The scale on which one state's outputs are regressed. Counts stay counts, and signs stay."""

    rows: Integers
    transform: Transform
    is_whole: bool
    least: float

    @classmethod
    def of(cls, rows: Integers, values: Floats, name: str = "none", is_mean: bool = False) -> Scale:
        """`values` are outputs × runs, and `name` is a transform that they have yet to take."""
        own = values[rows]
        is_skewed = own.min() >= 0 and (own.std(axis=1) > _SKEWED * own.mean(axis=1)).any()
        name = "none" if is_mean else "sqrt" if name == "none" and is_skewed else name
        is_whole = bool((own % 1 == 0).all()) and not is_mean
        return cls(rows, TRANSFORMS[name], is_whole, 0 if own.min() >= 0 else -np.inf)


def to_scales(scales: list[Scale], values: Floats) -> Floats:
    found = values.copy()
    for each in scales:
        found[each.rows] = each.transform.continued(values[each.rows] + each.is_whole / 2)
    return found


def from_scales(scales: list[Scale], values: Floats, uniform: Floats) -> Floats:
    """Counts are rounded at random, by these `uniform` numbers, so that their mean holds."""
    found = values.copy()
    for each in scales:
        own = np.maximum(each.transform.back(values[each.rows]) - each.is_whole / 2, each.least)
        found[each.rows] = np.floor(own + uniform[each.rows]) if each.is_whole else own
    return found


class Pasts(NamedTuple):
    """A row for each run, or for each draw."""

    theta: Floats
    summaries: Floats

    @classmethod
    def of(cls, theta: Floats, observations: Floats, weights: Floats) -> Pasts:
        """From observations × rows, and the weights of their `summariser`."""
        sums = np.broadcast_to(observations.T @ weights, (len(theta), weights.shape[1]))
        return cls(theta, np.hstack([sums, np.sign(sums) * np.sqrt(np.abs(sums))]))


@dataclass(frozen=True)
class Continuation:
    weights: Floats
    """Of the runs."""
    features: _Features
    coefficients: Floats
    residuals: Floats
    """Runs × outputs, enlarged to the size of a new run's."""
    held_out: Floats
    """Each run's errors, were it left out."""
    effects: Floats
    """From the features to the main ways in which a past moves the future."""
    centre: Floats
    """The features of the observed past."""

    def mean(self, pasts: Pasts) -> Floats:
        return self.features(pasts) @ self.coefficients

    def noise(self, count: int, rng: np.random.Generator) -> Floats:
        """The near runs' own θ would count the data twice, so their residuals go to any θ."""
        return self.residuals[rng.permutation(resample(self.weights, rng.random(), count))]

    def indices(self, pasts: Pasts) -> Floats:
        return (self.features(pasts) - self.centre) @ self.effects

    def beats(self, other: Continuation, tested: Floats) -> bool:
        """By the held-out log density of the runs, with these weights."""

        def scores(fit: Continuation) -> Floats:
            variance = np.average(fit.residuals**2, 0, fit.weights) + floor
            return -np.mean(fit.held_out**2 / variance + np.log(variance), axis=1)

        floor = 1e-4 * np.mean(other.residuals**2, axis=0) + 1e-300
        gains = scores(self) - scores(other)
        mean = np.average(gains, weights=tested)
        return bool(
            mean > _STANDARD_ERRORS * np.linalg.norm(tested * (gains - mean)) / tested.sum()
        )


def fit_continuation(
    runs: Pasts, observed: Pasts, futures: Floats, weights: Floats
) -> Continuation:
    """`futures` are runs × outputs. The fit narrows to the runs most like those `observed`."""
    features = _Features((Scaling.of(runs.theta), Scaling.of(runs.summaries)))
    best = fit = _fit(features, runs, observed, futures, weights)
    for share in _SHARES:
        if not fit.effects.any() or share * weights.sum() < _FEWEST_NEAR:
            break
        distances = np.linalg.norm(fit.indices(runs), axis=1)
        reach, tested = np.quantile(
            distances, [share, _TESTED_SHARE], weights=weights, method="inverted_cdf"
        )
        near = weights * 0.5 ** (distances / (reach + 1e-12)) ** 6
        fit = _fit(replace(features, wider=fit), runs, observed, futures, near)
        if fit.beats(best, weights * (distances <= tested)):
            best = fit
    return best


@dataclass(frozen=True)
class _Features:
    """A constant, θ, and the chosen summaries."""

    scalings: tuple[Scaling, Scaling]
    wider: Continuation | None = None
    """Its indices give curvature, as products with themselves and with θ."""
    chosen: list[int] | slice = field(default_factory=lambda: slice(None))

    def __call__(self, pasts: Pasts) -> Floats:
        theta, summaries = (scaling(own) for scaling, own in zip(self.scalings, pasts, strict=True))
        if self.wider:
            curves = _products(self.wider.indices(pasts), theta)
        else:
            curves = _products(theta[:, : _INDICES * 2], theta[:, :0])
        candidates = np.hstack([summaries, curves])
        return np.column_stack([np.ones(len(theta)), theta, candidates[:, self.chosen]])


def _fit(
    features: _Features, runs: Pasts, observed: Pasts, futures: Floats, weights: Floats
) -> Continuation:
    root, start = np.sqrt(weights)[:, None], runs.theta.shape[1] + 1
    some = futures[:, :: -(-futures.shape[1] // _MOST_OUTPUTS)]
    chosen = _selected(features(runs), features(observed), start, some, weights)
    features = replace(features, chosen=chosen)
    design, centre = features(runs), features(observed).mean(axis=0)
    inverse = np.linalg.pinv(design * root, rcond=1e-8)
    coefficients, leverage = inverse @ (futures * root), np.vecdot(design * root, inverse.T)
    errors, room = futures - design @ coefficients, np.maximum(1 - leverage, 0.1)[:, None]
    sd = np.sqrt(np.average((futures - np.average(futures, 0, weights)) ** 2, 0, weights))
    effects = coefficients / np.where(sd > 0, sd, np.inf)
    effects[:start] = 0
    axes = np.linalg.svd((design - centre) * root @ effects, full_matrices=False)[2][:_INDICES]
    effects = effects @ axes.T / np.sqrt(len(sd))
    residuals = errors / np.sqrt(room)
    return Continuation(weights, features, coefficients, residuals, errors / room, effects, centre)


def _products(indices: Floats, theta: Floats) -> Floats:
    first, second = np.triu_indices(indices.shape[1])
    return np.hstack([indices[:, first] * indices[:, second], indices[:, :1] * theta])


def _selected(
    runs: Floats, observed: Floats, start: int, targets: Floats, weights: Floats
) -> list[int]:
    """Forward selection, of the column past `start` that explains most of what a target has left.

    A smooth simulator's pasts all but determine one another. An observed past that strays from
    them in what a column adds would be extrapolated without limit, so that column is passed over.
    """
    root, worth = (
        np.sqrt(weights / weights.sum())[:, None],
        weights.sum() ** 2 / (weights @ weights),
    )
    (base, candidates), targets = np.split(runs * root, [start], axis=1), targets * root
    sizes, floor = (candidates**2).sum(axis=0), 1e-12 * (targets**2).sum(axis=0) + 1e-300
    inverse = np.linalg.pinv(base)
    observed = observed[:, start:] - observed[:, :start] @ (inverse @ candidates)
    candidates, targets = (own - base @ (inverse @ own) for own in (candidates, targets))
    chosen: list[int] = []
    while len(chosen) < min(float(worth) / _RUNS_A_SUMMARY, _MOST_CHOSEN):
        left = (candidates**2).sum(axis=0)
        is_within = (observed**2).mean(axis=0) <= _FARTHEST**2 * left
        left = np.where((left > 1e-8 * sizes) & is_within, left, np.inf)
        shares = (candidates.T @ targets) ** 2 / left[:, None] / ((targets**2).sum(axis=0) + floor)
        best = int(shares.max(axis=1).argmax())
        if worth * shares[best].max() < _SIGNIFICANT:
            break
        column, slopes = candidates[:, best], candidates[:, best] @ candidates / left[best]
        targets = targets - np.outer(column, column @ targets / left[best])
        candidates, observed = (
            own - np.outer(own[:, best], slopes) for own in (candidates, observed)
        )
        chosen.append(best)
    return chosen
