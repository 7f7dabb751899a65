"""The default emulator: one or two bases with regressed weights, and the simulator's noise."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.study.model import Study
from stochcal.surrogates.algebra import ratio
from stochcal.surrogates.domain import Domain
from stochcal.surrogates.emulator.basis import Basis
from stochcal.surrogates.emulator.basis_error import leverage
from stochcal.surrogates.emulator.failures import FailureRegion
from stochcal.surrogates.emulator.noise import Noise
from stochcal.surrogates.emulator.placed import Placed, PlacedCertain, PlacedMean
from stochcal.surrogates.gaussian import GaussianSurrogate
from stochcal.surrogates.gp.regression import Regression
from stochcal.surrogates.protocol import CrossValidation

_DISCOUNT_POWER = 6
_DECIDING_GROUPS = 2
_CHECKED_OUTPUTS = 200
_FEWEST_LEADING, _MINOR_SHARE = 20, 0.03


@stored("expert", "basis weights in_truncation most_noise possible_noise")
class Expert:
    """A basis, and the regression of its weights on θ: a global or a local emulator of the mean."""

    basis: Basis
    weights: Regression
    in_truncation: Floats
    """The part of each weight's nugget that the truncation carries already."""
    most_noise: float = 0
    """For single runs of a noisy simulator: up to this much of each nugget is its noise."""
    possible_noise: float = 0
    """For single runs: up to this much of each weight's variance could be noise as well."""

    @cached_property
    def leading(self) -> int:
        """The weights after so many hold a minor share of the emulator variance."""
        if (count := self.basis.vectors.shape[1]) <= _FEWEST_LEADING:
            return count
        totals = self.weights.leave_one_out()[1].mean(axis=0).cumsum()
        return max(int(totals.searchsorted((1 - _MINOR_SHARE) * totals[-1])) + 1, _FEWEST_LEADING)

    def noise_shares(self, scores: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Of each weight's variance, and of the truncation's."""
        basis, nuggets = self.basis, self.weights.nuggets
        noise = (nuggets - self.in_truncation) * np.minimum(ratio(self.most_noise, nuggets), 1)
        share = self.most_noise / max(basis.lost, self.most_noise)
        # The basis was fitted to the same noise, so a setting's leverage is an error in the mean.
        of_truncation = share / (1 + leverage(basis, scores))
        return np.minimum(ratio(noise, variances - self.in_truncation), 1).T, of_truncation

    def variance(self, inputs: Floats) -> Floats:
        scores, variances = self.weights.predict(inputs)
        return variances.sum(axis=1) * self.basis.stretch_at(scores) ** 2

    def usual_variance(self, rows: Integers | slice) -> float:
        """5 × the median held-out emulator variance at these of its settings."""
        variance = self.weights.leave_one_out()[1].sum(axis=1) * self.basis.stretch**2
        return float(5 * np.median(variance[rows]))

    def is_within(self, radius: float, inputs: Floats) -> Flags:
        """Whether the predicted outputs lie within `radius` of the basis's origin."""
        # The leading weights mostly decide, so the rest are predicted only where they do not.
        leading = self.weights.mean(inputs, groups=_DECIDING_GROUPS)
        least, most = self.basis.distance_range(leading)
        within = most <= radius
        if (unsure := (least <= radius) & ~within).any():
            within[unsure] = self.basis.distance_at(self.weights.mean(inputs[unsure])) <= radius
        return within


@stored(
    "emulator",
    "grid settings logged global local reach noise failures variance_limit domain replicates "
    "credited",
)
class Emulator(GaussianSurrogate):
    grid: pd.DataFrame
    settings: pd.DataFrame
    logged: Flags
    global_expert: Expert
    local_expert: Expert | None
    """Serves the θ whose outputs, by the global expert, are within `local_radius` of the origin."""
    local_radius: float
    noise: Noise | None
    failures: FailureRegion | None
    variance_limit: float
    """The posterior is discounted where the emulator variance, in units of χ², exceeds this."""
    domain: Domain | None = None
    replicates: float = 1
    """The harmonic mean of the settings' counts."""
    credited: float = np.inf
    """Past about this much emulator variance, it no longer makes up for a misfit."""

    def hopeful(self) -> Emulator:
        """With full credit, and a discount that a crowd of runs at one peak does not tighten."""
        usual = self.global_expert.usual_variance(slice(None))
        return replace(self, credited=np.inf, variance_limit=max(self.variance_limit, usual))

    @property
    def withholds_credit(self) -> bool:
        return bool(np.isfinite(self.credited)) and not self.is_of_single_runs

    @property
    def is_of_single_runs(self) -> bool:
        return any(e.most_noise for e in (self.global_expert, self.local_expert) if e)

    def components(self, layout: Layout, study: Study) -> Components:
        experts = [
            self._placed(e, layout, study) for e in (self.global_expert, self.local_expert) if e
        ]

        def components(theta: Floats) -> Iterator[MixtureComponent]:
            inputs = design_scale(theta, self.logged)
            serving = self._serving(inputs)
            for index, expert in enumerate(experts):
                if len(rows := np.flatnonzero(serving == index)):
                    moments = expert.moments(inputs[rows])
                    variance = (moments.sd**2).sum(axis=0)
                    moments = replace(moments, credit=self._credit(variance))
                    yield MixtureComponent(rows, moments, self._discount(variance))

        return components

    def _placed(self, expert: Expert, layout: Layout, study: Study) -> Placed:
        if study.observed == "mean" and self.noise:
            return PlacedMean(self, expert, layout)
        # With a δ, each θ pays for the square of the number of weights that stay apart.
        is_plain = not (self.noise or self.is_of_single_runs or study.hyperparameters == "joint")
        folds = is_plain and all(
            study.discrepancy_of(state).additive for state in self.grid["state"].unique()
        )
        return Placed(self, expert, layout, expert.leading if folds else None)

    def plug_in(self) -> Emulator:
        if self.is_of_single_runs or np.isfinite(self.variance_limit):  # Both need the variance.
            return self
        return _PlugIn(**{field.name: getattr(self, field.name) for field in fields(self)})

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation:
        """Leave-one-out for the weights; the basis and hyperparameters stay as fitted."""
        ensemble = problem.prepare(ensemble).without_stray_replicates()
        varying = np.flatnonzero(np.ptp(ensemble.means, axis=0) > 0)
        outputs = varying[:: max(1, -(-len(varying) // _CHECKED_OUTPUTS))]
        actual = ensemble.means[:, outputs]
        predicted, variance = np.empty_like(actual), np.empty_like(actual)
        inner = self.is_local(self.inputs) & (self.local_expert or self.global_expert).basis.kept
        for expert, serves in ((self.global_expert, ~inner), (self.local_expert, inner)):
            if expert is None:
                continue
            basis, own = expert.basis, serves[expert.basis.kept]
            errors, variances = expert.weights.leave_one_out()
            scores, vectors = (basis.scores - errors)[own], basis.vectors[outputs].T
            stretch = basis.stretch_at(scores)[:, None]
            compressed = basis.centre[outputs] + scores @ vectors
            predicted[serves] = basis.origin[outputs] + stretch * compressed
            lost = basis.truncation_sd[outputs] ** 2
            variance[serves] = stretch**2 * (variances[own] @ vectors**2 + lost)
        if noise := self.noise:
            # Noise along the basis is in the weights' variance already.
            basis = self.global_expert.basis
            inside = ((basis.vectors * basis.weight[:, None])[outputs] ** 2).sum(axis=1)
            of_mean = noise.sd(self.inputs, outputs).T ** 2 / ensemble.replicates[:, None]
            variance += of_mean * np.maximum(1 - inside, 0)
        return CrossValidation(outputs, actual, predicted, np.sqrt(variance))

    def given_only(self, settings: Flags) -> Emulator:
        """For tests on the other settings. The bases and the noise stay as fitted."""
        first, second = (
            e and replace(e, weights=e.weights.given_only(settings[e.basis.kept]))
            for e in (self.global_expert, self.local_expert)
        )
        assert first
        return replace(self, global_expert=first, local_expert=second)

    def log_chance(self, theta: Floats) -> Floats:
        """That a run at θ neither fails nor leaves its transform's domain."""
        found = self.domain.log_chance(theta) if self.domain else np.zeros(len(theta))
        if self.failures:
            found[self.failures.holds(design_scale(theta, self.logged))] = -np.inf
        return found

    def smooth_mean(self, layout: Layout) -> Callable[[Floats], Floats]:
        """E χ(θ), points × batch, from the global expert alone and where the model fails too."""
        placed = PlacedCertain(replace(self, noise=None), self.global_expert, layout)
        return lambda theta: placed.moments(design_scale(theta, self.logged)).mean

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise or self.global_expert.most_noise)

    @cached_property
    def inputs(self) -> Floats:
        return design_scale(self.settings, self.logged)

    def is_local(self, inputs: Floats) -> Flags:
        if not self.local_expert:
            return np.zeros(len(inputs), dtype=bool)
        return self.global_expert.is_within(self.local_radius, inputs)

    def variance(self, inputs: Floats) -> Floats:
        """The emulator variance: the χ² by which the weights are expected to be wrong."""
        variance = self.global_expert.variance(inputs)
        if not self.local_expert:
            return variance
        return np.where(self.is_local(inputs), self.local_expert.variance(inputs), variance)

    def _discount(self, variance: Floats) -> Floats:
        """The log of the factor (1 + (variance / limit)⁴)^(−3/2) on the likelihood.

        Far from the waves, a wide Gaussian fits any data now and then, over a volume that would
        outweigh a confirmed mode. An unexplored region still wins if the explored one fits badly.
        """
        return (
            -_DISCOUNT_POWER / 4 * np.log1p(np.minimum(variance / self.variance_limit, 1e30) ** 4)
        )

    def _credit(self, variance: Floats) -> Floats | float:
        """Far from the waves, the emulator's variance must not make up for a misfit.

        Where the simulator cannot fit the data, it would seem to wherever it has not been run.
        """
        if not self.withholds_credit:
            return 1.0
        return 1 / (1 + np.minimum(variance / self.credited, 1e30) ** 2)

    def _serving(self, inputs: Floats) -> Integers:
        serving = self.is_local(inputs).astype(int)
        if self.failures:
            serving[self.failures.holds(inputs)] = -1
        return serving


class _PlugIn(Emulator):
    """Its mean is taken at its word, which spares most of the work."""

    def _placed(self, expert: Expert, layout: Layout, study: Study) -> Placed:
        return PlacedCertain(self, expert, layout)
