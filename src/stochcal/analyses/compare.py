"""What ignoring the simulator's uncertainty does: the methods side by side, on one ensemble."""

import pandas as pd

from stochcal.analyses.analysis import Analysis
from stochcal.core.errors import StudyError
from stochcal.core.parallel import in_parallel
from stochcal.data.ensemble import Ensemble
from stochcal.inference.calibrate import converged_draws
from stochcal.parameters.distance import LEVELS, distances, on_design_scale
from stochcal.problem import Problem
from stochcal.surrogates.emulate import emulate


def compare(problem: Problem, ensemble: Ensemble, cores: int = 1) -> Analysis:
    if ensemble.is_scattered:
        raise StudyError("the methods to compare need runs that share one grid")
    methods = ["emulator", "published", "deterministic"]
    if problem.hooks.exact(problem.space.priors) is not None:
        methods.insert(0, "exact")
    results = in_parallel(lambda method: _draws(problem, ensemble, method), methods, cores)
    found = dict(zip(methods, results, strict=True))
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
    return Analysis("The methods compared", text, {"comparison": table}, draws)


def _draws(problem: Problem, ensemble: Ensemble, method: str) -> pd.DataFrame | str:
    """A method's draws, or why it has none."""
    try:
        changes = {"method": method, "hyperparameters": "fitted"}
        variant = _exact(problem) if method == "exact" else problem.variant(**changes)
        return converged_draws(variant, emulate(variant, ensemble, None))
    except StudyError as error:
        return str(error)


def _exact(problem: Problem) -> Problem:
    """The problem with a closed-form likelihood, or what the simulator's hooks call exact."""
    own = problem.hooks.exact(problem.space.priors) or {}
    changes = {"method": "direct", "hyperparameters": "fitted", **own}
    return Problem(problem.study.model_copy(update=changes)) if own else problem.variant(**changes)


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
