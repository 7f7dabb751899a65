"""What ignoring the simulator's uncertainty does: the methods side by side, on one ensemble."""

import numpy as np
import pandas as pd

from stochcal.analyses.section import Section
from stochcal.calibrate import converged_draws
from stochcal.distance import LEVELS, distances, on_design_scale
from stochcal.emulate import emulate
from stochcal.ensemble import Ensemble
from stochcal.errors import StudyError
from stochcal.figures.charts import Chart
from stochcal.figures.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    label,
    legend,
    log_scale,
    panels,
    styled,
)
from stochcal.parallel import in_parallel
from stochcal.parameters import SOLVER_PARAMETERS
from stochcal.problem import Problem
from stochcal.study.river import RiverSimulator
from stochcal.study.simulators import JakstatSimulator

_COLOURS = {"exact": GREY, "emulator": BLUE, "published": ORANGE, "deterministic": GREEN}
_MOST_PANELS = 16


def compare(problem: Problem, ensemble: Ensemble, cores: int = 1) -> Section:
    methods = ["emulator", "published", "deterministic"]
    if (
        isinstance(problem.study.simulator, JakstatSimulator | RiverSimulator)
        or problem.study.closed_form
    ):
        methods.insert(0, "exact")
    found = dict(
        zip(
            methods,
            in_parallel(lambda m: _draws(problem, ensemble, m), methods, cores),
            strict=True,
        )
    )
    draws = {method: table for method, table in found.items() if isinstance(table, pd.DataFrame)}
    if not draws:
        raise StudyError(str(found[methods[0]]))
    standard = next(iter(draws))
    text = [
        f"Each method uses the same {len(ensemble.values):,} runs. `emulator` is the default; "
        "`published` gives each realization its own basis; `deterministic` takes the replicate "
        "mean for the simulator and leaves out its variance.",
        f"The distance is the mean gap between a method's quantiles and those of `{standard}`, in "
        "the latter's sds. The width is the ratio of their 95% intervals. Both are on the design "
        "scale. Sampling noise alone gives a distance of about 0.03.",
        *(
            f"`{method}` is left out: {cause}."
            for method, cause in found.items()
            if method not in draws
        ),
    ]
    table = _table(problem, draws, draws[standard])
    return Section("The methods compared", text, {"comparison": table}, [_chart(problem, draws)])


def _draws(problem: Problem, ensemble: Ensemble, method: str) -> pd.DataFrame | str:
    """A method's draws, or why it has none."""
    try:
        changes = {"method": method, "hyperparameters": "fitted"}
        variant = _exact(problem) if method == "exact" else problem.variant(**changes)
        return converged_draws(variant, emulate(variant, ensemble, None))
    except StudyError as error:
        return str(error)


def _exact(problem: Problem) -> Problem:
    """With the closed-form likelihood, or for JAK-STAT an accurate deterministic solver."""
    study, changes = problem.study, {"method": "direct", "hyperparameters": "fitted"}
    if not isinstance(study.simulator, JakstatSimulator):
        return problem.variant(**changes)
    priors = {name: p for name, p in problem.space.priors.items() if name not in SOLVER_PARAMETERS}
    accurate = study.simulator.model_copy(update={"solver": "accurate"})
    return Problem(study.model_copy(update=changes | {"simulator": accurate, "parameters": priors}))


def _table(
    problem: Problem, draws: dict[str, pd.DataFrame], standard: pd.DataFrame
) -> pd.DataFrame:
    def widths(table: pd.DataFrame) -> pd.Series:
        return on_design_scale(table.quantile([0.025, 0.975]), problem.space).diff().iloc[1]

    others = {method: table for method, table in draws.items() if table is not standard}
    exact = standard.quantile(LEVELS)
    columns = {f"distance, {m}": distances(t, exact, problem.space) for m, t in others.items()}
    columns |= {f"width, {m}": widths(t) / widths(standard) for m, t in others.items()}
    table = pd.DataFrame(columns, index=widths(standard).index)
    return pd.concat([table, table.mean().to_frame("(mean)").T]).round(2).rename_axis("parameter")


@styled()
def _chart(problem: Problem, draws: dict[str, pd.DataFrame]) -> Chart:
    first = next(iter(draws.values()))
    names = [name for name in problem.space.names if name in first][:_MOST_PANELS]
    figure, places = panels(len(names), 3 if len(names) <= 9 else 4, 1.5, (0.35, 0.65))
    for axes, name in zip(places, names, strict=True):
        logged = problem.space.priors[name].on_log_scale
        ends = np.array([table[name].quantile([0.002, 0.998]) for table in draws.values()])
        edges = (np.geomspace if logged else np.linspace)(ends.min(), ends.max(), 45)
        for method, table in draws.items():
            mass, filled = np.histogram(table[name], edges)[0] / len(table), table is first
            stairs = axes.stairs(mass, edges, fill=filled, color=_COLOURS[method], label=method)
            stairs.set(alpha=0.45 if filled else 1, linewidth=0 if filled else 1.4)
        if problem.truth and name in problem.truth:
            axes.axvline(problem.truth[name], color=RED, label="truth")
        if logged:
            log_scale(axes, "x")
        axes.set(title=label(name), yticks=[])
        axes.spines["left"].set_visible(False)
    legend(figure)
    return Chart("comparison", "Posteriors by method", "Each method's marginal posteriors.", figure)
