"""The simulator's noise where no replicates show it, and only the nuggets do.

A nugget also takes up whatever is too fine for the runs to resolve. That grows from the leading
weights to the later ones, whereas noise does not, so the leading nuggets bound the noise.
"""

import numpy as np
from scipy.spatial import KDTree

from stochcal.core.arrays import Floats, Integers
from stochcal.data.ensemble import Ensemble
from stochcal.study.model import Study
from stochcal.surrogates.algebra import Outputs, ratio
from stochcal.surrogates.gp.regression import Regression

_LEADING = 2
# Noise that adds less than this to χ² changes no prediction.
_SLIGHT = 0.1
# The noise must be able to explain this much of a typical weight's held-out error.
_EXPLAINED = 0.3
# Errors that agree this well between close settings are not noise: 1 if equal, 0 if independent.
_ALIKE = 0.85
# Correlated noise may give a leading weight this many times the variance that it gives the last.
_UNEVEN = 15


def may_hide_noise(study: Study, ensemble: Ensemble) -> bool:
    """Left to choose, a study makes single runs only of a simulator that proved deterministic."""
    design = study.design
    chosen = design.replicates or not study.runnable or (design.runs and ensemble.is_random)
    return ensemble.replicates.max() == 1 and bool(chosen)


def most_noise(weights: Regression, directions: Floats, outputs: Outputs) -> float:
    """The most variance that noise gives a weight. `directions` are the orthonormal vectors."""
    leading = _leading(weights, directions, outputs)
    nugget = max(weights.nuggets[:_LEADING].max(), weights.nuggets[leading].max())
    # A basis picks the noisiest directions: this is the upper edge of Marchenko and Pastur's law.
    return float(nugget * (1 + np.sqrt(len(directions) / len(weights.processes[0].inputs))) ** 2)


def is_noisy(weights: Regression, most: float) -> bool:
    """Whether the held-out errors are of the size of that noise, and differ between neighbours."""
    errors, variances = weights.leave_one_out()
    if most * errors.shape[1] < _SLIGHT or most < _EXPLAINED * np.median(variances):
        return False
    places = weights.processes[0].inputs
    distance, neighbour = (found[:, 1] for found in KDTree(places).query(places, 2))
    squares = np.vecdot(errors, errors)
    likeness = ratio(2 * np.vecdot(errors, errors[neighbour]), squares + squares[neighbour])
    return bool(np.median(likeness[distance <= np.median(distance)]) < _ALIKE)


def possible_noise(weights: Regression, directions: Floats, outputs: Outputs, lost: float) -> float:
    """The variance that noise could give a weight unseen. `lost` is the truncation's, per output.

    Few settings let a process pass through noise, with no nugget. But noise reaches every
    direction, so it leaves a floor under the held-out errors, which a smooth simulator does not.
    """
    squares = np.mean(weights.leave_one_out()[0] ** 2, axis=0)
    floor = max(lost, float(squares.min()))
    # A floor above the leading weights' errors is detail that the runs do not resolve.
    return float(_UNEVEN * floor * (squares[_leading(weights, directions, outputs)].max() > floor))


def _leading(weights: Regression, directions: Floats, outputs: Outputs) -> Integers:
    """A state that hardly depends on θ has its noise in later weights, which lead for it."""
    return (outputs.total(directions.T**2) * weights.sd[:, None] ** 2).argmax(axis=0)
