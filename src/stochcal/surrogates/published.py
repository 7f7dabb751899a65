"""The emulator of Pratola & Chkrebtii (2018): χ(θ) = U_u V(θ), for a realization u of N.

The realizations are stacked into one matrix with a column per setting. Its SVD gives each
realization a basis U_u of its own, and weights V that all share. u is uniform, and summed out.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats
from stochcal.core.errors import StudyError
from stochcal.core.limits import FEWEST_SETTINGS
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.autoregression import autoregression
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.terms import Term
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.study.model import Study
from stochcal.surrogates.algebra import Outputs, principal_directions, ratio
from stochcal.surrogates.domain import Domain, fit_domain
from stochcal.surrogates.emulator.basis import MOST_COMPONENTS, TOLERANCE
from stochcal.surrogates.gaussian import GaussianSurrogate
from stochcal.surrogates.gp.nugget import is_noisy, may_hide_noise, most_noise
from stochcal.surrogates.gp.regression import Regression, fit_regression
from stochcal.surrogates.weighting import fit_weighting

# Cross-validation takes the fewest components whose error is within this share of the least.
_NEARLY_BEST = 1.02


@stored("published", "grid settings logged bases weights offset domain most_noise")
class Published(GaussianSurrogate):
    grid: pd.DataFrame
    settings: pd.DataFrame
    logged: Flags
    bases: Floats
    """Realizations × outputs × components."""
    weights: Regression
    offset: Floats
    """Zero, but for a state whose level would drown its variation, and outputs with a knot."""
    domain: Domain | None = None
    most_noise: float = 0
    """For single runs of a noisy simulator: up to this much of each nugget is its noise."""

    @property
    def is_of_single_runs(self) -> bool:
        return self.most_noise > 0

    def components(self, layout: Layout, study: Study) -> Components:
        bases = [layout.interpolation @ basis for basis in self.bases]
        deviations = None
        if study.observed == "mean" and len(bases) > 1:
            centre = np.mean(bases, axis=0)
            deviations, bases = bases - centre, [centre]
        offset = (layout.interpolation @ self.offset)[:, None]

        def components(theta: Floats) -> Iterator[MixtureComponent]:
            mean, variance = self.weights.predict(design_scale(theta, self.logged))
            rows, sd = np.arange(len(theta)), np.sqrt(variance.T)
            noise = np.minimum(self.weights.nuggets, self.most_noise)
            shares = (np.minimum(ratio(noise, variance), 1).T, np.zeros(1)) if noise.any() else None
            error = {} if deviations is None else _standard_error(layout, deviations, mean)
            for basis in bases:
                moments = Moments.exact(offset + basis @ mean.T)
                moments = replace(
                    moments, loadings=basis, sd=sd, emulator_error=error, noise_shares=shares
                )
                yield MixtureComponent(rows, moments, -np.log(len(bases)))

        return components


def _standard_error(layout: Layout, deviations: Floats, weights: Floats) -> dict[str, list[Term]]:
    """Of the realizations' mean, from their bases' deviations; independent between outputs."""
    count, shared_at_an_output = len(deviations), np.array([1e-9])
    sd = np.sqrt(sum((each @ weights.T) ** 2 for each in deviations) / (count * (count - 1)))
    return {
        state: [autoregression(sd[geometry.rows], geometry, shared_at_an_output)]
        for state, geometry in layout.states.items()
    }


def fit_published(problem: Problem, ensemble: Ensemble) -> Published:
    screening = problem.screen(ensemble)
    ensemble = _with_equal_replicates(problem.prepare(ensemble), int(screening.impossible.sum()))
    outputs = Outputs.of(ensemble.grid)
    settings, realizations = len(ensemble.settings), ensemble.replicates[0]
    weight = fit_weighting(ensemble, problem.observation_models(ensemble.grid), outputs).weight
    # One scale per state, so that states in other units count alike.
    scale = np.sqrt(outputs.state_mean(weight**2))
    level, variation = (outputs.state_mean(of(ensemble.means, axis=0)) for of in (np.mean, np.std))
    offset = np.where(np.abs(level) > 100 * variation, level, 0)
    # An output that stays at the end of its domain is then reproduced exactly.
    offset = np.where(screening.knots > 0, ensemble.means.mean(axis=0), offset)
    by_setting = ensemble.values[np.argsort(ensemble.setting_of_run, kind="stable")]
    stacked = ((by_setting - offset) * scale).reshape(settings, -1)
    asked = problem.study.components
    directions = principal_directions(stacked, asked or min(MOST_COMPONENTS, settings // 2))
    if asked and asked > directions.shape[1]:
        raise StudyError(f"`components` is {asked}, but the runs have only {directions.shape[1]}")
    inputs, scores = design_scale(ensemble.settings, problem.space.logged), stacked @ directions
    count = asked or _cross_validated_count(inputs, scores, float((stacked**2).sum()), realizations)
    bases = directions[:, :count].reshape(realizations, -1, count) / scale[:, None]
    weights = fit_regression(inputs, scores[:, :count], centred=False).with_subsets()
    logged, most = problem.space.logged, 0.0
    if may_hide_noise(problem.study, ensemble):
        most = most_noise(weights, directions[:, :count], outputs)
        most = most if is_noisy(weights, most) else 0.0
    domain = fit_domain(screening, logged, most > 0)
    return Published(ensemble.grid, ensemble.settings, logged, bases, weights, offset, domain, most)


def _with_equal_replicates(ensemble: Ensemble, impossible: int) -> Ensemble:
    """Settings that lost a failed or impossible run are left out; other imbalance is refused."""
    whole = ensemble.replicates == ensemble.replicates.max()
    lost = (ensemble.replicates.max() - ensemble.replicates).sum()
    if lost > len(ensemble.failures) + impossible or whole.sum() < FEWEST_SETTINGS:
        raise StudyError(
            f"`method: published` needs equal replicate counts, and these run from "
            f"{ensemble.replicates.min()} to {ensemble.replicates.max()}: use `method: emulator`"
        )
    return ensemble.select(whole)


def _cross_validated_count(inputs: Floats, scores: Floats, total: float, realizations: int) -> int:
    errors = fit_regression(inputs, scores, centred=False).leave_one_out()[0]
    left = (total - np.cumsum((scores**2 - errors**2).sum(axis=0))) / (len(scores) * realizations)
    return int(np.argmax(left <= max(_NEARLY_BEST * left.min(), TOLERANCE))) + 1
