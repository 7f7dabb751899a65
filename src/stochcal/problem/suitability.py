"""Find what is wrong with a study before its runs are paid for."""

import numpy as np
import pandas as pd

from stochcal.core.limits import outputs_within_limits, within_limit
from stochcal.data.alignment import OUTPUT, grid_of
from stochcal.data.grid import locate
from stochcal.data.points import default_points
from stochcal.data.tables import read_points
from stochcal.data.tables.unused import check_unused
from stochcal.problem.problem import Problem
from stochcal.simulators.simulation import check_simulator


def check_inputs(problem: Problem) -> None:
    """Raise a `StudyError` for whatever can be known without a run."""
    problem.observations, problem.truth  # noqa: B018
    problem.space.draw(1, np.random.default_rng(0))
    check_simulator(problem.study.simulator, problem.space.names)
    if problem.study.predict:
        read_points(problem.study.predict)


def check_grid(problem: Problem, grid: pd.DataFrame) -> None:
    """Raise a `StudyError` if the study does not suit a simulator with these outputs."""
    within_limit(grid["state"].nunique(), "states", OUTPUT)
    problem.observation_model(grid)
    check_unused(problem.observations, grid, problem.study.observations.name)
    if problem.study.holdout:
        locate(grid, problem.held_out, f"the held-out rows of {problem.study.observations.name}")
    default_points(grid, problem.study.predict)


def check_output(problem: Problem, output: pd.DataFrame) -> pd.DataFrame:
    """Raise a `StudyError` for whatever one run's output gives away, or return its grid."""
    study = problem.study
    grid = grid_of(output, problem.observations, study.coordinates)
    runs = study.design.rows * (study.design.replicates or 1)
    outputs_within_limits(len(grid), runs, OUTPUT)
    check_grid(problem, grid)
    return grid
