"""The least implausibility over all the other parameters, for each one and each pair."""

import numpy as np
from scipy.stats import binned_statistic_dd

from stochcal.analyses.history import CUTOFF, Match
from stochcal.figures.charts import Chart
from stochcal.figures.style import BLUE, RED, add_axes, grid, label, legend, log_scale
from stochcal.problem import Problem

_MOST_PARAMETERS, _BINS = 5, 24


def chart(problem: Problem, match: Match) -> Chart:
    space, theta = problem.space, match.theta[:, :_MOST_PARAMETERS]
    sizes, count = np.minimum(match.implausibility, 3 * CUTOFF), theta.shape[1]
    marginals = list(space.marginals.values())
    ends = [own.quantile(np.array([0.002, 0.998])) for own in marginals[:count]]
    edges = [
        (np.geomspace if own.logged else np.linspace)(low, high, _BINS + 1)
        for own, (low, high) in zip(marginals, ends, strict=False)
    ]
    figure, places = grid(count, count, min(7.2 / count, 2.6), (0.55, 0.3))
    for row, column in zip(*np.tril_indices(count), strict=True):
        axes, shown = add_axes(figure, places[row, column]), sorted({column, row})
        least = binned_statistic_dd(theta[:, shown], sizes, "min", [edges[at] for at in shown])[0]
        for which, at in zip("xy", shown, strict=False):
            if marginals[at].logged:
                log_scale(axes, which)
        if row == column:
            axes.stairs(least, edges[row], color=BLUE, baseline=None, label="least implausibility")
            axes.axhline(CUTOFF, color=RED, linewidth=0.8, label="ruled out above")
            axes.set_ylim(0, 3.1 * CUTOFF)
        else:
            axes.pcolormesh(
                edges[column], edges[row], least.T, cmap="Greys", vmin=0, vmax=5 * CUTOFF
            )
            left = np.where(least.T <= CUTOFF, 1, np.nan)
            axes.pcolormesh(edges[column], edges[row], left, cmap="Blues", vmin=0, vmax=1.4)
        axes.set_xlabel(label(space.names[column], 100 // count) * bool(row == count - 1))
        axes.set_ylabel(label(space.names[row], 100 // count) * bool(row and not column))
    legend(figure)
    caption = (
        "The least implausibility that was found in each cell. Blue cells are not ruled out, "
        "darker grey is more implausible, and white has not been tried."
    )
    return Chart("history", "Implausibility", caption, figure)
