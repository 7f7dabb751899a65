"""Zero-mean Gaussian terms over one state's points, each in a form that is cheap to work with."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.kernels import Kernel
from stochcal.likelihood.layout import Line


@dataclass(frozen=True)
class Term:
    """`amplitude` × a variable whose covariance the subclass gives."""

    amplitude: Floats
    """Broadcasts to points × batch."""

    @property
    def variance(self) -> Floats:
        return self.amplitude**2 * self._diagonal()

    def scaled(self, factor: Floats) -> Term:
        return replace(self, amplitude=self.amplitude * factor)

    def draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        """Draws with the right joint law over the observed points and any one other."""
        return self.amplitude * self._draw(shape, observed, rng)

    def multiply(self, vector: Floats, observed: Integers) -> Floats:
        """The covariance times a vector that is zero but at the observed points."""
        return self.amplitude * self._multiply(self.amplitude * vector, observed)

    def matrix(self, shape: tuple[int, int]) -> Floats:
        """The covariance, batch × points × points."""
        amplitude = np.broadcast_to(self.amplitude, shape).T
        return amplitude[:, :, None] * self._matrix(shape) * amplitude[:, None, :]

    def _diagonal(self) -> Floats:
        return np.ones(1)

    def _draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(shape)

    def _multiply(self, vector: Floats, observed: Integers) -> Floats:
        return vector

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        return np.eye(shape[0])


@dataclass(frozen=True)
class White(Term):
    """Independent from point to point."""


@dataclass(frozen=True)
class Process(Term):
    """A stationary process along a line."""

    line: Line
    kernel: Kernel
    length: Floats
    """One length scale, or one for each θ of the batch."""

    @property
    def stationary(self) -> Floats:
        """The stationary covariance of the process's state vector."""
        return self.kernel.stationary

    @property
    def state_loadings(self) -> list[Floats]:
        """The coefficients of the state's leading entries in the term's value."""
        return [self.amplitude]

    @property
    def is_shared(self) -> bool:
        """Whether it is plainly the same for every θ of the batch."""
        return all(np.shape(x)[-1] == 1 for x in (self.length, *self.state_loadings))

    def transitions(self, gaps: Floats, batch: int) -> Floats:
        """The state's transition matrix across each gap: gaps × state × state × batch."""
        distance = gaps[:, None] / (self.length * np.ones(batch))
        return np.ascontiguousarray(self.kernel.transition(distance).transpose(2, 0, 1, 3))

    def _draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        from stochcal.likelihood.recursions import accumulate

        (gaps, step), stationary = self.line.steps, self.kernel.stationary
        transitions = self.transitions(gaps, shape[1])
        stacked = transitions.transpose(0, 3, 1, 2)
        variances, directions = np.linalg.eigh(stationary - stacked @ stationary @ stacked.mT)
        roots = (directions * np.sqrt(np.maximum(variances, 0))[..., None, :]).transpose(0, 2, 3, 1)
        noise = rng.standard_normal((shape[0], len(stationary), 1, shape[1]))
        return accumulate(transitions, step, np.ascontiguousarray(roots), noise)

    def _multiply(self, vector: Floats, observed: Integers) -> Floats:
        backward = self._one_sided(self.line.reversed(), vector[::-1])[::-1]
        return self._one_sided(self.line, vector) + backward - vector

    def _one_sided(self, line: Line, vector: Floats) -> Floats:
        from stochcal.likelihood.recursions import accumulate

        (gaps, step), batch = line.steps, vector.shape[1]
        loadings = np.tile(self.kernel.stationary[:, :1, None], (len(gaps), 1, 1, batch))
        inputs = np.ascontiguousarray(vector[:, None, None, :])
        return accumulate(self.transitions(gaps, batch), step, loadings, inputs)

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        return self.kernel.correlation(self.line.distances / self.length[:, None, None])


@dataclass(frozen=True)
class Features(Term):
    """Fixed functions with random coefficients. The amplitude is the same at every point."""

    functions: Floats
    """Points × features."""
    root: Floats
    """A square root of the coefficients' covariance, batch × features × features."""

    def columns(self, shape: tuple[int, int]) -> Floats:
        """A square root of the covariance: columns × points × batch."""
        return self.amplitude * (self.functions @ self.root).T

    def _draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        coefficients = self.root @ rng.standard_normal((*self.root.shape[:2], 1))
        return self.functions @ coefficients[..., 0].T

    def _multiply(self, vector: Floats, observed: Integers) -> Floats:
        projected = (vector.T @ self.functions)[..., None]
        return self.functions @ (self.root @ (self.root.mT @ projected))[..., 0].T

    def _diagonal(self) -> Floats:
        return np.transpose([((self.functions @ root) ** 2).sum(axis=1) for root in self.root])

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        return (scaled := self.functions @ self.root) @ scaled.mT


@dataclass(frozen=True)
class Dense(Term):
    """Any covariance, for few observations."""

    covariance: Callable[[slice, Integers], Floats]
    """For a slice of the batch: between all points and the given ones, batch × points × given."""
    diagonal: Floats
    """Broadcasts to points × batch."""

    def columns(self, shape: tuple[int, int]) -> Floats:
        """A square root of the covariance: columns × points × batch."""
        variances, axes = np.linalg.eigh(np.nan_to_num(self.matrix(shape)))
        kept = (variances > 1e-10 * variances[:, -1:]).any(axis=0)
        return (axes[..., kept] * np.sqrt(variances[:, None, kept].clip(0))).T

    def _diagonal(self) -> Floats:
        return self.diagonal

    def _draw(self, shape: tuple[int, int], observed: Integers, rng: np.random.Generator) -> Floats:
        draws = rng.standard_normal(shape)
        for row, variance in enumerate(np.broadcast_to(self.diagonal, shape).T):
            cross = self.covariance(slice(row, row + 1), observed)[0]
            # Repeated points and rounding make the observed block singular.
            sizes, directions = np.linalg.eigh(cross[observed])
            kept = sizes > max(1e-10 * sizes.max(initial=0), -100 * sizes.min(initial=0))
            white = (directions[:, kept] / np.sqrt(sizes[kept])).T @ cross.T
            rest = np.sqrt(np.maximum(variance - (white**2).sum(axis=0), 0))
            draws[:, row] = rest * draws[:, row] + rng.standard_normal(len(white)) @ white
        return draws

    def _multiply(self, vector: Floats, observed: Integers) -> Floats:
        products = [
            self.covariance(slice(row, row + 1), observed)[0] @ column
            for row, column in enumerate(vector[observed].T)
        ]
        return np.transpose(products)

    def _matrix(self, shape: tuple[int, int]) -> Floats:
        return self.covariance(slice(None), np.arange(shape[0]))
