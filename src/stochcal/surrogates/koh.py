"""Kennedy & O'Hagan (2001): for each state, one Gaussian process over coordinates and parameters.

The joint density of field and simulator data is that of the runs, which θ does not enter, times
that of the field given the runs, which is what the components describe.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.data.ensemble import FEWEST_REPLICATES, Ensemble
from stochcal.data.grid import axes, labels, positions
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.terms import Dense, Term
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.problem.suitability import check_koh_size
from stochcal.study.model import Study
from stochcal.surrogates.domain import Domain, fit_domain
from stochcal.surrogates.gaussian import GaussianSurrogate
from stochcal.surrogates.gp.heteroscedastic import NoiseVariance, fit_heteroscedastic
from stochcal.surrogates.gp.regression import Regression, fit_regression
from stochcal.surrogates.protocol import CrossValidation

_VALUES_AT_ONCE = 16_000
_CHECKED_POINTS = 20


@stored("kennedy_o_hagan", "grid settings logged processes domain noises scattered")
class KennedyOHagan(GaussianSurrogate):
    grid: pd.DataFrame
    settings: pd.DataFrame
    logged: Flags
    processes: tuple[Regression, ...]
    """One for each state of the grid."""
    domain: Domain | None = None
    noises: tuple[NoiseVariance | None, ...] = ()
    """For each state, if there are replicates. Without one, the nugget is the noise."""
    scattered: bool = False

    @property
    def is_scattered(self) -> bool:
        return self.scattered

    @property
    def is_of_single_runs(self) -> bool:
        return not self.noises

    def inputs(self, points: pd.DataFrame, theta: Floats) -> Floats:
        """Batch × points × (coordinates, then parameters)."""
        return self._beside(coordinates(self.grid, points), theta)

    def _beside(self, places: Floats, theta: Floats) -> Floats:
        shape = (len(theta), len(places))
        sides = (places[None], design_scale(theta, self.logged)[:, None])
        return np.concatenate([np.broadcast_to(x, (*shape, x.shape[2])) for x in sides], axis=2)

    def components(self, layout: Layout, study: Study) -> Components:
        places, states = coordinates(self.grid, layout.points), list(self.grid["state"].unique())
        sites = {
            state: np.unique(places[geometry.rows], axis=0, return_inverse=True)
            for state, geometry in layout.states.items()
        }

        def moments(theta: Floats) -> Moments:
            mean = np.empty((len(layout.points), len(theta)))
            emulator_error: dict[str, list[Term]] = {}
            noise: dict[str, list[Term]] = {}
            for state, (distinct, site) in sites.items():
                found = self._at_sites(states.index(state), self._beside(distinct, theta), site)
                mean[layout.states[state].rows], emulator_error[state], noise[state] = found
            return replace(Moments.exact(mean), emulator_error=emulator_error, noise=noise)

        # Each θ holds a covariance between every point and every simulated value.
        size = max(_VALUES_AT_ONCE // sum(len(r.processes[0].inputs) for r in self.processes), 8)

        def components(theta: Floats) -> Iterator[MixtureComponent]:
            for rows in np.array_split(np.arange(len(theta)), -(-len(theta) // size)):
                yield MixtureComponent(rows, moments(theta[rows]))

        return components

    def _at_sites(
        self, state: int, inputs: Floats, site: Integers
    ) -> tuple[Floats, list[Term], list[Term]]:
        """The mean, the emulator's error and the noise at points that lie at these sites."""
        regression, noise = self.processes[state], self.noises[state] if self.noises else None
        mean, variance, covariances = regression.predict_sets(inputs)
        shared = partial(Dense, covariance=partial(_coincide, site), diagonal=np.ones(1))

        def between_points(batch: slice, given: Integers) -> Floats:
            used, columns = np.unique(site[given], return_inverse=True)
            return covariances(batch, used).take(columns, axis=2).take(site, axis=1)

        error = Dense(np.ones(1), between_points, variance.T[site])
        nugget = shared(np.sqrt(regression.nuggets))
        if noise is None:
            return mean.T[site], [error], [nugget]
        # Replicates give the noise, so the nugget is detail of the mean that the runs miss.
        sd = np.sqrt(noise(inputs.reshape(-1, inputs.shape[2]))).reshape(mean.shape)
        return mean.T[site], [error, nugget], [shared(sd.T[site])]

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation | None:
        """For scattered runs, a column is not one output, but each setting's n-th of a state."""
        if not self.scattered:
            return None
        outputs, columns = [], []
        every = _distinct_points(problem, problem.prepare(ensemble))
        for points, regression in zip(every, self.processes, strict=True):
            groups = list(pd.Series(points.setting).groupby(points.setting).indices.values())
            if len(groups) < len(self.settings):
                continue
            count = min(*map(len, groups), _CHECKED_POINTS)
            held = [np.hstack(regression.leave_out(rows))[:count] for rows in groups]
            error, variance = np.moveaxis(np.array(held), -1, 0)
            actual = points.means[[rows[:count] for rows in groups]]
            outputs.append(points.output[groups[0][:count]])
            columns.append([actual, actual - error, np.sqrt(variance)])
        if not columns:
            return None
        return CrossValidation(np.concatenate(outputs), *np.concatenate(columns, axis=2))


