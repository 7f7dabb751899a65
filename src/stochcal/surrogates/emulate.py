"""Make what stands for the simulator in the likelihood, by the study's method."""

import inspect
from typing import Any

from stochcal.core.library import resolve
from stochcal.data.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.study.methods import METHODS
from stochcal.surrogates.experiments import across
from stochcal.surrogates.protocol import Surrogate


def emulate(problem: Problem, ensemble: Ensemble, bases: Any = None, cores: int = 1) -> Surrogate:
    """Fit the study's surrogate. `bases` are those of the `basis` stage, if it has run."""
    fit = resolve(METHODS[problem.method_for(ensemble)].fit)
    offered, taken = {"bases": bases, "cores": cores}, inspect.signature(fit).parameters
    given = {name: offered[name] for name in offered if name in taken}
    return across(problem, fit(problem.per_run, ensemble, **given))
