"""Fit the emulator, choosing among the bases by cross-validation near the data."""

from dataclasses import dataclass

import numpy as np

from stochcal.arrays import Floats, Integers
from stochcal.basis import Bases, Basis
from stochcal.emulator.algebra import Outputs
from stochcal.emulator.default import Emulator, Expert
from stochcal.emulator.failures import failed_settings, fit_failure_region
from stochcal.emulator.noise import Noise, fit_noise
from stochcal.emulator.regression import fit_regression
from stochcal.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.space import design_scale

# A held-out χ² below this does not move the posterior, so no other basis is tried.
_GOOD_ENOUGH = 0.02
# A basis must beat a simpler one by two standard errors, or by this much in mean log χ².
_MARGIN = 0.2
_INNER_SHARE = 0.8
_CHECKED_OUTPUTS = 200


def emulate(problem: Problem, ensemble: Ensemble, bases: Bases) -> Emulator:
    ensemble, logged, misfit = problem.prepare(ensemble), problem.space.logged, bases.focus.misfit
    inputs = design_scale(ensemble.settings.to_numpy(float), logged)
    noise = fit_noise(ensemble, inputs, misfit, Outputs.of(ensemble.grid))
    near = np.argsort(misfit)[: max(10, len(misfit) // 4)]
    chosen: dict[bool, Expert] = {}
    best = None
    for basis in bases.candidates:
        expert = Expert(basis, fit_regression(*_training(basis, ensemble, inputs, noise)))
        score = np.log(_held_out_chi2(expert)[near] + 0.01)
        if best is None or _clearly_lower(score - best):
            best, chosen[basis.kind == "local"] = score, expert
        if np.nanmean(best) < np.log(_GOOD_ENOUGH):
            break
    local = chosen.get(True)
    inner = np.zeros(len(misfit), dtype=bool)
    if local:
        kept = local.basis.kept
        inner = kept & (misfit <= np.quantile(misfit[kept], _INNER_SHARE))
    failed = design_scale(failed_settings(ensemble).to_numpy(float), logged)
    failures = fit_failure_region(inputs, failed)
    return Emulator(
        ensemble.grid, ensemble.settings, logged, chosen[False], local, inner, noise, failures
    )


def _clearly_lower(differences: Floats) -> bool:
    known = differences[np.isfinite(differences)]
    return bool(known.mean() < -min(_MARGIN, 2 * known.std() / np.sqrt(len(known))))


def _training(
    basis: Basis, ensemble: Ensemble, inputs: Floats, noise: Noise | None
) -> tuple[Floats, Floats, Floats | None]:
    """The inputs, the scores, and the variance that replicate noise gives each score."""
    if noise is None:
        return inputs[basis.kept], basis.scores, None
    total = basis.weight**2 @ noise.sd(inputs, slice(None)) ** 2
    scores = np.clip(ensemble.values, -1e100, 1e100) @ (basis.vectors * basis.weight[:, None] ** 2)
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
    """Per setting of the whole ensemble; NaN for those that the expert leaves out."""
    basis = expert.basis
    errors = expert.weights.leave_one_out()[0] * basis.stretch[:, None]
    chi2 = np.full(len(basis.kept), np.nan)
    chi2[basis.kept] = (errors**2).sum(axis=1) + basis.dropped_by_setting
    return chi2


@dataclass(frozen=True)
class CrossValidation:
    """Each setting's replicate mean, predicted from the others: settings × checked outputs."""

    outputs: Integers
    """The rows of the grid that were checked: those that vary, thinned if they are many."""
    actual: Floats
    predicted: Floats
    sd: Floats

    @property
    def coverage(self) -> float:
        """The share of values inside their 95% interval."""
        return float(np.mean(np.abs(self.actual - self.predicted) <= 1.96 * self.sd))


def cross_validate(problem: Problem, ensemble: Ensemble, emulator: Emulator) -> CrossValidation:
    """Leave-one-out for the weights; the basis and hyperparameters stay as fitted."""
    ensemble = problem.prepare(ensemble)
    varying = np.flatnonzero(np.ptp(ensemble.means, axis=0) > 0)
    outputs = varying[:: max(1, -(-len(varying) // _CHECKED_OUTPUTS))]
    actual = ensemble.means[:, outputs]
    predicted, variance = np.empty_like(actual), np.empty_like(actual)
    for expert, serves in (
        (emulator.everywhere, ~emulator.inner),
        (emulator.local, emulator.inner),
    ):
        if expert is None:
            continue
        basis, own = expert.basis, serves[expert.basis.kept]
        errors, variances = expert.weights.leave_one_out()
        scores, vectors = (basis.scores - errors)[own], basis.vectors[outputs].T
        stretch = basis.stretch_at(scores)[:, None]
        predicted[serves] = basis.origin[outputs] + stretch * (
            basis.centre[outputs] + scores @ vectors
        )
        variance[serves] = stretch**2 * (
            variances[own] @ vectors**2 + basis.truncation_sd[outputs] ** 2
        )
    if noise := emulator.noise:
        # Noise along the basis is in the weights' variance already.
        basis = emulator.everywhere.basis
        inside = ((basis.vectors * basis.weight[:, None])[outputs] ** 2).sum(axis=1)
        of_mean = noise.sd(emulator.inputs, outputs).T ** 2 / ensemble.replicates[:, None]
        variance += of_mean * np.maximum(1 - inside, 0)
    return CrossValidation(outputs, actual, predicted, np.sqrt(variance))
