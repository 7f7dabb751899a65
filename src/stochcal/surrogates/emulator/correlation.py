"""The correlation of the simulator's noise along its outputs, and how that changes with θ.

    standardised noise = factors (g(θ) ∘ z) + h(θ) rest ∘ AR(1; ρ(θ))

g, h and ρ follow from these variances: that of each factor's score, and for each state those
of the half sum, S, and half difference, D, of neighbours. Then h² = S + D and ρ = (S − D) / h².
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.surrogates.algebra import Outputs, mean_square, ratio
from stochcal.surrogates.emulator.factors import FactorAnalysis, FactorModel
from stochcal.surrogates.gp.regression import Regression, Scaling, fit_regression

_RANKS = (0, 1, 2, 3, 5, 8, 12)
# In nats a run: a factor, or a variance that varies, must pay for its cost in every evaluation.
_PENALTY = 0.01
_LEAST_GAIN = 0.1
# The χ² of a parabola in some one parameter, below which a variance is not worth regressing.
_TREND = 15
_FEWEST_SETTINGS = 12
_OUTPUTS_PER_EFFECT = 6


@stored("powers", "typical varying relative offset limits")
class Variances:
    """The variance of each factor's score, then S for each state, then D for each state."""

    typical: Floats
    varying: Integers
    relative: Regression
    """The log of each varying variance, over its typical value and less `offset`."""
    offset: Floats
    limits: Floats
    """The least and the greatest log that the settings support."""

    def of(self, logs: Floats) -> Floats:
        """Variances × batch, from values of the regression."""
        variances = np.tile(self.typical[:, None], len(logs))
        variances[self.varying] *= np.exp(np.clip(logs, *self.limits) + self.offset).T
        return variances


