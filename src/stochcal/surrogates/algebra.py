"""Principal directions and their cross-validation, and sums along the grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.likelihood.layout import grid_series


def ratio(top: Floats | float, bottom: Floats) -> Floats:
    """top / bottom, or zero where the bottom is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)


def mean_square(rows: Floats) -> Floats:
    return np.einsum("ji,ji->i", rows, rows) / len(rows)


def principal_directions(rows: Floats, most: int) -> Floats:
    """Leading right singular vectors, as columns, through the smaller of the two Gram matrices."""
    wide = len(rows) < rows.shape[1]
    gram = rows @ rows.T if wide else rows.T @ rows
    variances, vectors = linalg.eigh(gram, driver="evd", check_finite=False)
    count = int(np.clip((variances > 1e-14 * variances[-1]).sum(), 1, most))
    leading = vectors[:, : -count - 1 : -1]
    return np.linalg.qr(rows.T @ leading)[0] if wide else leading


@dataclass(frozen=True)
class Folds:
    """Ten-fold cross-validation of principal directions."""

    precisions: Floats
    """Each row's precision weight; they sum to 1."""
    held: list[Flags]
    directions: list[Floats]
    """For each fold, those of the rows outside it, padded with zeros."""

    @classmethod
    def of(cls, rows: Floats, precisions: Floats, most: int) -> Folds:
        count, most = min(10, len(rows)), min(most, rows.shape[1])
        held = [np.arange(len(rows)) % count == fold for fold in range(count)]
        folds = cls(precisions, held, [])
        for own in held:
            others = (rows - folds._centre(rows, own))[~own] * np.sqrt(precisions[~own, None])
            found = principal_directions(others, most)
            folds.directions.append(np.pad(found, [(0, 0), (0, most - found.shape[1])]))
        return folds

    def _centre(self, rows: Floats, held: Flags) -> Floats:
        return (self.precisions * ~held) @ rows / self.precisions[~held].sum()

    def centred(self, rows: Floats) -> Floats:
        """Each row less the mean of the other folds."""
        centred = np.empty_like(rows)
        for own in self.held:
            centred[own] = rows[own] - self._centre(rows, own)
        return centred

    def gain(self, rows: Floats) -> Floats:
        """The mean square of held-out rows along each direction in turn."""
        pairs = zip(self.held, self.directions, strict=True)
        return np.sum(
            [self.precisions[own] @ (rows[own] @ along) ** 2 for own, along in pairs], axis=0
        )

    def project(self, rows: Floats, count: int) -> Floats:
        projected = np.empty_like(rows)
        for own, directions in zip(self.held, self.directions, strict=True):
            projected[own] = rows[own] @ directions[:, :count] @ directions[:, :count].T
        return projected


@dataclass(frozen=True)
class Outputs:
    """The state of each output, and its place in a series along the grid."""

    states: list[str]
    state: Integers
    """Each output's place in `states`."""
    follows: Flags
    """Whether each output continues the series of the one before it."""

    @classmethod
    def of(cls, grid: pd.DataFrame) -> Outputs:
        state, states = pd.factorize(grid["state"])
        return cls(list(states), state, np.diff(grid_series(grid), prepend=-1) == 0)

    def total(self, per_output: Floats) -> Floats:
        """The sum over each state's outputs, which run along the last axis."""
        return np.add.reduceat(per_output, np.flatnonzero(np.diff(self.state, prepend=-1)), axis=-1)

    def state_mean(self, per_output: Floats) -> Floats:
        """For each output, the mean over its state's outputs."""
        return (self.total(per_output) / np.bincount(self.state))[..., self.state]

    def lag_one(self, rows: Floats) -> Floats:
        """Each state's lag-1 correlation along the rows; tiny unless significantly positive."""
        squares = np.einsum("ji,ji->i", rows, rows)
        paired = self.follows & (squares > 0) & (np.roll(squares, 1) > 0)
        products = np.append(0, np.einsum("ji,ji->i", rows[:, 1:], rows[:, :-1]))
        correlations = np.divide(
            products,
            np.sqrt(squares * np.roll(squares, 1)),
            out=np.zeros(len(squares)),
            where=paired,
        )
        pairs = np.maximum(self.total(paired.astype(float)), 1)
        mean = self.total(correlations) / pairs
        return np.where(mean > 2 / np.sqrt(pairs * len(rows)), np.minimum(mean, 0.9999), 1e-6)


def smooth_series(columns: Floats, follows: Flags, stiffness: float) -> Floats:
    """Whittaker's smoother: least squares with a penalty on second differences within a series."""
    penalty = stiffness * (follows[1:-1] & follows[2:])
    bands, steps = np.zeros((3, len(follows))), (1, -2, 1)
    bands[0] = 1
    for i in range(3):
        for j in range(i + 1):
            bands[i - j, j : j + len(penalty)] += steps[i] * steps[j] * penalty
    return linalg.solveh_banded(bands, columns, lower=True) if len(penalty) else columns
