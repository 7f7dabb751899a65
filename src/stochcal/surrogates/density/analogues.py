"""Predictions from the runs whose synthetic data are most like the real ones.

They keep the skew of counts, and their chance of dying out, which a Gaussian emulator lacks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.likelihood.conditional import Conditional
from stochcal.likelihood.nuisance import DATA, Values
from stochcal.likelihood.protocol import FieldDraws
from stochcal.likelihood.units import Units
from stochcal.sampling.population import resample
from stochcal.surrogates.algebra import ratio
from stochcal.surrogates.continuation import (
    Continuation,
    Pasts,
    Scale,
    fit_continuation,
    from_scales,
    summariser,
    to_scales,
)
from stochcal.surrogates.density.examples import Runs, around, nearness
from stochcal.surrogates.gp.regression import Scaling

_NEAR_SHARE, _FEWEST_RUNS, _MOST_RUNS, _MOST_VALUES = 0.5, 100, 4000, 4_000_000
_TESTS, _TESTED_VALUES = 300, 400_000


@stored("analogues", "points values weights")
class Analogues:
    """The runs nearest the posterior, from the nearest."""

    points: Floats
    """Each one's θ, and a φ from around the posterior."""
    values: Floats
    """Runs × outputs, on the study's transformed scale."""
    weights: Floats

    @classmethod
    def of(cls, runs: Runs, focus: Floats, rng: np.random.Generator) -> Analogues:
        ensemble = runs.ensemble
        weights = nearness(runs.distances(focus)[ensemble.setting_of_run], _NEAR_SHARE)
        count = _affordable(len(ensemble.grid))
        kept = np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]
        points = runs.points(kept, around(focus[:, runs.z.shape[1] :], len(kept), rng))
        return cls(points, ensemble.values[kept], weights[kept])

    def enough_for(self, points: int) -> Analogues:
        count = _affordable(points)
        return Analogues(self.points[:count], self.values[:count], self.weights[:count])


