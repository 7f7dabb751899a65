"""Runs on a transform's scale whose mean is the transform of their mean, for `observed: mean`.

The mean of logs is not the log of the mean. So each run is carried along the tangent at its
setting's mean x̄, which asks nothing of the noise's distribution, and takes runs of zero:

    z = g(x̄) − g″(x̄) s² / 2n + g′(x̄) (x − x̄)

The second term removes the bias that the variance s² / n of x̄ gives g(x̄).
"""

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.data.ensemble import Ensemble
from stochcal.data.transforms import transformed_states
from stochcal.study.model import Study


def is_linearised(study: Study, ensemble: Ensemble) -> bool:
    is_transformed = any(name != "none" for name in study.transform.values())
    return study.observed == "mean" and is_transformed and ensemble.has_replicates


def own_means(ensemble: Ensemble) -> Floats:
    """Runs × outputs: the mean of each value's replicates."""
    means = ensemble.at_points(ensemble.values)[ensemble.setting_of_run]
    return np.where(np.isfinite(ensemble.values), means, np.nan)


def linearised_values(study: Study, ensemble: Ensemble, knots: Floats) -> Floats:
    values, counts, setting = ensemble.values.copy(), ensemble.counts, ensemble.setting_of_run
    means = ensemble.at_points(values)
    deviations = np.where(np.isfinite(values), values - means[setting], np.nan)
    variances = ensemble.at_points(deviations**2) / np.maximum(counts - 1, 1)
    for transform, own in transformed_states(study, ensemble.grid["state"]):
        mean, knot = means[:, own], knots[own]
        height = np.maximum(mean - transform.lowest, knot)
        # Below a knot the transform is straight. At the very end of its domain, runs do not vary.
        bends, height = height > knot, np.where(height > 0, height, np.inf)
        slope = transform.slope(transform.lowest + height)
        # Runs inside the domain cannot make this more than 1.
        relative = _pooled(np.minimum(variances[:, own] / height**2, 1), counts[:, own], bends)
        bias = slope * np.where(bends, height, 0) * (1 - transform.power) * relative / 2
        centre = transform.continued(mean, knot) + bias
        values[:, own] = centre[setting] + slope[setting] * deviations[:, own]
    return values


def _pooled(relative: Floats, counts: Integers, usable: Flags) -> Floats:
    """A single run takes a replicate's relative variance from its output, or else its state."""
    known = usable & (counts > 1)
    total, count = (relative * counts * known).sum(axis=0), known.sum(axis=0)
    typical = np.where(count > 0, total / np.maximum(count, 1), total.sum() / max(count.sum(), 1))
    return np.where(counts == 1, np.minimum(typical, 1), relative)
