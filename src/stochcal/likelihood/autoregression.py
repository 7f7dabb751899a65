"""Autoregressions along the grid as terms, seen at its outputs or between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.kernels import kernel
from stochcal.likelihood.layout import Geometry, Line
from stochcal.likelihood.terms import Process, Term, White

_SERIES_BREAK = 1e29


def autoregression(amplitude: Floats, geometry: Geometry, lag_one: Floats) -> Term:
    """An AR(1) term of sd `amplitude`; its correlation `lag_one` is one number, or one per θ.

    Points at one output share its value, unless `lag_one` is zero.
    """
    line = geometry.along_grid
    if not lag_one.any() or (np.abs(lag_one).max() < 0.01 and not line.repeats):
        return White(amplitude)
    amplitude = _alternating(amplitude, line.position, lag_one)
    return Process(amplitude, line, kernel("exponential"), _length(lag_one))


def autoregression_between(
    upper: Floats, lower: Floats, geometry: Geometry, lag_one: Floats
) -> list[Term]:
    """An AR(1) term interpolated between outputs, given its sd at the two around each point."""
    line, behind, aside = geometry.along_grid, geometry.behind[:, None], geometry.aside[:, None]
    upper, lower = (1 - behind) * upper, behind * lower
    if not lag_one.any():
        return [White(upper + lower)]
    signed = (
        _alternating(upper, line.position, lag_one),
        _alternating(lower, line.position - 1, lag_one),
    )
    terms: list[Term] = [
        Interpolated(np.ones(1), line, kernel("exponential"), _length(lag_one), *signed)
    ]
    # Other series are not followed, so a point's departure from its own counts as independent.
    return [*terms, White(np.sqrt(2) * aside * (upper + lower))] if aside.any() else terms


def _alternating(amplitude: Floats, position: Floats, lag_one: Floats) -> Floats:
    """A negative correlation is a positive one with every other sign changed."""
    if lag_one.min() >= 0:
        return amplitude
    return np.where((position[:, None] % 2 == 1) & (lag_one < 0), -amplitude, amplitude)


def _length(lag_one: Floats) -> Floats:
    return -1 / np.log(np.maximum(np.abs(lag_one), 1e-9))


@dataclass(frozen=True)
class Interpolated(Process):
    """upper × e(i) + lower × e(i − 1), where `line` holds each point's i and e is exponential.

    Its state is e(i) and the part of e(i − 1) that is independent of it, so that its covariance is
    the identity whatever the length.
    """

    upper: Floats
    lower: Floats

    @property
    def stationary(self) -> Floats:
        return np.eye(2)

    @cached_property
    def _lag_one(self) -> Floats:
        return np.exp(-1 / self.length)

    @property
    def state_loadings(self) -> list[Floats]:
        shares = self.upper + self._lag_one * self.lower, np.sqrt(1 - self._lag_one**2) * self.lower
        return [self.amplitude * share for share in shares]

    def transitions(self, gaps: Floats, batch: int) -> Floats:
        matrices = np.zeros((len(gaps), 2, 2, batch))
        with_neighbour = self.kernel.correlation(np.maximum(gaps[:, None] - 1, 0) / self.length)
        matrices[:, 0, 0] = with_neighbour * self._lag_one
        matrices[:, 1, 0] = with_neighbour * np.sqrt(1 - self._lag_one**2)
        matrices[gaps == 0] = np.eye(2)[..., None]
        return matrices

    @cached_property
    def _nodes(self) -> tuple[Process, Integers, Integers]:
        """e at the outputs that are used, and each point's two places among them."""
        position, series = self.line.position, self.line.series
        both = np.column_stack([np.tile(series, 2), np.append(position, position - 1)])
        nodes, places = np.unique(both, axis=0, return_inverse=True)
        process = Process(np.ones(1), Line(nodes[:, 1], nodes[:, 0]), self.kernel, self.length)
        return process, places[: len(series)], places[len(series) :]

    def _seen(self, at_nodes: Floats) -> Floats:
        _, above, below = self._nodes
        return self.upper * at_nodes[above] + self.lower * at_nodes[below]

    def _diagonal(self) -> Floats:
        return self.upper**2 + self.lower**2 + 2 * self._lag_one * self.upper * self.lower

    def _draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        process = self._nodes[0]
        return self._seen(process.draw((len(process.line.series), shape[1]), observed, rng))

    def _multiply(self, vector: Floats, observed: Integers) -> Floats:
        process, above, below = self._nodes
        places = np.append(above, below)
        gather = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
        at_nodes = gather @ np.vstack([self.upper * vector, self.lower * vector])
        return self._seen(process.multiply(at_nodes, observed))

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        process, above, below = self._nodes
        correlation = process.matrix((len(process.line.series), 1))
        sides = [
            (np.broadcast_to(w, shape).T, at)
            for w, at in ((self.upper, above), (self.lower, below))
        ]
        terms = (
            a[:, :, None] * correlation[:, i[:, None], j] * b[:, None]
            for a, i in sides
            for b, j in sides
        )
        return sum(terms, np.zeros(1))


@dataclass(frozen=True)
class SecondOrder(Process):
    """x(s) = first x(s − 1) + second x(s − 2) + noise, of unit variance, at whole positions s.

    The state is x(s) and the part of x(s − 1) that is independent of it, so that its covariance is
    the identity whatever the coefficients.
    """

    step: Floats
    """The state's transition over one position, batch × 2 × 2."""

    @classmethod
    def of(cls, amplitude: Floats, line: Line, first: Floats, second: Floats) -> SecondOrder:
        lag_one = first / (1 - second)
        rest = np.sqrt(1 - lag_one**2)
        step = np.array([[lag_one, second * rest], [rest, -second * lag_one]]).transpose(2, 0, 1)
        # Of the kernel only the covariance of its two states serves.
        return cls(amplitude, line, kernel("matern32"), np.ones(len(step)), step)

    def transitions(self, gaps: Floats, batch: int) -> Floats:
        left = np.where(gaps < _SERIES_BREAK, gaps, 0).round().astype(int)
        powers = np.zeros((len(gaps), batch, 2, 2))
        powers[gaps < _SERIES_BREAK], square = np.eye(2), self.step
        while left.any():
            powers[left % 2 == 1] @= square
            left, square = left // 2, square @ square
        # Subnormal numbers are slow, and far below anything that matters.
        return np.ascontiguousarray(
            np.where(np.abs(powers) < 1e-80, 0, powers).transpose(0, 2, 3, 1)
        )

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        gaps, index = np.unique(self.line.distances, return_inverse=True)
        return self.transitions(gaps, shape[1])[:, 0, 0].T[:, index]
