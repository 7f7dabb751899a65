"""What to measure next: the fall in variance that one more observation would bring."""

import numpy as np
import pandas as pd

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats
from stochcal.data.ensemble import Ensemble
from stochcal.data.points import default_points
from stochcal.data.tables.keys import describe
from stochcal.inference.derived import of_the_field
from stochcal.inference.draws import Draws
from stochcal.inference.predict import quantities_at
from stochcal.problem import Problem
from stochcal.surrogates.protocol import Surrogate

ALL = "(all parameters)"
_VALUES_HELD = 5_000_000


def measure(problem: Problem, surrogate: Surrogate, ensemble: Ensemble, draws: Draws) -> Analysis:
    grid, space = surrogate.grid, problem.space
    points = default_points(grid, problem.study.predict, surrogate.is_scattered)
    rows = draws.thinned(int(np.clip(_VALUES_HELD // len(points), 400, 8000)), straightened=True)
    drawn = quantities_at(
        problem, surrogate, draws.thinned(len(rows)), points, problem.random("measure")
    )
    targets = rows[space.reported].apply(
        lambda x: np.log(x) if x.name in np.array(space.names)[space.logged] else x
    )
    if problem.study.derived:  # Of these very fields, on which they may depend.
        derived = of_the_field(problem, grid, ensemble, rows, drawn["field"][: len(grid)])
        targets = targets.assign(
            **{str(name): column.to_numpy() for name, column in derived.items()}
        )
    falls = pd.DataFrame(
        expected_falls(targets.to_numpy(), drawn["field"], drawn["observation"]),
        columns=targets.columns,
    )
    falls.insert(0, ALL, falls[space.reported].mean(axis=1))
    falls = falls.rename(columns={name: f"{name} (parameter)" for name in grid.columns})
    table = pd.concat([points[grid.columns], falls], axis=1)
    best = pd.concat(
        [
            table.iloc[falls.idxmax()][grid.columns].set_axis(falls.columns),
            falls.max().rename("fall"),
        ],
        axis=1,
    )
    ranked = table.sort_values(ALL, ascending=False)
    text = [
        f"One more observation would tell most at {describe(ranked[grid.columns], 0)}: it would "
        f"lower the parameters' variances by {ranked[ALL].iloc[0]:.0%} on average.",
        "Each number is the share of a quantity's posterior variance that one observation there is "
        "expected to remove, through a straight line. Its error is that of the nearest "
        "observations, or the point's own `sd` in `predict`; a state that has neither has no "
        "error.",
    ]
    tables = {"best": best.rename_axis("for").round(3), "measurements": ranked.round(4)}
    return Analysis("What to measure next", text, tables, (list(grid.columns), table))


def expected_falls(targets: Floats, field: Floats, observation: Floats) -> Floats:
    """Points × targets: the squared correlation, less what chance gives it.

    The error is independent of the targets, so only its variance is taken from the draws.
    """
    count, error = len(targets), (observation - field).var(axis=1)
    # A binomial's observation is a count, and its field a chance.
    if not np.allclose(
        observation.mean(axis=1), field.mean(axis=1), atol=0.2 * np.sqrt(error).max()
    ):
        field, error = observation, 0 * error
    centred, standard = field - field.mean(axis=1, keepdims=True), targets - targets.mean(axis=0)
    variance = centred.var(axis=1)[:, None]
    squares = (centred @ standard / count) ** 2 / (standard.var(axis=0) + 1e-300)
    varies = variance > 1e-20 * field.mean(axis=1, keepdims=True) ** 2
    return varies * np.maximum(squares - variance / count, 0) / (variance + error[:, None] + 1e-300)
