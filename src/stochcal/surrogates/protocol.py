"""All that the rest of the library knows of a surrogate."""

from typing import Protocol

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import Likelihood
from stochcal.problem import Problem
from stochcal.study.model import Study


@stored("cross_validation", "outputs actual predicted sd")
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


class Surrogate(Protocol):
    """What stands for the simulator: a `stored` dataclass."""

    @property
    def grid(self) -> pd.DataFrame: ...

    @property
    def settings(self) -> pd.DataFrame: ...

    @property
    def is_scattered(self) -> bool:
        """Whether it is of runs with points of their own, and so predicts beyond its grid too."""

    def likelihood(self, study: Study, model: ObservationModel, cores: int = 1) -> Likelihood: ...

    def summarise(self, study: Study, layout: Layout, theta: Floats) -> Floats:
        """χ's mean, the surrogate's sd for it, and a replicate's sd: 3 × points × batch."""

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation | None: ...
