"""How much each output matters to the likelihood, and how far each setting is from the data."""

from collections.abc import Sequence

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.state import StateModel
from stochcal.parameters.distributions import marginal_of
from stochcal.study.priors import Prior
from stochcal.surrogates.algebra import Outputs, ratio

# An unobserved output must still be predicted, so it keeps this share of its state's mean weight.
_UNOBSERVED_SHARE = 0.05


@stored("focus", "weight misfit")
class Weighting:
    weight: Floats
    """Per output: a weighted error's sum of squares is about the χ² that it would add."""
    misfit: Floats
    """Per setting: the distance from the observations, in units of their error."""


def fit_weighting(
    ensemble: Ensemble, models: Sequence[ObservationModel], outputs: Outputs
) -> Weighting:
    """With a model for each experiment, a setting is as near as it is to any."""
    weights, misfits = zip(*(_against(ensemble, model) for model in models), strict=True)
    observed_weight = np.mean(weights, axis=0)
    # Experiments differ in the number of their observations, and in how well they can be fitted.
    least = np.min(misfits, axis=1, keepdims=True)
    misfit = (misfits - (least - least.min())).min(axis=0)
    sizes = np.bincount(outputs.state)
    mean_weight = outputs.total(observed_weight) / sizes
    deviation = np.median(np.abs(ensemble.means - np.median(ensemble.means, axis=0)), axis=0)
    variation = outputs.total(deviation**2)
    # With no observation to go by, a state is resolved to about a tenth of its variation.
    by_variation = 100 / np.where(variation > 0, variation, 1)
    floor = np.where(mean_weight > 0, _UNOBSERVED_SHARE * mean_weight, by_variation)
    return Weighting(np.sqrt(observed_weight + floor[outputs.state]), np.sqrt(misfit))


def _against(ensemble: Ensemble, model: ObservationModel) -> tuple[Floats, Floats]:
    """The precision with which each output is observed, and each setting's χ²."""
    simulated = model.layout.interpolation @ ensemble.means.T
    precision, misfit = np.empty(len(simulated)), np.zeros(simulated.shape[1])
    typical = {n: marginal_of(prior).from_normal(np.zeros(1)) for n, prior in model.priors.items()}
    for _, state, rows in model.by_state():
        nuisances, observed = state.nuisances, model.values[rows, None]
        residual, kappa = _residuals(state, simulated[rows], observed)
        closest = np.argmin((residual**2).sum(axis=0))
        sd = state.typical_sd(observed, typical)[:, 0]
        if nuisances.error:
            # The error is no larger than the closest run's residual, and may be well below it.
            own = max(residual[:, closest].std() / 2, np.median(np.abs(residual)) / 100) or 1
            sd = np.minimum(sd, own) if nuisances.relative else np.full(len(sd), own)
        misfit += ((residual / sd[:, None]) ** 2).sum(axis=0)
        precision[rows] = (kappa[closest] / sd) ** 2
    return model.layout.interpolation.T @ precision, misfit


def _residuals(state: StateModel, simulated: Floats, observed: Floats) -> tuple[Floats, Floats]:
    """At each setting's best κ, and that factor on the transform's scale."""
    nuisances, back = state.nuisances, state.transform.back
    if state.is_of_counts:
        with np.errstate(over="ignore"):
            kappa = _best_factor(
                back(simulated).clip(0, 1e60), back(observed), nuisances.kappa.setting
            )
        fitted = state.unlink(state.link(simulated, kappa)[0] + nuisances.discrepancy.mean)
        residual = observed - fitted
        kappa = np.sqrt(ratio((fitted**2).sum(axis=0), (simulated**2).sum(axis=0)) + 1e-12)
    else:
        observed = observed - nuisances.discrepancy.mean
        kappa = _best_factor(simulated, observed, nuisances.kappa.setting)
        residual = observed - kappa * simulated
    return np.where(state.sides[:, None] * residual < 0, 0, residual), kappa


def _best_factor(simulated: Floats, observed: Floats, kappa: Prior | float) -> Floats:
    """Each setting's least-squares κ, within what the prior allows."""
    if isinstance(kappa, float):
        return np.full(simulated.shape[1], kappa)
    low, high = marginal_of(kappa).quantile(np.array([0.001, 0.999]))
    power = (simulated**2).sum(axis=0)
    return np.clip((observed * simulated).sum(axis=0) / np.where(power > 0, power, 1), low, high)
