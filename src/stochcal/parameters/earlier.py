"""An earlier study's posterior as a prior: its marginals, joined by a mixture of normal scores."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.core.draws_file import read_draws
from stochcal.core.errors import StudyError
from stochcal.core.storage import stored
from stochcal.parameters.blocks import Block, Generator
from stochcal.parameters.distributions import Empirical
from stochcal.sampling.mixture import Mixture, fit_mixture, log_sum_exp

_COMPONENTS, _NEWTON_STEPS = (1, 2, 4, 8, 16), 60
# In nats a draw. More components must gain this much on the chains that they were not fitted to.
_WORTHWHILE = 0.01


@stored("earlier_draws", "values support logged")
class EarlierDraws:
    values: Floats
    support: tuple[float, float]
    logged: bool


def read_earlier(file: Path, name: str) -> EarlierDraws:
    values, attributes, _ = read_draws(file)
    if name not in values:
        raise StudyError(f"{file} has no parameter {name!r}; it has {', '.join(values)}")
    own, draws = attributes[name], values[name].ravel()
    if (draws == draws.round()).all():
        raise StudyError(f"{file}: {name!r} is discrete; give it a `categorical` prior instead")
    low, high = map(float, own.get("support", (-np.inf, np.inf)))
    return EarlierDraws(draws, (low, high), bool(own.get("logged")))


class Carried(Block):
    """Each score is a quantile given those before it (Rosenblatt 1952)."""

    def __init__(self, draws: Mapping[str, EarlierDraws]) -> None:
        super().__init__({n: Empirical(d.values, d.support, d.logged) for n, d in draws.items()})
        scores = super().to_normal(np.column_stack([each.values for each in draws.values()]))
        self.mixture = _best_mixture(scores.clip(-5, 5))

    def from_normal(self, z: Floats) -> Floats:
        scores = np.zeros_like(z)
        for column, target in enumerate(z.T):
            scores[:, column] = _Conditional(self.mixture, scores, column).inverse(target)
        return super().from_normal(scores)

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        scores = super().to_normal(theta)
        return np.column_stack(
            [_Conditional(self.mixture, scores, at)(own)[0] for at, own in enumerate(scores.T)]
        )


def _best_mixture(scores: Floats) -> Mixture:
    def fit(rows: Floats, count: int) -> Mixture:
        return fit_mixture(rows, count, np.random.default_rng(0))

    def held_out(count: int) -> float:
        mixture = fit(first, count)
        return float(
            log_sum_exp(mixture.log_heights - mixture.squared_distances(second) / 2).mean()
        )

    first, second = np.array_split(scores, 2)
    found = np.array([*map(held_out, _COMPONENTS)])
    return fit(scores, _COMPONENTS[np.argmax(found > found.max() - _WORTHWHILE)])


class _Conditional:
    """One column of a Gaussian mixture, given the columns before it."""

    def __init__(self, mixture: Mixture, points: Floats, column: int) -> None:
        roots, means = mixture.factors[:, :column, :column], mixture.means[..., None]
        white = np.linalg.inv(roots) @ (points.T[:column] - means[:, :column])
        heights = np.log(mixture.weights) - np.log(roots.diagonal(0, 1, 2)).sum(axis=1)
        self.log_weights = special.log_softmax(heights[:, None] - (white**2).sum(axis=1) / 2, 0)
        self.mean = means[:, column] + (mixture.factors[:, [column], :column] @ white)[:, 0]
        self.sd = mixture.factors[:, [column], column]

    def __call__(self, x: Floats) -> tuple[Floats, Floats]:
        """The normal score of each x, and its slope."""
        each = (x - self.mean) / self.sd
        side = np.where((np.exp(self.log_weights) * special.ndtr(each)).sum(axis=0) < 0.5, 1, -1)
        z = side * special.ndtri_exp(log_sum_exp(self.log_weights + special.log_ndtr(side * each)))
        return z, np.exp(log_sum_exp(self.log_weights + (z**2 - each**2) / 2 - np.log(self.sd)))

    def inverse(self, z: Floats) -> Floats:
        """Newton's method, kept between the components' own quantiles."""
        each = self.mean + self.sd * z
        low, high, x = each.min(axis=0), each.max(axis=0), (np.exp(self.log_weights) * each).sum(0)
        for _ in range(_NEWTON_STEPS):
            found, slope = self(x)
            if (is_done := np.abs(found - z) < 1e-7).all():
                break
            low, high = np.where(found < z, x, low), np.where(found < z, high, x)
            step = x - (found - z) / (slope + 1e-300)
            x = np.where(is_done, x, np.where((low < step) & (step < high), step, (low + high) / 2))
        return x
