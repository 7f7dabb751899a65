"""The whole covariance Σ of the observations: each state's terms, and χ's shared columns."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.likelihood.covariance import (
    Covariance,
    coefficients,
    downdated,
    factorise,
    integrate_out,
)
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.terms import Term, White


class TotalCovariance:
    """Σ = D + the loadings and factors of `moments`, which enter by Woodbury's identity."""

    def __init__(self, layout: Layout, terms: Mapping[str, list[Term]], moments: Moments) -> None:
        self.layout, self.terms, self.moments = layout, terms, moments
        self.sd = np.vstack([moments.sd, np.ones((len(moments.factors), moments.mean.shape[1]))])

    def deviance(self, residual: Floats) -> Floats:
        """rᵀ Σ⁻¹ r + log det Σ, less any gain from the loadings that they get no credit for."""
        (gram, log_det), sd, moments = self._gram(self._blocks(), residual), self.sd, self.moments
        count = len(moments.sd)
        is_doubted = np.any(moments.credit < 1)
        certain = _deviance(gram[:, count:, count:], sd[count:]) if is_doubted else 0
        total = _deviance(gram, sd)
        total += (1 - moments.credit) * np.maximum(certain - total, 0)
        return total + log_det

    def solve(self, vector: Floats) -> Floats:
        """Σ⁻¹ vector."""
        moments, blocks = self.moments, list(self._blocks())
        weights = coefficients(self._gram(iter(blocks), vector)[0], self.sd)
        on_loadings, on_factors = np.split(weights, [len(moments.sd)])
        rest = vector - moments.loadings @ on_loadings
        rest -= (moments.factors * on_factors[:, None]).sum(axis=0)
        return np.vstack([covariance.solve(rest[rows]) for rows, covariance in blocks])

    def precisions(self) -> Floats:
        """The diagonal of Σ⁻¹."""
        blocks, shape = list(self._blocks()), self.moments.mean.shape
        own = [np.broadcast_to(c.precisions(), (r.stop - r.start, shape[1])) for r, c in blocks]
        return downdated(
            np.vstack(own),
            lambda column: np.vstack(
                [covariance.solve(column[rows]) for rows, covariance in blocks]
            ),
            self.moments.columns,
        )

    def _blocks(self) -> Iterator[tuple[slice, Covariance]]:
        """The diagonal blocks of D."""
        batch = self.moments.mean.shape[1]
        states = ((g.rows, self.terms[name]) for name, g in self.layout.states.items())
        for white, group in groupby(states, lambda own: all(isinstance(t, White) for t in own[1])):
            blocks = list(group)
            for rows, terms in _merged(blocks, batch) if white else blocks:
                yield rows, factorise(terms, (rows.stop - rows.start, batch))

    def _gram(
        self, blocks: Iterator[tuple[slice, Covariance]], last: Floats
    ) -> tuple[Floats, Floats]:
        """Xᵀ D⁻¹ X and log det D, for X = [loadings, factors, last]."""
        loadings, factors = self.moments.loadings, self.moments.factors
        grams = (
            covariance.gram(loadings[rows], np.concatenate([factors[:, rows], last[None, rows]]))
            for rows, covariance in blocks
        )
        total, log_det = next(grams)
        for gram, own_log_det in grams:
            total += gram
            log_det = log_det + own_log_det
        return total, log_det


class Linear(NamedTuple):
    """The observations as slope × χ + δ + Gaussian ε, or stand-ins for them that are so."""

    residual: Floats
    """Given the means of χ and δ."""
    slope: Floats
    error_sd: Floats
    covariance: TotalCovariance
    """Of the observations over `unit`."""
    unit: Floats | float = 1.0

    def solve(self, vector: Floats) -> Floats:
        return self.covariance.solve(vector / self.unit) / self.unit

    def left_out(self) -> tuple[Floats, Floats]:
        """Each one's residual given all the others, and that residual's variance."""
        variance = self.unit**2 / self.covariance.precisions()
        return self.solve(self.residual) * variance, variance


def _merged(states: list[tuple[slice, list[Term]]], batch: int) -> list[tuple[slice, list[Term]]]:
    """Neighbouring states with white terms alone, as one block: each block has a cost."""
    if len(states) == 1:
        return states
    variance = np.empty((states[-1][0].stop, batch))
    for rows, terms in states:
        variance[rows] = sum(term.variance for term in terms)
    rows = slice(states[0][0].start, len(variance))
    return [(rows, [White(np.sqrt(variance[rows]))])]


def _deviance(gram: Floats, sd: Floats) -> Floats:
    rest, rise = integrate_out(gram, sd)
    return rest[:, 0, 0] + rise
