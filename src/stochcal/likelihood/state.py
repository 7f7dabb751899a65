"""One observed state: y = κ χ + δ + ε, or counts whose mean is κ χ with δ on the link's scale."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.data.transforms import Transform
from stochcal.likelihood.discrepancy import DiscrepancyField
from stochcal.likelihood.families import POISSON_DISPERSION, Continuous, Counts, Family
from stochcal.likelihood.nuisance import Nuisance, StateNuisances, Values
from stochcal.likelihood.terms import Term

_LEAST_MEAN = 1e-12


@dataclass(frozen=True)
class StateModel:
    """Values are on the transform's scale, and a binomial count is a share of its trials."""

    nuisances: StateNuisances
    field: DiscrepancyField
    transform: Transform
    sd: Floats
    sides: Floats
    """−1 where the value is an upper limit, +1 where it is a lower one, and else 0."""
    trials: Floats
    """1 but for a binomial."""

    @property
    def is_of_counts(self) -> bool:
        return self.nuisances.spec.is_of_counts

    @property
    def is_binomial(self) -> bool:
        return self.nuisances.spec.family == "binomial"

    @property
    def is_gaussian(self) -> bool:
        own = self.nuisances
        return not (self.is_of_counts or own.df or own.relative or self.sides.any())

    def error_sd(self, values: Values) -> Floats:
        """The part that does not depend on the true value."""
        return self.nuisances.error.of(values) if self.nuisances.error else self.sd[:, None]

    def delta_terms(
        self, values: Values, batch: int, field: DiscrepancyField | None = None
    ) -> list[Term]:
        """δ less its mean, at the observations or at the points of another field."""
        if self.nuisances.delta is None:
            return []
        lengths = [length.of(values) * np.ones(batch) for length in self.nuisances.lengths]
        field, periodic = field or self.field, self.nuisances.periodic
        terms = field.terms(self.nuisances.delta.of(values), np.reshape(lengths, (-1, batch)))
        if not (periodic and (cycle := field.cycle_here)):
            return terms
        repeating = cycle.repeating(periodic.of(values), batch)
        return [*(term.scaled(cycle.size) for term in terms), repeating]

    def family(
        self,
        values: Values,
        shape: tuple[int, ...],
        sd: Floats | None = None,
        trials: Floats | None = None,
    ) -> Family:
        """At the observations, or at other points that have this `sd` and these `trials`."""

        def spread(nuisance: Nuisance | None) -> Floats | None:
            return np.broadcast_to(nuisance.of(values), shape) if nuisance else None

        own = self.nuisances
        if self.is_binomial:
            return Counts(
                np.broadcast_to(self.trials[:, None] if trials is None else trials, shape)
            )
        if self.is_of_counts:
            return Counts(None, spread(own.dispersion or Nuisance("", POISSON_DISPERSION)))
        sd = self.error_sd(values) if sd is None else sd
        return Continuous(np.broadcast_to(sd, shape), spread(own.relative), spread(own.df))

    def as_observed(self, transformed: Floats) -> Floats:
        """As the family takes them: points × batch."""
        if not self.is_of_counts:
            return transformed
        return np.round(self.transform.back(transformed) * self.trials[:, None])

    def as_transformed(self, observed: Floats) -> Floats:
        if not self.is_of_counts:
            return observed
        return self.transform.continued(observed / self.trials[:, None])

    def link(
        self, simulated: Floats, kappa: Floats, variance: Floats | float = 0
    ) -> tuple[Floats, Floats]:
        """κ χ on the link's scale, and its slope in χ.

        A mean within its own sd of zero is held above it, lest the slope of the log be endless.
        """
        if not self.is_of_counts:
            return kappa * simulated, kappa * np.ones_like(simulated)
        transform, kappa = self.transform, np.maximum(kappa, _LEAST_MEAN)
        with np.errstate(all="ignore"):
            floor = transform.back(
                transform.forward(np.zeros(1)) + np.minimum(np.sqrt(variance), 50)
            )
            mean = transform.back(np.minimum(simulated, 100) if transform.power == 0 else simulated)
        wide = _at_least(mean, floor)
        slope = 1 / transform.slope(wide) if transform.power < 1 else 1
        found = np.log(kappa * _at_least(mean, floor / 2))
        if not self.is_binomial:
            return found, slope / wide
        rest, floor = 1 - kappa * mean, kappa * floor
        return found - np.log(_at_least(rest, floor / 2)), slope * (
            1 / wide + kappa / _at_least(rest, floor)
        )

    def unlink(self, linked: Floats) -> Floats:
        """From the link's scale to the transform's."""
        if not self.is_of_counts:
            return linked
        mean = special.expit(linked) if self.is_binomial else np.exp(np.minimum(linked, 200))
        return self.transform.continued(mean)

    def typical_sd(self, level: Floats, values: Values) -> Floats:
        """Of the error where the true value is `level`, on the transform's scale."""
        if not self.is_of_counts:
            family = self.family(values, level.shape)
            assert isinstance(family, Continuous)
            return family.scale(level)
        trials, dispersion = self.trials[:, None], self.nuisances.dispersion
        mean = (self.transform.back(level) * trials + 0.5) / (trials + self.is_binomial)
        excess = mean / dispersion.of(values) if dispersion else -mean * self.is_binomial
        return self.transform.sd(mean, np.sqrt(mean * (1 + excess) / trials))


def _at_least(x: Floats, floor: Floats) -> Floats:
    """A smooth maximum, which leaves alone an x of a few floors."""
    x, floor = np.clip(x, _LEAST_MEAN, 1e70), np.minimum(floor, 1e70)
    return np.sqrt(np.hypot(x * x, floor * floor))
