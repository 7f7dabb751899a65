"""Fit the default emulator, choosing among the bases by cross-validation near the data."""

from dataclasses import replace

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.data.ensemble import Ensemble
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.surrogates.algebra import Outputs
from stochcal.surrogates.domain import fit_domain
from stochcal.surrogates.emulator.basis import Bases, Basis, default_bases
from stochcal.surrogates.emulator.default import Emulator, Expert
from stochcal.surrogates.emulator.failures import failed_settings, fit_failure_region
from stochcal.surrogates.emulator.noise import NoiseScale, fit_noise_scale
from stochcal.surrogates.gp.nugget import is_noisy, may_hide_noise, most_noise, possible_noise
from stochcal.surrogates.gp.regression import fit_regression

# A held-out χ² below this does not move the posterior, so no other basis is tried.
_GOOD_ENOUGH = 0.02
# A basis must beat a simpler one by two standard errors, or by this much in mean log χ².
_MARGIN = 0.2
_INNER_SHARE = 0.9
# Emulator variance, in units of χ², beyond what is usual at the best runs.
_CREDITED, _DISCOUNTED = 0.5, 5


def noiseless_emulator(
    problem: Problem, ensemble: Ensemble, bases: Bases | None = None
) -> Emulator:
    """Higdon's treatment, which takes the replicate mean for the simulator."""
    emulator = default_emulator(problem, ensemble, bases)
    # For an observed mean the noise is out of the likelihood already, and only sizes the error.
    return emulator if problem.study.observed == "mean" else replace(emulator, noise=None)


def default_emulator(problem: Problem, ensemble: Ensemble, bases: Bases | None = None) -> Emulator:
    bases, screening = bases or default_bases(problem, ensemble), problem.screen(ensemble)
    ensemble = problem.prepare(ensemble).without_stray_replicates()
    logged, misfit = problem.space.logged, bases.weighting.misfit
    inputs = design_scale(ensemble.settings, logged)
    outputs = Outputs.of(ensemble.grid)
    noise_scale, correlated = fit_noise_scale(ensemble, inputs, bases.weighting, outputs)
    near = np.argsort(misfit)[: max(10, len(misfit) // 4)]
    chosen: dict[bool, Expert] = {}
    best = None
    single = may_hide_noise(problem.study, ensemble)
    for basis in bases.candidates:
        training = _training(basis, ensemble, inputs, noise_scale)
        weights, most = fit_regression(*training, sceptical=problem.study.observed == "mean"), 0.0
        directions = basis.vectors * basis.weight[:, None]
        if single and is_noisy(weights, most_noise(weights, directions, outputs)):
            weights = fit_regression(*training, noisy=True)
            most = most_noise(weights, directions, outputs)
        along = (basis.truncation_sd * basis.weight**2) ** 2 @ basis.vectors**2
        possible = possible_noise(weights, directions, outputs, basis.lost) if single else 0.0
        possible = np.inf if single and ensemble.is_random else possible
        expert = Expert(basis, weights, np.minimum(along, weights.nuggets), most, possible)
        score = np.log(_held_out_chi2(expert)[near] + 0.01)
        if best is None or _clearly_lower(score - best):
            best = score
            chosen[basis.kind == "local"] = replace(expert, weights=weights.with_subsets())
        if np.nanmean(best) < np.log(_GOOD_ENOUGH):
            break
    local = chosen.get(True)
    radius = np.quantile(local.basis.distance_at(local.basis.scores), _INNER_SHARE) if local else 0
    failed = design_scale(failed_settings(ensemble), logged)
    failures = fit_failure_region(inputs, failed)
    inner = local or chosen[False]
    best_runs = np.argsort(misfit[inner.basis.kept])[:10]
    # The best runs of one experiment say nothing of how near another's should be.
    is_focused = ensemble.wave.any() and not problem.study.has_experiments
    usual = inner.usual_variance(best_runs) if is_focused else np.inf
    return Emulator(
        ensemble.grid,
        ensemble.settings,
        logged,
        chosen[False],
        local,
        float(radius),
        correlated(inner.basis.vectors) if correlated else None,
        failures,
        usual + _DISCOUNTED,
        fit_domain(screening, logged, inner.most_noise > 0),
        float(1 / np.mean(1 / ensemble.replicates)),
        usual + _CREDITED,
    )


def _clearly_lower(differences: Floats) -> bool:
    known = differences[np.isfinite(differences)]
    return bool(known.mean() < -min(_MARGIN, 2 * known.std() / np.sqrt(len(known))))


def _training(
    basis: Basis, ensemble: Ensemble, inputs: Floats, noise_scale: NoiseScale | None
) -> tuple[Floats, Floats, Floats | None]:
    """The inputs, the scores, and the variance that replicate noise gives each score."""
    if noise_scale is None:
        return inputs[basis.kept], basis.scores, None
    total = basis.weight**2 @ noise_scale.sd(inputs, slice(None)) ** 2
    scores = ensemble.values @ (basis.vectors * basis.weight[:, None] ** 2)
    squares = ensemble.average((scores - ensemble.average(scores)[ensemble.setting_of_run]) ** 2)
    count = ensemble.replicates[:, None]
    seen = squares * count / np.maximum(count - 1, 1)
    pooled = basis.kept & (ensemble.replicates > 1)
    pooled = pooled if pooled.any() else ensemble.replicates > 1
    modelled = total[:, None] * np.minimum(seen / total[:, None], 10)[pooled].mean(axis=0)
    # The model's variance counts for ten replicates beside a setting's own.
    variance = (10 * modelled + (count - 1) * seen) / (count + 9) / count
    return inputs[basis.kept], basis.scores, variance[basis.kept] / basis.stretch[:, None] ** 2


def _held_out_chi2(expert: Expert) -> Floats:
    """Each setting's leave-one-out error as a χ²; NaN for those that the expert leaves out."""
    basis = expert.basis
    errors = expert.weights.leave_one_out()[0] * basis.stretch[:, None]
    chi2 = np.full(len(basis.kept), np.nan)
    chi2[basis.kept] = (errors**2).sum(axis=1) + basis.dropped_by_setting
    return chi2
