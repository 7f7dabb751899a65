"""Hamiltonian Monte Carlo (Neal 2011), for the few smooth densities that come with a gradient."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from stochcal.arrays import Floats

Energy = Callable[[Floats], tuple[float, Floats]]

_TARGET_ACCEPTANCE = 0.75
_MOST_LEAPS = 12


@dataclass(frozen=True)
class Hamiltonian:
    energy: Energy
    mode: Floats
    root: Floats
    """A square root of the density's covariance, roughly."""
    size: float

    def step(self, start: Floats, rng: np.random.Generator) -> Floats:
        return self._trajectory(start, rng)[0]

    def _trajectory(self, start: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        # A little over a quarter period of a normal density leaves the start forgotten.
        size = self.size * rng.uniform(0.7, 1.2)
        leaps = int(np.clip(round(1.8 / self.size), 2, _MOST_LEAPS))
        point, momentum = start, rng.standard_normal(len(start))
        with np.errstate(all="ignore"):
            energy, gradient = self.energy(point)
            before = energy + momentum @ momentum / 2
            for _ in range(leaps):
                momentum = momentum - size / 2 * gradient @ self.root
                point = point + size * self.root @ momentum
                energy, gradient = self.energy(point)
                momentum = momentum - size / 2 * gradient @ self.root
            chance = float(
                np.nan_to_num(np.exp(np.minimum(before - energy - momentum @ momentum / 2, 0)))
            )
        return (point if rng.random() < chance else start), chance

    @classmethod
    def tuned(
        cls, energy: Energy, start: Floats, widest: Floats, rng: np.random.Generator
    ) -> "Hamiltonian":
        """From the curvature at the mode, no wider than `widest`, and then from a short run."""
        mode = minimize(energy, start, jac=True, method="L-BFGS-B").x
        steps = np.diag(widest / 20)
        slopes = (
            np.array([energy(mode + step)[1] - energy(mode - step)[1] for step in steps])
            * widest
            * 10
        )
        curvatures, directions = np.linalg.eigh((slopes + slopes.T) / 2)
        move = cls(
            energy, mode, widest[:, None] * directions / np.sqrt(np.maximum(curvatures, 1)), 0.4
        )
        move, points = move._adapted(mode, 120, rng)
        covariance = 0.6 * np.cov(points.T) + 0.4 * move.root @ move.root.T
        return replace(move, root=np.linalg.cholesky(covariance))._adapted(points[-1], 50, rng)[0]

    def _adapted(
        self, point: Floats, count: int, rng: np.random.Generator
    ) -> tuple["Hamiltonian", Floats]:
        move, points = self, []
        for done in range(count):
            point, chance = move._trajectory(point, rng)
            move = replace(
                move, size=move.size * np.exp((chance - _TARGET_ACCEPTANCE) / (1 + done / 6))
            )
            points.append(point)
        return move, np.array(points)
