"""Each method's marginal posteriors."""

import numpy as np
import pandas as pd

from stochcal.figures.charts import Chart
from stochcal.figures.style import BLUE, GREEN, GREY, ORANGE, RED, label, legend, log_scale, panels
from stochcal.problem import Problem

_COLOURS = {"exact": GREY, "emulator": BLUE, "published": ORANGE, "deterministic": GREEN}
_MOST_PANELS = 16


def chart(problem: Problem, draws: dict[str, pd.DataFrame]) -> Chart:
    first = next(iter(draws.values()))
    names = [name for name in problem.space.names if name in first][:_MOST_PANELS]
    figure, places = panels(len(names), 3 if len(names) <= 9 else 4, 1.5, (0.35, 0.65))
    for axes, name in zip(places, names, strict=True):
        logged = problem.space.marginals[name].logged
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
