"""Sobol indices of the simulator's mean under the priors, from the emulator."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special, stats

from stochcal.analyses.section import Section
from stochcal.arrays import Floats
from stochcal.basis import default_bases
from stochcal.emulator.default import Emulator
from stochcal.emulator.fit import default_emulator
from stochcal.ensemble import Ensemble
from stochcal.errors import StudyError
from stochcal.figures.charts import Chart
from stochcal.figures.style import BLUE, SKY, label, legend, name_ticks, panels, styled
from stochcal.grid import locate
from stochcal.likelihood.layout import Layout
from stochcal.problem import Problem

_BASE_SAMPLE = 2048
_MOST_OUTPUTS = 60
_MOST_PANELS = 12


def sensitivity(problem: Problem, ensemble: Ensemble) -> Section:
    if np.isnan(ensemble.values).any():
        raise StudyError("Sobol indices need runs that share one grid")
    table = sobol_indices(
        problem, default_emulator(problem, ensemble, default_bases(problem, ensemble))
    )
    text = [
        "The share of each state's variance, summed over its outputs, that a parameter explains "
        "alone (`first`) and together with others (`total`), as the parameters vary over their "
        "priors. The indices need independent parameters, so any constraint is set aside, and the "
        "emulator fills in wherever the model fails. They are as good as the emulator is over the "
        "whole prior: a one-shot design serves them best."
    ]
    return Section("Sensitivity", text, {"sobol": table.round(3)}, [_chart(table)])


def sobol_indices(problem: Problem, emulator: Emulator) -> pd.DataFrame:
    """By state and parameter; a state's outputs are weighted by their variance."""
    grid, space = emulator.grid, problem.space
    rows = [own[:: -(-len(own) // _MOST_OUTPUTS)] for own in grid.groupby("state").indices.values()]
    layout = Layout.of(grid, locate(grid, grid.iloc[np.concatenate(rows)]))
    parts = replace(emulator, failures=None, local=None, noise=None).at(layout, problem.study)

    def mean(unit: Floats) -> Floats:
        theta = space.from_normal(special.ndtri(unit.T))
        return np.hstack(
            [next(parts(batch)).moments.mean for batch in np.split(theta, len(theta) // 256)]
        )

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


@styled()
def _chart(table: pd.DataFrame) -> Chart:
    states = table.index.unique("state")[:_MOST_PANELS]
    columns = 1 if len(states) == 1 or len(table.loc[states[0]]) > 10 else 2
    figure, places = panels(len(states), columns, 1.5)
    for axes, state in zip(places, states, strict=True):
        own = table.loc[state]
        for column, colour, width in (("total", SKY, 0.8), ("first", BLUE, 0.5)):
            axes.bar(range(len(own)), own[column], width, color=colour, label=column)
        name_ticks(axes, range(len(own)), list(own.index), 130 // columns)
        axes.set(title=label(state), ylim=(0, 1))
    legend(figure)
    return Chart("sobol", "Sobol indices", "Each parameter's share of a state's variance.", figure)
