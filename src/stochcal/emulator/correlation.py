"""The correlation of the simulator's noise along its outputs, and how that changes with θ.

    standardised noise = factors (g(θ) ∘ z) + h(θ) rest ∘ AR(1; ρ(θ))

g, h and ρ follow from *powers*: the mean square of each factor's score, and for each state those
of the half sum, S, and half difference, D, of neighbours. Then h² = S + D and ρ = (S − D) / h².
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stochcal.arrays import Flags, Floats, Integers
from stochcal.emulator.algebra import Outputs, mean_square, principal_directions, ratio
from stochcal.emulator.regression import Regression, Scaling, fit_regression

_RANKS = (0, 1, 2, 3, 5, 8, 12)
# In nats a run: a factor, or a power that varies, must pay for its cost in every evaluation.
_PRICE = 0.01
_WORTH_VARYING = 0.1
# The χ² of a parabola in some one parameter, below which a power is not worth regressing.
_TREND = 15
_FEWEST_SETTINGS = 12


@dataclass(frozen=True)
class Powers:
    """Each factor's, then each state's S, then each state's D."""

    typical: Floats
    varying: Integers
    relative: Regression
    """The log of each varying power, over its typical value and less `offset`."""
    offset: Floats
    limits: Floats
    """The least and the greatest log that the settings support."""

    def of(self, logs: Floats) -> Floats:
        """Powers × batch, from values of the regression."""
        powers = np.tile(self.typical[:, None], len(logs))
        powers[self.varying] *= np.exp(np.clip(logs, *self.limits) + self.offset).T
        return powers


