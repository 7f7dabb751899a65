"""The likelihood when χ(θ) is a mixture of Gaussians: p(y) = Σ_k w_k N(y; κ μ_k + E δ, Σ_k)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.threads import in_threads
from stochcal.likelihood.conditional import Conditional
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import FieldDraws, Residuals
from stochcal.likelihood.total import Linear
from stochcal.likelihood.units import Units

# Batches are cut so that a state's observations × batch stay in the processor's cache.
_CACHED_VALUES = 90_000


@dataclass(frozen=True)
class GaussianLikelihood:
    model: ObservationModel
    components_at: Callable[[Layout], Components]
    units_at: Callable[[Layout], Units]
    threads: int = 1
    """They share out the batches, which changes no result."""
    plug_in_at: Callable[[Layout], Components] | None = None
    """Quicker components, which may lack the emulator's variance."""

    @cached_property
    def components(self) -> Components:
        return self.components_at(self.model.layout)

    def log_likelihood(self, theta: Floats, values: Values) -> Floats:
        total, components = np.full(len(theta), -np.inf), self.components
        largest = max(len(state.sd) for state in self.model.states.values())
        size = int(np.clip(_CACHED_VALUES // largest // 16 * 16, 32, 400))

        def add_up(start: int) -> None:
            for component in components(theta[start : start + size]):
                rows = start + component.rows
                found = self._log_likelihood(component.moments, _of_rows(values, rows))
                total[rows] = np.logaddexp(total[rows], found + component.log_weight)

        starts = range(0, len(theta), size)
        in_threads(add_up, starts, self.threads if len(starts) > 1 else 1)
        return total

    def supports(self, theta: Floats) -> Flags:
        served = np.zeros(len(theta), dtype=bool)
        for component in self.components(theta):
            served[component.rows] = True
        return served

    def without_emulator_variance(self) -> GaussianLikelihood:
        def components_at(layout: Layout) -> Components:
            whole = (self.plug_in_at or self.components_at)(layout)
            return lambda theta: (replace(c, moments=c.moments.split()[1]) for c in whole(theta))

        return replace(self, components_at=components_at, plug_in_at=None)

    def residuals(self, theta: Floats, values: Values) -> Residuals:
        found = np.zeros((len(Residuals._fields), len(self.model.values), len(theta)))
        for component, own, leads in self._running_best(theta, values):
            found[..., component.rows[leads]] = self._residuals(component.moments, own)[..., leads]
        return Residuals(*found)

    def left_out(self, theta: Floats, values: Values) -> Floats:
        """Of a mixture, whose components' 1 / p(y_i | the rest) add by their probabilities."""
        total = np.full(len(theta), -np.inf)
        without = np.full((len(self.model.values), len(theta)), -np.inf)
        for component in self.components(theta):
            rows, own = component.rows, _of_rows(values, component.rows)
            whole = self._log_likelihood(component.moments, own) + component.log_weight
            total[rows] = np.logaddexp(total[rows], whole)
            each = whole - self._left_out(component.moments, own)
            without[:, rows] = np.logaddexp(without[:, rows], each)
        return total - without

    def fresh(self, theta: Floats, values: Values, rng: np.random.Generator) -> Floats:
        model, best = self.model, np.full(len(theta), -np.inf)
        conditional = Conditional(model, model.layout, np.arange(len(model.values)), rng)
        simulated = np.tile(model.values[:, None], len(theta))
        for component in self.components(theta):
            score = component.log_weight + rng.gumbel(size=len(component.rows))
            rows = component.rows[leads := score > best[component.rows]]
            drawn = component.moments.mean + conditional.departure(component.moments)
            best[rows], simulated[:, rows] = score[leads], drawn[:, leads]
        return model.draw(simulated, values, rng)

    def replicate(
        self, theta: Floats, values: Values, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        model, seen, drawn = self.model, [], []
        conditional = Conditional(model, model.layout, np.arange(len(model.values)), rng)
        # Of a mixture of many components, the first few stand for it.
        for component, _ in zip(self.components(theta), range(2), strict=False):
            own = _of_rows(values, component.rows)
            seen.append(model.residual(component.moments.mean, own))
            drawn.append(model.draw(conditional.departure(component.moments), own, rng))
        return np.hstack(seen), np.hstack(drawn)

    def field_sampler(
        self, layout: Layout, observed: Integers, rng: np.random.Generator
    ) -> Callable[[Floats, Values], FieldDraws]:
        conditional = Conditional(self.model, layout, observed, rng)
        components, units = self.components_at(layout), self.units_at(layout)

        def draw(theta: Floats, values: Values) -> FieldDraws:
            found = np.empty((len(FieldDraws._fields), len(layout.points), len(theta)))
            leaders = self._running_best(theta, values, rng)
            for (seen, own, leads), at_all_points in zip(leaders, components(theta), strict=True):
                drawn = conditional.draw(
                    self._linear(seen.moments, own), at_all_points.moments, own, units
                )
                for into, each in zip(found, drawn, strict=True):
                    into[:, seen.rows[leads]] = each[:, leads]
            return FieldDraws(*found)

        return draw

    def _running_best(
        self, theta: Floats, values: Values, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[MixtureComponent, Values, Flags]]:
        """Each mixture component, its rows' values, and the rows where it is the best so far.

        A row ends with its likeliest component; with `rng`, with a draw by probability (Gumbel).
        """
        best = np.full(len(theta), -np.inf)
        for component in self.components(theta):
            own = _of_rows(values, component.rows)
            score = self._log_likelihood(component.moments, own) + component.log_weight
            score += rng.gumbel(size=len(score)) if rng else 0
            leads = score > best[component.rows]
            best[component.rows[leads]] = score[leads]
            yield component, own, leads

    def _log_likelihood(self, moments: Moments, values: Values) -> Floats:
        if moments.unfloored is None:
            return self.model.log_likelihood(moments, values)
        from stochcal.likelihood import floored  # It loads Numba.

        return floored.log_likelihood(self.model, moments.unfloored, values)

    def _linear(self, moments: Moments, values: Values) -> Linear:
        return self.model.linear(moments, values)

    def _left_out(self, moments: Moments, values: Values) -> Floats:
        residual, variance = self._linear(moments, values).left_out()
        return -(residual**2 / variance + np.log(2 * np.pi * variance)) / 2

    def _delta(self, values: Values, solved: Floats) -> Floats:
        """δ's covariance times `solved`, and its variance."""
        found = np.zeros((2, *solved.shape))
        for _, state, rows in self.model.by_state():
            for term in state.delta_terms(values, solved.shape[1]):
                found[0, rows] += term.multiply(solved[rows], np.arange(len(state.sd)))
                found[1, rows] += term.variance
        return found

    def _residuals(self, moments: Moments, values: Values) -> Floats:
        linear, layout = self._linear(moments, values), self.model.layout
        residual, error_variance = linear.residual, linear.error_sd**2
        delta, delta_variance = self._delta(values, solved := linear.solve(residual))
        noise = linear.slope**2 * moments.noise_variance(layout)
        emulator = linear.slope**2 * moments.emulator_variance(layout)
        variance = error_variance + noise + emulator + delta_variance
        misfit, error = residual * solved, error_variance * solved
        return np.array([residual, variance, misfit, error, error_variance, noise, delta])


def _of_rows(values: Values, rows: Integers) -> Values:
    return {name: column[rows] for name, column in values.items()}
