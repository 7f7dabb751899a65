"""A process of replicate means whose noise varies with the inputs, at the cost of distinct inputs.

The model is hetGP's: the log of the noise's variance is a second process. It is fitted here by
Fisher scoring, which takes no log of a sample variance. So it stays unbiased for noise that is
not normal, and takes inputs whose replicates agree or that have a single run.
"""

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.surrogates.gp.regression import Regression, fit_regression

_SCORING_STEPS = 2
# A working response is linear in the variance, so one wild run could throw the process far off.
_LONGEST_STEP = 12
# How far the log variance may go past its range over the design.
_MARGIN = 1


@stored("noise_variance", "log_variance low high")
class NoiseVariance:
    log_variance: Regression | None = None
    """None where replicates never differ."""
    low: float = 0
    high: float = 0

    def __call__(self, inputs: Floats) -> Floats:
        """The variance between replicates at each row."""
        if self.log_variance is None:
            return np.zeros(len(inputs))
        return np.exp(np.clip(self.log_variance.mean(inputs)[:, 0], self.low, self.high))


def fit_heteroscedastic(
    inputs: Floats, means: Floats, squares: Floats, counts: Integers
) -> tuple[Regression, NoiseVariance]:
    """The mean's process and the noise's. `squares` sum the squared deviations from `means`."""
    if not squares.any():
        return fit_regression(inputs, means[:, None]), NoiseVariance()

    def mean_given(noise: NoiseVariance) -> Regression:
        return fit_regression(inputs, means[:, None], (noise(inputs) / counts)[:, None])

    noise = _from_sample_variances(inputs, squares, counts)
    for _ in range(_SCORING_STEPS):
        variance = noise(inputs)
        error, total = (each[:, 0] for each in mean_given(noise).leave_one_out())
        # A mean's held-out error tells of its noise as far as the noise makes up its variance.
        share = np.clip(variance / counts / total, 1e-3, 1)
        score = (squares / variance - (counts - 1) + share * (error**2 / total - 1)) / 2
        information = (counts - 1 + share**2) / 2
        step = np.minimum(score / information, _LONGEST_STEP / np.minimum(share + counts - 1, 1))
        noise = _smooth(inputs, np.log(variance) + step, 1 / information)
    return mean_given(noise), noise


def _from_sample_variances(inputs: Floats, squares: Floats, counts: Integers) -> NoiseVariance:
    """A start: the log of a χ² on ν degrees has mean ψ(ν / 2) + log 2 and variance ψ′(ν / 2)."""
    own = counts > 1
    half = (counts[own] - 1) / 2
    floor = np.quantile(squares[squares > 0], 0.02) / 2
    logs = np.log(np.maximum(squares[own], floor) / 2) - special.digamma(half)
    return _smooth(inputs[own], logs, special.polygamma(1, half))


def _smooth(inputs: Floats, logs: Floats, variances: Floats) -> NoiseVariance:
    regression = fit_regression(inputs, logs[:, None], variances[:, None])
    fitted = regression.mean(inputs)
    return NoiseVariance(regression, float(fitted.min() - _MARGIN), float(fitted.max() + _MARGIN))
