"""Find what is wrong with a study before its runs are paid for."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Integers
from stochcal.core.errors import StudyError
from stochcal.core.limits import outputs_within_limits, within_koh_limits, within_limit
from stochcal.data.alignment import OUTPUT, grid_of
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.data.points import default_points
from stochcal.data.tables import read_points
from stochcal.data.tables.names import suggest
from stochcal.data.tables.unused import check_unused
from stochcal.problem.problem import Problem
from stochcal.problem.settings import check_choices
from stochcal.simulators.simulation import check_simulator
from stochcal.study.methods import METHODS


def check_inputs(problem: Problem) -> None:
    """Raise a `StudyError` for whatever can be known without a run."""
    problem.observations, problem.truth  # noqa: B018
    problem.space.draw(1, np.random.default_rng(0))
    check_simulator(problem.study.simulator, problem.spaces.run.arguments.names)
    if problem.study.predict:
        read_points(problem.study.predict)
    if problem.study.derived:
        problem.study.derived.load()
    _check_scenarios(problem)


def _check_scenarios(problem: Problem) -> None:
    arguments = problem.spaces.run.arguments
    for scenario, changes in problem.study.scenarios.items():
        for name, value in changes.items():
            where, choices = f"scenarios.{scenario}", arguments.choices.get(name)
            if name not in arguments.names:
                hint = suggest(name, arguments.names)
                raise StudyError(
                    f"{where}: {name!r} is no parameter; {hint}. Give it its usual value in "
                    "`parameters`"
                )
            is_text = bool(choices) or isinstance(arguments.fixed.get(name), str)
            if isinstance(value, str) != is_text:
                raise StudyError(
                    f"{where}: {name!r} must be {'text' if is_text else 'a number'}, not {value!r}"
                )


def check_grid(problem: Problem, grid: pd.DataFrame, anywhere: bool = False) -> None:
    """Raise a `StudyError` if the study does not suit a simulator with these outputs."""
    within_limit(grid["state"].nunique(), "states", OUTPUT)
    problem.observation_model(grid)
    check_unused(problem.observations, grid, problem.study.observations.name)
    if problem.study.holdout:
        source = f"the held-out rows of {problem.study.observations.name}"
        locate(grid, problem.held_out, source, anywhere)
    default_points(grid, problem.study.predict, anywhere)


def check_ensemble(problem: Problem, ensemble: Ensemble) -> None:
    """Raise a `StudyError` if the study does not suit these finished runs."""
    check_grid(problem, ensemble.grid, ensemble.is_scattered)
    check_choices(ensemble.settings, problem.spaces.run.arguments, "add some, or drop that choice")
    if METHODS[problem.method_for(ensemble)].is_scattered:
        check_koh_size(problem, ensemble.grid, (ensemble.counts > 0).sum(axis=0))
    if ensemble.is_scattered:
        for name in sorted({"compare", "sensitivity"}.intersection(problem.study.analyses)):
            raise StudyError(f"analyses: `{name}` needs runs that share one grid; leave it out")


def check_koh_size(problem: Problem, grid: pd.DataFrame, settings: Integers) -> None:
    """`settings` counts those that have each output."""
    observed = problem.observation_model(grid).points["state"].value_counts()
    for state, rows in grid.groupby("state", sort=False).indices.items():
        within_koh_limits(str(state), int(settings[rows].sum()), observed.get(state, 0))


def check_output(problem: Problem, output: pd.DataFrame) -> pd.DataFrame:
    """Raise a `StudyError` for whatever one run's output gives away, or return its grid."""
    study = problem.study
    grid = grid_of(output, problem.observations, study.coordinates)
    runs = study.budget.most_runs(is_random=False)
    outputs_within_limits(len(grid), runs, OUTPUT)
    check_grid(problem, grid)
    if study.traits.is_scattered:
        check_koh_size(problem, grid, np.full(len(grid), study.budget.most_rows()))
    return grid