@dataclass(frozen=True)
class Correlation:
    factors: Floats
    """Outputs × factors."""
    rest: Floats
    lag_one: Floats
    """Per state."""
    powers: Powers | None = None
    """None where the correlation is the same at every θ."""

    def at(self, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        """g per factor, and h and ρ per state; each × batch, or × 1."""
        if self.powers is None:
            lag_one = self.lag_one[:, None]
            return np.ones((self.factors.shape[1], 1)), np.ones_like(lag_one), lag_one
        return self._from_powers(self.powers.of(self.powers.relative.mean(inputs)))

    def _from_powers(self, powers: Floats) -> tuple[Floats, Floats, Floats]:
        rank = self.factors.shape[1]
        sums, differences = np.split(powers[rank:], 2)
        total = sums + differences
        lag_one = np.clip((sums - differences) / total, -0.9999, 0.9999)
        return np.sqrt(powers[:rank]), np.sqrt(total), lag_one


def fit_correlation(
    deviations: Callable[[int], Floats], near: Flags, outputs: Outputs, inputs: Floats | None
) -> Correlation:
    """The form under which held-out settings near the data are most likely.

    `deviations` gives a setting's standardised runs. Without `inputs`, nothing varies with θ.
    """
    rows, held = _stacked(deviations, np.flatnonzero(near))
    scale = ratio(np.ones(1), np.sqrt(mean_square(rows)))
    rows *= scale
    sample = None
    if inputs is not None and len(inputs) >= _FEWEST_SETTINGS:
        sample = _Sample(lambda setting: deviations(setting) * scale, inputs, near, outputs)
    rank, varies = _choose(rows[~held], rows[held], sample, outputs) if held.any() else (0, False)
    directions = principal_directions(rows, rank) if rank else np.empty((rows.shape[1], 0))
    correlation = _constant(rows, directions, outputs)
    return sample.vary(correlation) if sample and varies else correlation


def _choose(
    training: Floats, test: Floats, sample: "_Sample | None", outputs: Outputs
) -> tuple[int, bool]:
    """The number of factors, and whether the powers should vary with θ."""
    random, directions = mean_square(test) > 0, principal_directions(training, _RANKS[-1])
    ranks = [rank for rank in _RANKS if rank < directions.shape[1]] + [directions.shape[1]]

    @cache
    def constant(rank: int) -> Correlation:
        return _constant(training, directions[:, :rank], outputs)

    def constant_score(rank: int) -> float:
        own = constant(rank).factors, constant(rank).rest, constant(rank).lag_one
        return _log_likelihood(*own, test, random, outputs) / len(test)

    # The score may rise again at higher ranks, so only large fields stop early.
    rank, score = _best(ranks, constant_score, stops_early=training.size > 1e7)
    if sample is None:
        return rank, False
    fewer, gained = _best(
        [own for own in ranks if own <= rank],
        lambda own: sample.held_out_score(sample.vary(constant(own)), random) / len(test),
        stops_early=True,
    )
    return (fewer, True) if gained > score + _WORTH_VARYING else (rank, False)


def _stacked(deviations: Callable[[int], Floats], settings: Integers) -> tuple[Floats, Flags]:
    """The settings' runs, and which belong to every third setting."""
    each = [deviations(setting) for setting in settings]
    return np.vstack(each), np.repeat(np.arange(len(each)) % 3 == 2, list(map(len, each)))


def _best(ranks: list[int], score: Callable[[int], float], stops_early: bool) -> tuple[int, float]:
    scores: list[float] = []
    for rank in ranks:
        scores.append(score(rank) - _PRICE * rank)
        if stops_early and len(scores) > 2 and max(scores[-2:]) < scores[-3]:
            break
    return ranks[int(np.argmax(scores))], max(scores)


def _constant(rows: Floats, directions: Floats, outputs: Outputs) -> Correlation:
    scores = rows @ directions
    residual = scores @ directions.T
    residual -= rows
    rank, count = directions.shape[1], len(rows)
    # A fit leaves less behind in the rows that it was fitted to than in new ones.
    rest = np.sqrt(mean_square(residual) * (count + rank) / max(count - rank, 1))
    correlation = Correlation(
        directions * np.sqrt((scores**2).mean(axis=0)), rest, outputs.lag_one(residual)
    )
    return correlation if rank else replace(correlation, rest=np.ones(len(rest)))


@dataclass(frozen=True)
class _Sample:
    """Every replicated setting, near the data or not."""

    deviations: Callable[[int], Floats]
    inputs: Floats
    near: Flags
    outputs: Outputs

    def vary(self, correlation: Correlation) -> Correlation:
        """With a regression for each power that shows a trend in θ, if any does."""
        seen, rank = np.array(list(self._powers(correlation))), correlation.factors.shape[1]
        mean = seen[self.near].mean(axis=0)
        relative = ratio(seen, mean)
        logs = np.log(relative + 1e-3)
        varying = np.flatnonzero(self._trend(logs) > _TREND)
        if not len(varying):
            return correlation
        regression = fit_regression(self.inputs, logs[:, varying])
        held_out = regression.held_out()
        # The mean of a log is below the log of the mean, which is put back.
        offset = np.log(np.minimum(relative[:, varying] / np.exp(held_out), 20).mean(axis=0))
        halves = mean[rank:].reshape(2, -1) + 1e-12
        typical = np.append(np.ones(rank), halves / halves.sum(axis=0))
        limits = np.array([held_out.min(axis=0) - 0.5, held_out.max(axis=0) + 0.5])
        return replace(correlation, powers=Powers(typical, varying, regression, offset, limits))

    def _powers(self, correlation: Correlation) -> Iterator[Floats]:
        outputs, factors = self.outputs, correlation.factors
        directions = ratio(factors, np.linalg.norm(factors, axis=0))
        random = correlation.rest > 0
        paired = outputs.follows & random & np.roll(random, 1)
        # In a state with no neighbours, each output is paired with zero.
        counted = np.where(outputs.total(paired.astype(float))[outputs.state] > 0, paired, random)
        for setting in range(len(self.inputs)):
            rows = self.deviations(setting)
            scores = rows @ directions
            rest = ratio(rows - scores @ directions.T, correlation.rest)
            before = np.roll(rest, 1, axis=1) * paired
            halves = [outputs.total(mean_square(rest + s * before) * counted) for s in (1, -1)]
            yield np.concatenate([mean_square(scores), *halves])

    def _trend(self, columns: Floats) -> Floats:
        inputs, standard = Scaling.of(self.inputs)(self.inputs), Scaling.of(columns)(columns)
        terms = np.array([inputs, Scaling.of(inputs**2)(inputs**2)])
        return ((terms.mT @ standard) ** 2).sum(axis=0).max(axis=0) / len(inputs)

    def held_out_score(self, correlation: Correlation, random: Flags) -> float:
        """The log likelihood of every third near setting, each told from the others."""
        if (powers := correlation.powers) is None:
            return -np.inf
        settings = np.flatnonzero(self.near)[2::3]
        found = correlation._from_powers(powers.of(powers.relative.held_out()[settings]))
        total = 0.0
        for setting, sizes, size, lag_one in zip(settings, *(x.T for x in found), strict=True):
            rows = self.deviations(setting)
            own = correlation.factors * sizes, correlation.rest * size[self.outputs.state], lag_one
            total += _log_likelihood(*own, rows, random, self.outputs)
            total -= _PRICE * len(powers.varying) * len(rows)
        return total


def _log_likelihood(
    factors: Floats, rest: Floats, lag_one: Floats, rows: Floats, random: Flags, outputs: Outputs
) -> float:
    """Of all the rows at the `random` outputs, up to a constant."""
    rest = np.maximum(rest, 1e-4)
    lag_one = np.where(outputs.follows & np.roll(random, 1), lag_one[outputs.state], 0)
    innovation = np.sqrt(1 - lag_one**2)

    def whiten(vectors: Floats) -> Floats:
        scaled = vectors / rest
        return ((scaled - lag_one * np.roll(scaled, 1, axis=1)) / innovation)[:, random]

    white, factors = whiten(rows), whiten(factors.T)
    root = np.linalg.cholesky(np.eye(len(factors)) + factors @ factors.T)
    explained = np.linalg.solve(root, factors @ white.T)
    log_det = np.log(rest * innovation)[random].sum() + np.log(root.diagonal()).sum()
    return ((explained**2).sum() - (white**2).sum()) / 2 - len(rows) * log_det
