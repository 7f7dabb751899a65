"""Everything that a study's stages have made, from which figures and the report are drawn."""

import re
from dataclasses import dataclass

import pandas as pd

from stochcal.data.ensemble import Ensemble, Wave
from stochcal.inference.accuracy import Accuracy
from stochcal.inference.draws import Draws
from stochcal.problem import Problem
from stochcal.surrogates.emulator.basis import Bases
from stochcal.surrogates.protocol import CrossValidation, Surrogate


@dataclass(frozen=True)
class Outcome:
    problem: Problem
    waves: tuple[Wave, ...]
    ensemble: Ensemble
    bases: Bases | None
    """None for a method without a basis."""
    surrogate: Surrogate
    validation: CrossValidation | None
    """None for a method without an emulator."""
    draws: Draws
    accuracy: Accuracy
    predictions: pd.DataFrame

    @property
    def reported(self) -> list[str]:
        """θ and what is derived from it, without φ or the emulator's hyperparameters."""
        others = self.problem.observation_model(self.surrogate.grid).priors
        return [n for n in self.draws.names if n not in others and not re.match(r"gp\d+_log_", n)]
