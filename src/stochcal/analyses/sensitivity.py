"""Sobol indices of the simulator's mean under the priors, from the emulator."""

import numpy as np
import pandas as pd
from scipy import special, stats

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.data.ensemble import Ensemble
from stochcal.data.grid import locate
from stochcal.likelihood.layout import Layout
from stochcal.parameters.blocks import Block
from stochcal.problem import Problem
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.emulator.fit import default_emulator

_BASE_SAMPLE = 2048
_MOST_OUTPUTS = 60


def sensitivity(problem: Problem, ensemble: Ensemble) -> Analysis:
    if ensemble.is_scattered:
        raise StudyError("Sobol indices need runs that share one grid")
    problem = problem.per_run
    if any(type(block) is not Block and len(block.marginals) > 1 for block in problem.space.blocks):
        raise StudyError("Sobol indices need independent parameters, and choices between two")
    table = sobol_indices(problem, default_emulator(problem, ensemble))
    text = [
        "The share of each state's variance, summed over its outputs, that a parameter explains "
        "alone (`first`) and together with others (`total`), as the parameters vary over their "
        "priors. The indices need independent parameters, so any constraint is set aside, and the "
        "emulator fills in wherever the model fails. They are as good as the emulator is over the "
        "whole prior: a one-shot design serves them best."
    ]
    return Analysis("Sensitivity", text, {"sobol": table.round(3)}, table)


def sobol_indices(problem: Problem, emulator: Emulator) -> pd.DataFrame:
    """First-order and total indices by state and parameter, with outputs weighted by variance."""
    grid, space = emulator.grid, problem.space
    rows = [own[:: -(-len(own) // _MOST_OUTPUTS)] for own in grid.groupby("state").indices.values()]
    layout = Layout.of(grid, locate(grid, grid.iloc[np.concatenate(rows)]))
    smooth = emulator.smooth_mean(layout)

    def mean(unit: Floats) -> Floats:
        theta = space.from_normal(special.ndtri(unit.T))
        return np.hstack([smooth(batch) for batch in np.split(theta, len(theta) // 256)])

    rng, count = problem.random("sensitivity"), len(space.names)
    variance = mean(rng.random((count, _BASE_SAMPLE))).var(axis=1)
    found = stats.sobol_indices(func=mean, n=_BASE_SAMPLE, dists=[stats.uniform()] * count, rng=rng)
    indices = np.reshape([found.first_order, found.total_order], (2, len(variance), count))
    tables = {}
    for state, geometry in layout.states.items():
        weights = variance[geometry.rows] / (variance[geometry.rows].sum() or 1)
        shares = np.clip(weights @ indices[:, geometry.rows], 0, 1)
        tables[state] = pd.DataFrame(shares.T, space.names, ["first", "total"])
    return pd.concat(tables, names=["state", "parameter"])
