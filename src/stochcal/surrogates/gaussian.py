"""What follows for any surrogate that gives χ(θ) as a mixture of Gaussians."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.filtered import FilteredLikelihood
from stochcal.likelihood.gaussian import GaussianLikelihood
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import Likelihood
from stochcal.likelihood.units import Units
from stochcal.problem import Problem
from stochcal.study.model import Study
from stochcal.surrogates.domain import Domain
from stochcal.surrogates.protocol import CrossValidation

_MOST_THREADS = 4


class GaussianSurrogate(ABC):
    grid: pd.DataFrame
    domain: Domain | None = None

    @property
    def is_scattered(self) -> bool:
        return False

    @property
    def is_of_single_runs(self) -> bool:
        """Whether its noise was found without replicates, which `observed: mean` linearises."""
        return False

    @abstractmethod
    def components(self, layout: Layout, study: Study) -> Components:
        """A function of θ (batch × parameters). A θ that no component serves is impossible."""

    def likelihood(self, study: Study, model: ObservationModel, cores: int = 1) -> Likelihood:
        components, plug_in = (partial(each._observed, study) for each in (self, self.plug_in()))
        units = partial(self.units, study)
        kind = GaussianLikelihood if model.is_gaussian else FilteredLikelihood
        return kind(model, components, units, min(cores, _MOST_THREADS), plug_in)

    def plug_in(self) -> GaussianSurrogate:
        """One that differs at most by lacking the emulator's variance, and may be quicker."""
        return self

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation | None:
        return None

    def summarise(self, study: Study, layout: Layout, theta: Floats) -> Floats:
        """χ's mean, the emulator's sd and a replicate's sd in the user's units (Gauss-Hermite)."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        sums, units = np.zeros((4, len(layout.points), len(theta))), self.units(study, layout)
        is_linearised = study.observed == "mean" and not self.is_of_single_runs
        in_units = units.linearised_moments if is_linearised else units.moments
        # Squares are taken about a first value, since outputs may be large beside their sd.
        origin = np.full(sums.shape[1:], np.nan)
        for component in self._in_domain(study, layout)(theta):
            moments, rows = component.moments, component.rows
            sd, noise = np.sqrt(moments.emulator_variance(layout)), moments.noise_variance(layout)
            for node, weight in zip(nodes, weights, strict=True):
                mean, variance = in_units(moments.mean + node * sd, noise)
                origin[:, rows] = own = np.where(np.isnan(origin[:, rows]), mean, origin[:, rows])
                powers = np.array([1 + 0 * mean, mean - own, (mean - own) ** 2, variance])
                sums[:, :, rows] += weight * np.isfinite(component.log_weight) * powers
        with np.errstate(invalid="ignore"):
            mean, square, variance = sums[1:] / sums[0]
        return np.array(
            [origin + mean, np.sqrt(np.maximum(square - mean**2, 0)), np.sqrt(variance)]
        )

    def units(self, study: Study, layout: Layout) -> Units:
        knots = self.domain.knots if self.domain else np.zeros(len(self.grid))
        return Units(study, layout, layout.interpolation @ knots[:, None])

    def _observed(self, study: Study, layout: Layout) -> Components:
        """The components of what the data measure: a realization, or the mean of them all."""
        components, units = self._in_domain(study, layout), self.units(study, layout)
        if study.observed == "realization":
            return components

        def of_mean(moments: Moments) -> Moments:
            mean = moments.mean
            if self.is_of_single_runs:
                mean = units.transformed_mean(mean, moments.noise_variance(layout))
            return replace(moments.split()[0], mean=mean, possible_noise=0)

        return lambda theta: (replace(c, moments=of_mean(c.moments)) for c in components(theta))

    def _in_domain(self, study: Study, layout: Layout) -> Components:
        """The components, weighted by the chance that a run stays in its transform's domain."""
        components, domain = self.components(layout, study), self.domain
        if domain is None:
            return components

        def weighted(theta: Floats) -> Iterator[MixtureComponent]:
            log_chance = domain.log_chance(theta)
            for each in components(theta):
                yield replace(each, log_weight=each.log_weight + log_chance[each.rows])

        return weighted