def _coincide(site: Integers, batch: slice, given: Integers) -> Floats:
    """The field is one realization, so points at the same place share its noise."""
    return (site[:, None] == site[given]).astype(float)[None]


def coordinates(grid: pd.DataFrame, points: pd.DataFrame) -> Floats:
    """The numeric coordinates, and an indicator for each label of the grid."""
    indicators = [points[name] == label for name in labels(grid) for label in grid[name].unique()]
    return np.column_stack([positions(points, axes(grid)), *indicators])


@dataclass(frozen=True)
class _Points:
    """A state's distinct pairs of a setting and an output, with their replicates' statistics."""

    setting: Integers
    output: Integers
    counts: Integers
    means: Floats
    squares: Floats


def _distinct_points(problem: Problem, ensemble: Ensemble) -> Iterator[_Points]:
    for outputs in ensemble.grid.groupby("state", sort=False).indices.values():
        run, output = np.nonzero(np.isfinite(ensemble.values[:, outputs]))
        values = pd.Series(ensemble.values[run, outputs[output]])
        grouped = values.groupby([ensemble.setting_of_run[run], outputs[output]])
        table = grouped.agg(["size", "mean", "var"]).fillna(0).reset_index()
        # Hyperparameters are learnt from evenly spaced rows, which must not follow the grid.
        table = table.iloc[problem.random("koh").permutation(len(table))]
        setting, output, counts, means, variances = (own.to_numpy() for _, own in table.items())
        yield _Points(setting, output, counts, means, variances * (counts - 1))


def fit_koh(problem: Problem, ensemble: Ensemble) -> KennedyOHagan:
    domain = fit_domain(problem.screen(ensemble), problem.space.logged)
    ensemble, logged = problem.prepare(ensemble), problem.space.logged
    check_koh_size(problem, ensemble.grid, (ensemble.counts > 0).sum(axis=0))
    places = coordinates(ensemble.grid, ensemble.grid)
    settings = design_scale(ensemble.settings, logged)
    fits: list[tuple[Regression, NoiseVariance | None]] = []
    for points in _distinct_points(problem, ensemble):
        inputs = np.column_stack([places[points.output], settings[points.setting]])
        if ensemble.has_replicates and (points.counts - 1).sum() >= FEWEST_REPLICATES:
            fits.append(fit_heteroscedastic(inputs, points.means, points.squares, points.counts))
        else:
            fits.append((fit_regression(inputs, points.means[:, None]), None))
    processes, noises = zip(*fits, strict=True)
    return KennedyOHagan(
        ensemble.grid,
        ensemble.settings,
        logged,
        processes,
        domain,
        noises if ensemble.has_replicates else (),
        ensemble.is_scattered,
    )
