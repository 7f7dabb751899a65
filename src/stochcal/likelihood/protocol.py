"""All that inference, prediction and the checks know of a likelihood."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.nuisance import Values


class Residuals(NamedTuple):
    """Expectations at each observation given θ and the data, on the transformed scale."""

    residual: Floats
    """y − κ χ − the mean of δ."""
    variance: Floats
    """The residual's variance under the model: the diagonal of Σ."""
    misfit: Floats
    """Each observation's term in χ² = rᵀ Σ⁻¹ r."""
    error: Floats
    """The conditional mean of ε."""
    error_variance: Floats
    noise_variance: Floats
    """The variance between the simulator's replicates, times κ²."""
    delta: Floats
    """The conditional mean of δ, less its prior mean."""

    @property
    def standardised(self) -> Floats:
        return self.residual / np.sqrt(self.variance)


class FieldDraws(NamedTuple):
    """Draws given θ and the data, points × batch; on the transformed scale unless stated."""

    simulator: Floats
    """The mean of χ over its realizations, in the user's units."""
    realization: Floats
    """The χ that was observed."""
    delta: Floats
    field: Floats
    """κ χ + δ, for the realization that was observed."""
    outside: Floats
    """NaN, or the realization in the user's units where it is outside the transform's domain."""
    error_sd: Floats
    standard_error: Floats
    """A fresh ε over its sd."""
    relative_sd: Floats
    """The part of the error that grows with the field. It adds to `error_sd` in quadrature."""
    counted: Floats
    """For counts, a fresh observation in the user's units; else NaN."""


class Likelihood(Protocol):
    """p(y | θ, φ). θ is batch × parameters, and `values` hold φ: κ and the sizes of δ and ε."""

    def log_likelihood(self, theta: Floats, values: Values) -> Floats:
        """log p(y | θ, φ) for each row; minus infinity where θ is impossible."""

    def supports(self, theta: Floats) -> Flags:
        """For each θ, whether the simulator is taken to run there without failing."""

    def without_emulator_variance(self) -> Likelihood:
        """The likelihood that unlimited runs would give, were the emulator's mean right."""

    def residuals(self, theta: Floats, values: Values) -> Residuals:
        """The residuals and their decomposition, each observations × batch."""

    def left_out(self, theta: Floats, values: Values) -> Floats:
        """log p(y_i | the other observations, θ, φ): observations × batch."""

    def fresh(self, theta: Floats, values: Values, rng: np.random.Generator) -> Floats:
        """Data drawn anew from the model, with another realization and δ: observations × batch."""

    def replicate(
        self, theta: Floats, values: Values, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The data's residuals, and those of data drawn from the model: observations × draws."""

    def field_sampler(
        self, layout: Layout, observed: Integers, rng: np.random.Generator
    ) -> Callable[[Floats, Values], FieldDraws]:
        """A sampler of the field at `layout`'s points, given the data at its rows `observed`."""
