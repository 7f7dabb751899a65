"""What each scenario would bring, and how they differ."""

from itertools import combinations

import numpy as np
import pandas as pd

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats
from stochcal.data.tables.keys import canonical_grid
from stochcal.data.tables.names import EXPERIMENT
from stochcal.inference.derived import quantities
from stochcal.inference.forecast import forecast
from stochcal.inference.scenario_runs import Outputs, ScenarioRuns
from stochcal.surrogates.protocol import Surrogate


def scenarios(scenario_runs: ScenarioRuns, surrogate: Surrogate) -> Analysis:
    problem, (fields, kept) = scenario_runs.problem, forecast(scenario_runs, surrogate)
    study, names = problem.study, problem.experiments.names if problem.experiments else None
    joined = {name: _joined(own, names, kept) for name, own in fields.items()}
    numbers = {name: pd.DataFrame(index=range(kept.sum())) for name in fields}
    for name, own in fields.items() if study.derived else ():
        given = [(each.grid, each.values[:, kept], each.example) for each in own]
        numbers[name] = quantities(
            problem, scenario_runs.chosen[kept], given, study.scenarios[name]
        )

    fans = _stacked({name: _summary(*own) for name, own in joined.items()}, ["scenario"])
    outcomes = {name: _outcomes(*joined[name], numbers[name]) for name in fields}
    tables = {"scenarios": fans, "outcomes": _stacked(outcomes, ["scenario"])}
    at_points, overall = {}, {}
    for first, second in combinations(fields, 2):
        grid, gaps = _difference(joined[second], joined[first])
        at_points[second, first] = _summary(grid, gaps)
        overall[second, first] = _outcomes(
            grid, gaps, (numbers[second] - numbers[first]).dropna(axis=1), True
        )
    if overall:
        tables["differences"] = _stacked(overall, ["scenario", "less"])
    tables["scenario_differences"] = _stacked(at_points, ["scenario", "less"])
    how = (
        "Each run is then moved onto the realization that was observed, by a regression on its "
        "past."
        if scenario_runs.is_random and study.observed == "realization"
        else ""
    )
    text = [
        f"Each scenario was run at {kept.sum():,} posterior draws. Rivals share each draw's "
        f"parameters, seed, κ and δ, so their differences are known better than they are. {how}",
        "`total` sums a state's field over the scenario's points, or for a difference over those "
        "that both have. Intervals hold 95%, and `positive` is the chance that a difference is "
        "above zero.",
    ]
    if not kept.all():
        text.append(
            f"{np.count_nonzero(~kept):,} more draws are left out, since a run failed there."
        )
    return Analysis("Scenarios", text, tables, (fans, tables["scenario_differences"]))


def _joined(
    each: list[Outputs], names: list[str] | None, kept: np.ndarray
) -> tuple[pd.DataFrame, Floats]:
    grids = [
        own.grid.assign(**{EXPERIMENT: names[at]} if names else {}) for at, own in enumerate(each)
    ]
    grid, place = canonical_grid(pd.concat(grids, ignore_index=True))
    return grid, np.vstack([own.values for own in each])[np.argsort(place)][:, kept]


def _difference(
    one: tuple[pd.DataFrame, Floats], other: tuple[pd.DataFrame, Floats]
) -> tuple[pd.DataFrame, Floats]:
    grid, place = canonical_grid(pd.concat([one[0], other[0]], ignore_index=True))
    count = len(one[0])
    both, ours, theirs = np.intersect1d(place[:count], place[count:], return_indices=True)
    return grid.iloc[both], one[1][ours] - other[1][theirs]


def _summary(keys: pd.DataFrame, values: Floats) -> pd.DataFrame:
    lower, upper = np.quantile(values, [0.025, 0.975], axis=1)
    return keys.assign(
        mean=values.mean(axis=1), sd=values.std(axis=1, ddof=1), lower=lower, upper=upper
    )


def _outcomes(
    grid: pd.DataFrame, values: Floats, derived: pd.DataFrame, is_difference: bool = False
) -> pd.DataFrame:
    totals = {
        f"total {s}": values[rows].sum(axis=0) for s, rows in grid.groupby("state").indices.items()
    }
    every = pd.concat([derived, pd.DataFrame(totals)], axis=1)
    table = _summary(pd.DataFrame({"quantity": every.columns}), every.to_numpy().T)
    return table.assign(positive=(every > 0).mean().to_numpy()) if is_difference else table


def _stacked(tables: dict, names: list[str]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=names)
    return pd.concat(tables, names=[*names, None]).reset_index(names).reset_index(drop=True)
