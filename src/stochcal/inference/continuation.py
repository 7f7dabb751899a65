"""Continue the realization that was observed, from runs that each had a past of their own.

The futures are regressed on θ and on a few summaries of the past, among the runs whose past is most
like the observed one. That gives a mean, to which their residuals are added (Beaumont et al. 2002).
One regression serves every output of every scenario, which keeps their differences sharp.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.sampling.population import resample
from stochcal.surrogates.gp.regression import Scaling

_MOST_LAGS, _MOST_TOTALLED, _MEMORIES = 100, 6, (0.5, 0.8, 0.95)
# The runs that each summary needs, and the χ² by which one must improve some output.
_RUNS_A_SUMMARY, _SIGNIFICANT = 12, 14
_SHARES, _FEWEST_NEAR, _TESTED_SHARE = (0.5, 0.25, 0.12), 80, 0.1
_INDICES, _MOST_OUTPUTS = 3, 300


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
    return np.column_stack([*columns, *totals, *stocks])


def continued(
    theta: Floats, pasts: Floats, observed: Floats, futures: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean of the futures given each θ and the `observed` summaries; and a residual for each.

    Rows are runs. `pasts` are the runs' own summaries.
    """
    scaling, standard = Scaling.of(pasts), Scaling.of(theta)(theta)
    regression = _Regression(standard, scaling(pasts), scaling(observed), futures)
    best = fit = regression.fit(np.ones(len(theta)))
    for share in _SHARES if fit.chosen else ():
        if share * len(theta) < _FEWEST_NEAR:
            break
        distances = fit.distances()
        fit = regression.fit(0.5 ** (distances / (np.quantile(distances, share) + 1e-12)) ** 6, fit)
        if fit.beats(best, distances <= np.quantile(distances, _TESTED_SHARE)):
            best = fit
    if not np.ptp(best.weights):
        return best.at_observed, best.residuals
    # The near runs' own θ would count the data twice, so their residuals go to any θ.
    return best.at_observed, best.residuals[rng.permutation(resample(best.weights, 0.5))]


@dataclass(frozen=True)
class _Fit:
    weights: Floats
    chosen: list[int]
    at_observed: Floats
    residuals: Floats
    """Enlarged to the size of a new run's."""
    held_out: Floats
    indices: Floats
    """The main ways in which each run's past moves its future from the observed one's."""
    observed_indices: Floats

    def distances(self) -> Floats:
        return np.linalg.norm(self.indices, axis=1)

    def beats(self, other: _Fit, tested: np.ndarray) -> bool:
        """By the held-out log density of the runs nearest the observed past."""

        def scores(fit: _Fit) -> Floats:
            variance = np.average(fit.residuals**2, 0, fit.weights) + floor
            return -np.mean(fit.held_out[tested] ** 2 / variance + np.log(variance), axis=1)

        floor = 1e-4 * np.mean(other.residuals**2, axis=0) + 1e-300
        gains = scores(self) - scores(other)
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


@dataclass(frozen=True)
class _Regression:
    theta: Floats
    pasts: Floats
    observed: Floats
    futures: Floats

    def fit(self, weights: Floats, wider: _Fit | None = None) -> _Fit:
        """A `wider` fit's indices give curvature, as products with themselves and with θ."""
        pasts, observed, count = self.pasts, self.observed, len(weights)
        if wider:
            pasts, observed = (
                np.hstack([own, _products(indices, self.theta)])
                for own, indices in ((pasts, wider.indices), (observed, wider.observed_indices))
            )
        else:
            squares = _products(self.theta[:, : _INDICES * 2], self.theta[:, :0])
            pasts, observed = np.hstack([pasts, squares]), np.hstack([observed, squares])
        base, root = np.column_stack([np.ones(count), self.theta]), np.sqrt(weights)[:, None]
        worth = float(weights.sum() ** 2 / (weights @ weights))
        some = self.futures[:, :: -(-self.futures.shape[1] // _MOST_OUTPUTS)]
        chosen = _selected(base * root, pasts * root, some * root, worth)
        design, wanted = (np.hstack([base, own[:, chosen]]) for own in (pasts, observed))
        inverse = np.linalg.pinv(design * root, rcond=1e-8)
        coefficients, leverage = (
            inverse @ (self.futures * root),
            np.vecdot(design * root, inverse.T),
        )
        errors, room = self.futures - design @ coefficients, np.maximum(1 - leverage, 0.1)[:, None]
        sd = np.sqrt(
            np.average((self.futures - np.average(self.futures, 0, weights)) ** 2, 0, weights)
        )
        effects = coefficients / np.where(sd > 0, sd, np.inf)
        centre = np.hstack([np.zeros(base.shape[1]), observed[:, chosen].mean(axis=0)])
        own, theirs = (
            (x - centre)[:, base.shape[1] :] @ effects[base.shape[1] :] for x in (design, wanted)
        )
        axes = np.linalg.svd(own * root, full_matrices=False)[2][:_INDICES].T / np.sqrt(len(sd))
        return _Fit(
            weights,
            chosen,
            wanted @ coefficients,
            errors / np.sqrt(room),
            errors / room,
            own @ axes,
            theirs @ axes,
        )


def _products(indices: Floats, theta: Floats) -> Floats:
    first, second = np.triu_indices(indices.shape[1])
    return np.hstack([indices[:, first] * indices[:, second], indices[:, :1] * theta])


def _selected(base: Floats, candidates: Floats, targets: Floats, worth: float) -> list[int]:
    """Forward selection, of the candidate that explains most of what any target has left."""
    basis, sizes = np.linalg.qr(base)[0], (candidates**2).sum(axis=0)
    floor = 1e-12 * (targets**2).sum(axis=0) + 1e-300
    candidates, targets = (own - basis @ (basis.T @ own) for own in (candidates, targets))
    chosen: list[int] = []
    while len(chosen) < worth / _RUNS_A_SUMMARY:
        left = (candidates**2).sum(axis=0)
        left = np.where(left > 1e-8 * sizes, left, np.inf)
        shares = (candidates.T @ targets) ** 2 / left[:, None] / ((targets**2).sum(axis=0) + floor)
        best = int(shares.max(axis=1).argmax())
        if worth * shares[best].max() < _SIGNIFICANT:
            break
        direction = candidates[:, best] / np.sqrt(left[best])
        candidates, targets = (
            own - np.outer(direction, direction @ own) for own in (candidates, targets)
        )
        chosen.append(best)
    return chosen
