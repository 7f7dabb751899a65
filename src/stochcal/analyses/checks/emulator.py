"""Checks on the emulator: its held-out predictions, and its part in the posterior's width."""

import numpy as np
from scipy import special

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import Finding
from stochcal.core.arrays import Flags, Floats
from stochcal.surrogates.protocol import CrossValidation

_POOR_COVERAGE = 0.85
_UNEXPLAINED = 0.5


def poor_validation(diagnostics: Diagnostics) -> Finding | None:
    validation = diagnostics.outcome.validation
    if validation is None or not validation.actual.size or diagnostics.has_other_families:
        return None
    missed, found = misses(diagnostics, validation), []
    near = diagnostics.nearest(diagnostics.outcome.surrogate.settings)
    if overconfident := _is_overconfident(missed[near]):
        found.append(
            f"Near the posterior, its 95% intervals hold {1 - missed[near].mean():.0%} "
            "of held-out values, so the posterior may be too narrow or misplaced."
        )
    if _is_overconfident(missed):
        found.append(f"Over the whole design, its 95% intervals hold {1 - missed.mean():.0%}.")
    if (unexplained := _unexplained(diagnostics, validation)) > _UNEXPLAINED:
        found.append(
            f"Its typical error is {np.sqrt(unexplained):.0%} of the outputs' variation "
            "between settings."
        )
    if not found:
        return None
    return Finding(
        "validation",
        "warning",
        "The emulator predicts held-out runs poorly" + (" near the data" if overconfident else ""),
        " ".join(found),
        "Add settings (and replicates, for a noisy simulator) or narrow the priors. A `transform`, "
        "or `log: true` on a parameter, helps where values span orders of magnitude.",
        "validation",
    )


def misses(diagnostics: Diagnostics, validation: CrossValidation) -> Flags:
    """Held-out values outside their 95% interval, by enough for the observations to tell."""
    negligible = 0.1 * _resolution(diagnostics, validation) / np.sqrt(len(diagnostics.fit.residual))
    return np.abs(validation.actual - validation.predicted) > 1.96 * validation.sd + negligible


def _resolution(diagnostics: Diagnostics, validation: CrossValidation) -> Floats:
    """The change in each checked output that the observations can just detect."""
    bases = diagnostics.outcome.bases
    if bases:
        return 1 / bases.weighting.weight[validation.outputs]
    return np.ptp(validation.actual, axis=0) / 1000


def _is_overconfident(missed: Flags) -> bool:
    """Whether 95% intervals miss too often. A setting's outputs count as one trial."""
    share, count = missed.mean(), len(missed)
    if 1 - share >= _POOR_COVERAGE:
        return False
    return bool(special.betainc(share * count, (1 - share) * count + 1, 0.05) < 0.02)


def _unexplained(diagnostics: Diagnostics, validation: CrossValidation) -> float:
    """1 − R², from medians so that a few outlying runs do not decide it."""
    actual, unit = validation.actual, _resolution(diagnostics, validation)
    error, variation = (
        np.sum((np.median(np.abs(actual - guess), axis=0) / unit) ** 2)
        for guess in (validation.predicted, np.median(actual, axis=0))
    )
    return float(error / variation) if variation > 0 else 0.0