@stored("correlation", "factors rest lag_one powers")
class Correlation(FactorModel):
    variances: Variances | None = None
    """None where the correlation is the same at every θ."""

    def at(self, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        """The factors' sizes g, and each state's size h and lag-1 ρ; each × batch, or × 1."""
        if self.variances is None:
            lag_one = self.lag_one[:, None]
            return np.ones((self.factors.shape[1], 1)), np.ones_like(lag_one), lag_one
        return self._from_variances(self.variances.of(self.variances.relative.mean(inputs)))

    def _from_variances(self, variances: Floats) -> tuple[Floats, Floats, Floats]:
        rank = self.factors.shape[1]
        sums, differences = np.split(variances[rank:], 2)
        total = sums + differences
        lag_one = np.clip((sums - differences) / total, -0.9999, 0.9999)
        # Exactly zero would make repeated observations of one output independent.
        return np.sqrt(variances[:rank]), np.sqrt(total), np.where(lag_one == 0, 1e-6, lag_one)


def fit_correlation(
    deviations: Callable[[int], Floats],
    near: Flags,
    outputs: Outputs,
    inputs: Floats,
    effects: Floats | None,
) -> Correlation:
    """The form under which held-out settings near the data are most likely.

    `deviations` gives a setting's standardised runs, and `effects` holds the directions in which θ
    moves their mean. It is None for noise too slight to need more than the plainest form.
    """
    rows, held = _stacked(deviations, np.flatnonzero(near))
    scale = ratio(np.ones(1), np.sqrt(mean_square(rows)))
    rows *= scale
    choices: list[Floats] = [np.empty((len(scale), 0))]
    sample = None
    if effects is not None:
        if count := min(np.count_nonzero(scale) // _OUTPUTS_PER_EFFECT, _RANKS[-1]):
            choices.append(
                np.linalg.qr(effects[:, :count] * scale[:, None])[0] * (scale > 0)[:, None]
            )
        if len(inputs) >= _FEWEST_SETTINGS:
            sample = _Sample(lambda setting: deviations(setting) * scale, inputs, near, outputs)
    known, rank, varies = choices[0], 0, False
    if held.any():
        known, rank, varies = _choose(rows[~held], rows[held], choices, sample, outputs)
    model = FactorAnalysis(rows, known, rank, outputs).of_rank(rank)
    correlation = sample.vary(model) if sample and varies else Correlation(**vars(model))
    # The scale is rough from one output to the next, and would turn the factors from the effects.
    return replace(correlation, factors=ratio(correlation.factors, scale[:, None]))


class _Form(NamedTuple):
    score: float
    analysis: FactorAnalysis
    rank: int


_score = attrgetter("score")


def _choose(
    training: Floats,
    test: Floats,
    choices: list[Floats],
    sample: _Sample | None,
    outputs: Outputs,
) -> tuple[Floats, int, bool]:
    """The known directions, the number of others, and whether the variances should vary with θ."""
    random = mean_square(test) > 0

    def best(
        analysis: FactorAnalysis,
        most: int,
        likelihood: Callable[[FactorModel], float],
        stops_early: bool,
    ) -> _Form:
        forms: list[_Form] = []
        for rank in [*(rank for rank in _RANKS if rank < most), most]:
            model = analysis.of_rank(rank)
            score = likelihood(model) / len(test) - _PENALTY * model.factors.shape[1]
            forms.append(_Form(score, analysis, rank))
            if stops_early and len(forms) > 2 and max(forms[-3:], key=_score) is forms[-3]:
                break
        return max(forms, key=_score)

    def plain_likelihood(model: FactorModel) -> float:
        return model.log_likelihood(test, random, outputs)

    fits = (FactorAnalysis(training, known, _RANKS[-1], outputs) for known in choices)
    # The score may rise again at higher ranks, so only large fields stop early.
    constant = [best(f, f.found.shape[1], plain_likelihood, training.size > 1e7) for f in fits]
    form = max(constant, key=_score)
    if sample:
        likelihood = partial(sample.held_out_score, random=random)
        varying = max((best(f.analysis, f.rank, likelihood, True) for f in constant), key=_score)
        if varying.score > form.score + _LEAST_GAIN:
            return varying.analysis.known, varying.rank, True
    return form.analysis.known, form.rank, False


def _stacked(deviations: Callable[[int], Floats], settings: Integers) -> tuple[Floats, Flags]:
    """The settings' runs, and which belong to every third setting."""
    each = [deviations(setting) for setting in settings]
    return np.vstack(each), np.repeat(np.arange(len(each)) % 3 == 2, list(map(len, each)))


@dataclass(frozen=True)
class _Sample:
    """Every replicated setting, near the data or not."""

    deviations: Callable[[int], Floats]
    inputs: Floats
    near: Flags
    outputs: Outputs

    def vary(self, model: FactorModel) -> Correlation:
        """The model, with a regression on θ for each of its variances that shows a trend."""
        correlation = Correlation(**vars(model))
        seen, rank = np.array(list(self._variances(correlation))), correlation.factors.shape[1]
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
        return replace(
            correlation, variances=Variances(typical, varying, regression, offset, limits)
        )

    def _variances(self, correlation: Correlation) -> Iterator[Floats]:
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

    def held_out_score(self, model: FactorModel, random: Flags) -> float:
        """The penalised log likelihood of every third near setting, predicted from the rest."""
        correlation = self.vary(model)
        if (variances := correlation.variances) is None:
            return -np.inf
        settings = np.flatnonzero(self.near)[2::3]
        found = correlation._from_variances(variances.of(variances.relative.held_out()[settings]))
        total = 0.0
        for setting, sizes, size, lag_one in zip(settings, *(x.T for x in found), strict=True):
            rows = self.deviations(setting)
            rest = correlation.rest * size[self.outputs.state]
            own = FactorModel(correlation.factors * sizes, rest, lag_one)
            total += own.log_likelihood(rows, random, self.outputs)
            total -= _PENALTY * len(variances.varying) * len(rows)
        return total
