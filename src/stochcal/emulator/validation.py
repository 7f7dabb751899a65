"""How well the default emulator predicts each setting from the others."""

from dataclasses import dataclass

import numpy as np

from stochcal.arrays import Floats, Integers
from stochcal.emulator.default import Emulator
from stochcal.ensemble import Ensemble
from stochcal.problem import Problem

_CHECKED_OUTPUTS = 200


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


def cross_validate(
    problem: Problem, ensemble: Ensemble, emulator: object
) -> CrossValidation | None:
    """Leave-one-out for the weights; the basis and hyperparameters stay as fitted."""
    if not isinstance(emulator, Emulator):
        return None
    ensemble = problem.prepare(ensemble).without_stray_replicates()
    varying = np.flatnonzero(np.ptp(ensemble.means, axis=0) > 0)
    outputs = varying[:: max(1, -(-len(varying) // _CHECKED_OUTPUTS))]
    actual = ensemble.means[:, outputs]
    predicted, variance = np.empty_like(actual), np.empty_like(actual)
    inner = emulator.is_local(emulator.inputs) & (emulator.local or emulator.everywhere).basis.kept
    for expert, serves in ((emulator.everywhere, ~inner), (emulator.local, inner)):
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
