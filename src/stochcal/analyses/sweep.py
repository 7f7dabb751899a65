"""How θ moves as the additive discrepancy is allowed to grow."""

import numpy as np
import pandas as pd

from stochcal.analyses.section import Section
from stochcal.calibrate import converged_draws
from stochcal.figures.charts import Chart
from stochcal.figures.style import RED, band, label, legend, log_scale, panels, styled
from stochcal.likelihood.moments import Surrogate
from stochcal.likelihood.nuisance import data_scale
from stochcal.parallel import in_parallel
from stochcal.problem import Problem

SCALES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
_MOST_PANELS = 24


def sweep(problem: Problem, surrogate: Surrogate, cores: int = 1) -> Section:
    names = problem.space.names

    def interval(scale: float) -> pd.DataFrame:
        draws = converged_draws(_with_discrepancy(problem, surrogate, scale), surrogate)[names]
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
    return Section(
        "Parameters against discrepancy", text, {"sweep": table}, [_chart(problem, table)]
    )


def _with_discrepancy(problem: Problem, surrogate: Surrogate, scale: float) -> Problem:
    model, discrepancies = problem.observation_model(surrogate.grid), {}
    for name, state in model.states.items():
        own, values = state.nuisances.discrepancy, model.values[model.layout.states[name].rows]
        kind, sd = (
            "both" if own.multiplicative else "additive",
            scale * data_scale(values, state.sd),
        )
        discrepancies[name] = own.model_copy(
            update={"kind": kind, "sd": float(sd), "precision": None}
        )
    return problem.variant(discrepancy=discrepancies, hyperparameters="fitted")


@styled()
def _chart(problem: Problem, table: pd.DataFrame) -> Chart:
    names = problem.space.names[:_MOST_PANELS]
    figure, places = panels(len(names), 3 if len(names) <= 9 else 4)
    for axes, name in zip(places, names, strict=True):
        own = table.xs(name, level="parameter")
        band(axes, np.array(SCALES), own["median"], own["lower"], own["upper"], "posterior")
        if problem.truth and name in problem.truth:
            axes.axhline(problem.truth[name], color=RED, label="truth")
        log_scale(axes, "x")
        axes.set(title=label(name), xlabel="sd of δ / sd of the data")
    legend(figure)
    return Chart("sweep", "The trade-off with δ", "Posterior medians and 95% intervals.", figure)
