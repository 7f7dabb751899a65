"""What would make a study's answer untrustworthy."""

from stochcal.analyses.checks import (
    accuracy,
    coverage,
    data,
    emulator,
    errors,
    parameters,
    runs,
    scattered,
)
from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import LEVELS, Finding
from stochcal.inference.outcome import Outcome

__all__ = ["Finding", "findings"]

_CHECKS = (
    parameters.not_converged,
    runs.failure_region,
    accuracy.distance,
    accuracy.unvisited_mode,
    coverage.undercoverage,
    coverage.widened,
    errors.wild_observation,
    errors.small_counts,
    data.out_of_reach,
    scattered.far_sites,
    scattered.correlated_noise,
    data.poor_fit,
    data.correlated_residuals,
    data.large_error,
    data.large_discrepancy,
    errors.few_observations,
    parameters.separate_groups,
    parameters.at_bound,
    emulator.poor_validation,
    runs.lost_region,
    parameters.uninformed,
    runs.failed_runs,
    data.impossible_runs,
)


def findings(outcome: Outcome) -> list[Finding]:
    """The gravest first; none for a healthy study."""
    diagnostics = Diagnostics(outcome)
    found = [finding for check in _CHECKS if (finding := check(diagnostics))]
    return sorted(found, key=lambda finding: LEVELS.index(finding.level))
