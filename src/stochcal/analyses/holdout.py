"""How well the observations that the fit never saw are predicted."""

import numpy as np
import pandas as pd

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.data.grid import locate
from stochcal.data.holdout import date_column
from stochcal.data.tables.names import CENSORED
from stochcal.inference.draws import Draws
from stochcal.inference.predict import predictive_draws
from stochcal.problem import Problem
from stochcal.surrogates.protocol import Surrogate


def holdout(problem: Problem, surrogate: Surrogate, draws: Draws) -> Analysis:
    if problem.study.holdout is None:
        raise StudyError("there is nothing to score: give the study `holdout: DATE`")
    if CENSORED in problem.held_out and problem.held_out[CENSORED].any():
        raise StudyError("a censored value cannot be scored: leave those after `holdout` blank")
    rows = locate(surrogate.grid, problem.held_out, anywhere=surrogate.is_scattered).points
    drawn = predictive_draws(problem, surrogate, draws, rows)["observation"]
    value, (lower, upper) = rows["value"].to_numpy(), np.quantile(drawn, [0.025, 0.975], axis=1)
    scored = pd.DataFrame(
        {
            "state": rows["state"],
            "date": rows[date_column(rows, problem.study.observations.name)],
            "value": value,
            "mean": drawn.mean(axis=1),
            "lower": lower,
            "upper": upper,
            "crps": crps(drawn, value),
            "covered": (lower <= value) & (value <= upper),
        }
    )
    text = [
        f"The {len(rows):,} observations from {problem.study.holdout} on played no part in the "
        "fit. Each is compared with the `observation` prediction.",
        "`bias` is the mean of predicted less observed. `crps`, the continuous ranked probability "
        "score, is a mean error that also judges the spread: lower is better. `coverage` is the "
        "share inside the 95% intervals; where errors persist, a single year's can be far from it.",
    ]
    return Analysis("Held-out observations", text, {"scores": scores(scored)}, scored)


def crps(drawn: Floats, value: Floats) -> Floats:
    """E|X − y| − E|X − X′| / 2, estimated without bias from each row of draws."""
    count = drawn.shape[1]
    ranks = 2 * np.arange(count) - (count - 1)
    half_apart = np.sort(drawn, axis=1) @ ranks / (count * (count - 1))
    return np.abs(drawn - value[:, None]).mean(axis=1) - half_apart


def scores(scored: pd.DataFrame) -> pd.DataFrame:
    """For each state: over all its rows, each half of the calendar, and each year."""
    dates, error = scored["date"].dt, scored["mean"] - scored["value"]
    halves = np.where(dates.month.between(4, 9), "April–September", "October–March")
    periods = ("all", halves, dates.year.astype(str))
    stacked = pd.concat([scored.assign(period=p, error=error) for p in periods])
    return stacked.groupby(["state", "period"], sort=False, as_index=False).agg(
        count=("error", "size"),
        rmse=("error", lambda errors: np.sqrt(np.mean(errors**2))),
        bias=("error", "mean"),
        crps=("crps", "mean"),
        coverage=("covered", "mean"),
    )