def _affordable(points: int) -> int:
    return int(np.clip(_MOST_VALUES // points, _FEWEST_RUNS, _MOST_RUNS))


@dataclass(frozen=True)
class _Part:
    """A regression of χ, and then of δ, at some rows of the layout."""

    rows: Integers
    edges: Integers
    """Of those rows, the ones next to another of their series that is not among them."""
    scales: list[Scale]
    targets: Floats
    fit: Continuation

    def draw(self, pasts: Pasts, gaussian: Floats, rng: np.random.Generator) -> Floats:
        """At the edges, the residuals rank as the `gaussian` realizations' do.

        So a trajectory does not jump between the two.
        """
        mean, noise, edges = self.fit.mean(pasts), self.fit.noise(len(pasts.theta), rng), self.edges
        theirs = to_scales(self.scales, gaussian[self.rows])[edges].T - mean[:, edges]
        wanted, own = (Scaling.of(x)(x).sum(axis=1).argsort() for x in (theirs, noise[:, edges]))
        mean[wanted] += noise[own]
        return mean

    def split(self, drawn: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        both = from_scales(self.scales, drawn.T, rng.random(drawn.T.shape))
        realization, delta = np.split(both, [len(self.rows)])
        return realization, delta if len(delta) else 0 * realization


def _edges(rows: Integers, series: Integers) -> Integers:
    inside = np.isin(np.arange(len(series)), rows)
    before = np.flatnonzero(np.diff(inside) & (np.diff(series) == 0))
    return np.flatnonzero(np.isin(rows, [before, before + 1]))


@dataclass
class FieldSampler:
    """The `gaussian` draws, but for the part of the layout that the analogues predict better."""

    analogues: Analogues
    inputs: Callable[[Floats, Values], Floats]
    gaussian: Callable[[Floats, Values], FieldDraws]
    conditional: Conditional
    units: Units
    part: _Part | None = None
    is_fitted: bool = False
    """The first batch of draws decides."""

    def __call__(self, theta: Floats, values: Values) -> FieldDraws:
        found, rng = self._floored(theta, values), self.conditional.rng
        real = self._pasts(theta, values, self.conditional.model.data(values))
        if not self.is_fitted:
            self.part, self.is_fitted = self._fitted(real), True
        if part := self.part:
            own = self._measured(part, part.draw(real, found.realization, rng), values)
            for into, each in zip(found[1:], own[1:], strict=True):
                into[part.rows] = each[part.rows]
        return found

    @cached_property
    def _simulated(self) -> Floats:
        return self.conditional.layout.interpolation @ self.analogues.values.T

    @cached_property
    def _summariser(self) -> Floats:
        return summariser(self.conditional.model.layout.series)

    @cached_property
    def _observation(self) -> Integers:
        """For each row, the observation at the same point, or −1."""
        points, observed = self.conditional.layout.points, self.conditional.observed
        place = points.groupby(list(points), dropna=False).ngroup().to_numpy()
        found = np.full(len(place), -1)
        found[place[observed]] = np.arange(len(observed))
        return found[place]

    @cached_property
    def _is_known(self) -> Flags:
        states, points = self.conditional.model.states, self.conditional.layout.points
        exact = [name for name, state in states.items() if state.nuisances.is_exact]
        return points["state"].isin(exact).to_numpy() & (self._observation >= 0)

    @cached_property
    def _floor(self) -> Floats:
        """Zero where no run is below it. A transform keeps its own domain."""
        states = self.conditional.layout.points["state"]
        is_plain = states.map(self.conditional.model.study.transform_of).to_numpy() == "none"
        return np.where(is_plain & (self._simulated.min(axis=1) >= 0), 0, -np.inf)[:, None]

    def _floored(self, theta: Floats, values: Values) -> FieldDraws:
        found, floor, known = self.gaussian(theta, values), self._floor, self._is_known
        # The emulator blurs an exact count by its rounding.
        gap = self.conditional.model.data(values)[self._observation[known]] - found.field[known]
        found.field[known] += gap
        found.realization[known] += gap
        # For counts δ is on the link's scale, and the field is positive already.
        floored = np.maximum(found.field - found.delta, floor) + found.delta
        field = np.where(np.isnan(found.counted), floored, found.field)
        simulator, realization = (
            np.maximum(x, floor) for x in (found.simulator, found.realization)
        )
        return found._replace(simulator=simulator, realization=realization, field=field)

    def _pasts(self, theta: Floats, values: Values, data: Floats) -> Pasts:
        observations = self.conditional.model.in_users_units(data)
        return Pasts.of(self.inputs(theta, values), observations, self._summariser)

    def _measured(self, part: _Part, drawn: Floats, values: Values) -> FieldDraws:
        shape = len(self._simulated), len(drawn)
        realization, delta = np.zeros(shape), np.zeros(shape)
        realization[part.rows], delta[part.rows] = part.split(drawn, self.conditional.rng)
        inside, outside = self.units.split_at_domain(realization)
        return self.conditional.measured(inside, inside, delta, outside, values)

    def _rows_of_parts(self) -> Iterator[Integers]:
        """Those that are observed, those between them, and those past the last of their series."""
        layout, observed = self.conditional.layout, self.conditional.observed
        times = np.concatenate([own.along_axis.position for own in layout.states.values()])
        last = np.full(layout.series.max() + 1, -np.inf)
        np.maximum.at(last, layout.series[observed], times[observed])
        kinds = np.where(self._observation >= 0, 0, 1 + (times > last[layout.series]))
        is_open = ~self._is_known
        return (np.flatnonzero(is_open & (kinds == kind)) for kind in np.unique(kinds[is_open]))

    def _fitted(self, real: Pasts) -> _Part | None:
        conditional, simulated, weights = self.conditional, self._simulated, self.analogues.weights
        model, observed, rng = conditional.model, conditional.observed, conditional.rng
        theta, values = model.split(self.analogues.points)
        delta = conditional.prior_delta(values, len(theta))
        data = model.draw(simulated[observed], values, rng, delta[observed])
        runs = self._pasts(theta, values, data)

        def part(rows: Integers) -> _Part:
            own, states = simulated[rows], conditional.layout.points.iloc[rows].groupby("state")
            scales = [Scale.of(each, own) for each in states.indices.values()]
            targets = to_scales(scales, own)
            targets = np.vstack([targets, delta[rows]] if delta[rows].any() else [targets]).T
            return _Part(
                rows,
                _edges(rows, conditional.layout.series),
                scales,
                targets,
                fit_continuation(runs, real, targets, weights),
            )

        better = [each for each in map(part, self._rows_of_parts()) if self._is_better(each, data)]
        if len(better) > 1:  # One regression keeps each draw a single trajectory.
            return part(np.sort(np.hstack([each.rows for each in better])))
        return better[0] if better else None

    def _is_better(self, part: _Part, data: Floats) -> bool:
        """By each state's CRPS of the field on near runs, each left out of the regression."""
        model, rng, fit = self.conditional.model, self.conditional.rng, part.fit
        count = int(np.clip(_TESTED_VALUES // len(self._simulated), _TESTS // 10, _TESTS))
        tested = resample(fit.weights, 0.5, count)
        theta, values = model.split(self.analogues.points[tested])
        truth = self._measured(part, part.targets[tested], values).field[part.rows]

        def crps(draw: Callable[[], FieldDraws]) -> Floats:
            first, second = draw().field[part.rows], draw().field[part.rows]
            scores = np.mean(abs(first - truth) + abs(second - truth) - abs(first - second), axis=1)
            return np.array([scores[each.rows].sum() for each in part.scales])

        mean = part.targets[tested] - fit.held_out[tested]
        ours = crps(lambda: self._measured(part, mean + fit.noise(count, rng), values))
        theirs = crps(lambda: self._floored(theta, {**values, DATA: data.T[tested]}))
        return bool(ratio(theirs - ours, theirs + ours).mean() > 0)
