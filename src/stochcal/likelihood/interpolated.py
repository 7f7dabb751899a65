"""An autoregression along the grid, seen at points between its outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from stochcal.arrays import Floats, Integers
from stochcal.likelihood.layout import Line
from stochcal.likelihood.terms import Process


@dataclass(frozen=True)
class Interpolated(Process):
    """upper × e(i) + lower × e(i − 1), where `line` holds each point's i and e is exponential.

    Its state is that pair of neighbours.
    """

    upper: Floats
    lower: Floats

    @property
    def stationary(self) -> Floats:
        lag_one = np.exp(-1 / self.length[0])
        return np.array([[1, lag_one], [lag_one, 1]])

    @property
    def views(self) -> list[Floats]:
        return [self.amplitude * self.upper, self.amplitude * self.lower]

    def transitions(self, gaps: Floats, batch: int) -> Floats:
        matrices = np.zeros((len(gaps), 2, 2, batch))
        steps = np.maximum(gaps[:, None] - [0, 1], 0)
        matrices[:, :, 0] = self.kernel.correlation(steps / self.length)[..., None]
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
        return self.upper**2 + self.lower**2 + 2 * self.stationary[0, 1] * self.upper * self.lower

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
        correlation = process.matrix((len(process.line.series), 1))[0]
        sides = [
            (np.broadcast_to(w, shape).T, at)
            for w, at in ((self.upper, above), (self.lower, below))
        ]
        terms = (
            a[:, :, None] * correlation[np.ix_(i, j)] * b[:, None]
            for a, i in sides
            for b, j in sides
        )
        return sum(terms, np.zeros(1))
