"""A Gaussian mixture of residuals, fitted by EM along with the polynomial that they are about."""

from dataclasses import replace

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.sampling.mixture import log_sum_exp
from stochcal.surrogates.density.regression import TESTED_SHARE, LocalRegression, Neighbourhood

_COMPONENTS, _EM_STEPS = (2, 4, 8, 16), 30
_MOST_COEFFICIENTS, _MOST_ROWS = 300, 4000
_STRAY = 1e-3


@stored("residual_mixture", "regression log_weights means whiteners")
class ResidualMixture:
    regression: LocalRegression
    log_weights: Floats
    means: Floats
    whiteners: Floats

    def _by_output(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Components × outputs × rows: each z given the outputs before it, and its log density."""
        white = self.whiteners @ (residuals.T - self.means[:, :, None])
        heights = np.log(self.whiteners.diagonal(0, 1, 2) / np.sqrt(2 * np.pi))
        return white, heights[..., None] - white**2 / 2

    def log_terms(self, residuals: Floats) -> Floats:
        """Components × rows."""
        return self.log_weights[:, None] + self._by_output(residuals)[1].sum(axis=1)

    def normal_scores(self, inputs: Floats, data: Floats) -> Floats:
        residuals, _, inflation = self.regression.residuals(inputs[None], data[None])
        white, terms = self._by_output((residuals / inflation).reshape(-1, residuals.shape[3]))
        shares = special.softmax(self.log_weights[:, None, None] + terms.cumsum(1) - terms, axis=0)
        scores = special.ndtri((shares * special.ndtr(white)).sum(axis=0).clip(1e-15, 1 - 1e-15))
        return scores.T.reshape(len(inputs), -1)[:, np.argsort(self.regression.blocks.ravel())]

    def log_probability(self, inputs: Floats, values: Floats) -> Floats:
        residuals, width, inflation = self.regression.residuals(inputs, values)
        flat = (residuals / inflation).reshape(-1, residuals.shape[3])
        found = log_sum_exp(self.log_terms(flat)).reshape(residuals.shape[:3])
        total = (found + np.log(width / inflation).sum(axis=3)).sum(axis=2)
        total += self.regression.mean.discount(inputs)
        # Thin components have thin tails, so a little of the plain regression stands behind them.
        return np.logaddexp(total, np.log(_STRAY) + self.regression.log_probability(inputs, values))


def best_components(near: Neighbourhood, rng: np.random.Generator) -> int:
    """Components double while the first fold's held-out runs gain."""
    examples, best, score = near.examples, _COMPONENTS[0], -np.inf
    held = examples.fold == 0
    for count in _COMPONENTS:
        mixture = fit_mixture_of_residuals(near, count, 0, rng)
        found = mixture.log_probability(examples.inputs[held, None], examples.values[held])
        if (own := found[:, 0] @ examples.nearness(TESTED_SHARE)[held]) <= score:
            break
        best, score = count, own
    return best


def fit_mixture_of_residuals(
    near: Neighbourhood, count: int, fold: int, rng: np.random.Generator
) -> ResidualMixture:
    regression = near.fit(fold)
    (weight, worth), (low, high), blocks = near.weight(fold), near.ends, near.ends.shape[2]
    targets = rng.uniform(low, high).reshape(-1, low.shape[2])
    rows = rng.permutation(np.flatnonzero(np.repeat(weight, blocks) > 1e-3))[:_MOST_ROWS]
    targets, weight = targets[rows], weight[rows // blocks]
    weight, mean = weight * min(worth, len(rows)) / weight.sum(), regression.mean
    # In these terms the ridge's own penalty, and the runs' information, sum to the identity.
    terms = mean.terms(near.examples.inputs[rows // blocks])
    basis = terms @ mean.leverage
    informed = weight @ basis**2 > 0.02
    basis, to_coefficients = basis[:, informed], mean.leverage[:, informed]
    penalty = np.maximum(1 - weight @ basis**2, 1e-6)
    dimension, left = targets.shape[1], targets - terms @ mean.coefficients
    overall = np.atleast_2d(np.cov(left.T, aweights=weight)) + 1e-18 * np.eye(dimension)
    whitener = np.linalg.inv(np.linalg.cholesky(overall))
    centres = left[rng.choice(len(left), count, p=weight / weight.sum())]
    shares = -(((left - centres[:, None]) @ whitener.T) ** 2).sum(axis=2) * rng.lognormal(
        size=(count, 1)
    )
    change = np.zeros((basis.shape[1], dimension))
    for _ in range(_EM_STEPS):
        residuals = left - basis @ change
        shares = np.exp(shares - log_sum_exp(shares)) * weight + 1e-12
        sizes = shares.sum(axis=1)
        means = shares @ residuals / sizes[:, None]
        centred = residuals.T - means[:, :, None]
        scatter = centred * shares[:, None] @ centred.mT + overall / count**2
        whiteners = np.linalg.inv(np.linalg.cholesky(scatter / (sizes[:, None, None] + 1)))
        mixture = ResidualMixture(regression, np.log(sizes / sizes.sum()), means, whiteners)
        if change.size <= _MOST_COEFFICIENTS:
            # Generalised least squares: narrow components place the mean most closely.
            precisions = whiteners.mT @ whiteners
            grams = basis.T * shares[:, None] @ basis
            normal = np.einsum("kab,kij->aibj", grams, precisions).reshape(change.size, -1)
            normal += np.kron(np.diag(penalty), whitener.T @ whitener)
            pulls = basis.T * shares[:, None] @ (left - means[:, None]) @ precisions
            change = np.linalg.solve(normal, pulls.sum(axis=0).ravel()).reshape(change.shape)
        shares = mixture.log_terms(left - basis @ change)
    mean = replace(mean, coefficients=mean.coefficients + to_coefficients @ change)
    return replace(mixture, regression=replace(regression, mean=mean))
