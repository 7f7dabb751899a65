"""How θ moves as the additive discrepancy is allowed to grow."""

import numpy as np
import pandas as pd

from stochcal.analyses.analysis import Analysis
from stochcal.core.parallel import in_parallel
from stochcal.data.ensemble import Ensemble
from stochcal.inference.calibrate import converged_draws
from stochcal.likelihood.nuisance import data_scale
from stochcal.problem import Problem
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.protocol import Surrogate

SCALES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)


def sweep(problem: Problem, ensemble: Ensemble, surrogate: Surrogate, cores: int = 1) -> Analysis:
    names = problem.space.names

    def interval(scale: float) -> pd.DataFrame:
        variant = _with_discrepancy(problem, surrogate, scale)
        # A pool's families have learnt one observation model.
        is_tied = isinstance(surrogate, Pool) and not surrogate.is_emulator
        draws = converged_draws(variant, emulate(variant, ensemble) if is_tied else surrogate)[
            names
        ]
        return draws.quantile([0.025, 0.5, 0.975]).set_axis(["lower", "median", "upper"]).T

    table = pd.concat(
        in_parallel(interval, SCALES, cores), keys=SCALES, names=["scale", "parameter"]
    )
    text = [
        "Every observed state is given an additive discrepancy δ whose prior sd is `scale` times "
        "the sd of that state's data. Its other settings, and κ, are the study's.",
        "An estimate that stays put does not depend on trusting the simulator. One that moves or "
        "widens is being traded against δ.",
    ]
    return Analysis("Parameters against discrepancy", text, {"sweep": table}, table)


def _with_discrepancy(problem: Problem, surrogate: Surrogate, scale: float) -> Problem:
    model, discrepancies = problem.observation_model(surrogate.grid), {}
    for name, state in model.states.items():
        own, values = state.nuisances.discrepancy, model.values[model.layout.states[name].rows]
        kind = "both" if own.multiplicative else "additive"
        sd = scale * data_scale(state.link(values, np.ones(1), 1)[0], state.sd)
        discrepancies[name] = own.model_copy(
            update={"kind": kind, "sd": float(sd), "precision": None}
        )
    return problem.variant(discrepancy=discrepancies, hyperparameters="fitted")
