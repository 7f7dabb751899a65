"""The expected fall in variance, along each series."""

import pandas as pd

from stochcal.figures.analyses.series import rows_of, series_of
from stochcal.figures.charts import Chart
from stochcal.figures.style import INK, label, legend, panels
from stochcal.problem import Problem

_MOST_SERIES, _MOST_LINES = 9, 5


def chart(problem: Problem, plotted: tuple[list[str], pd.DataFrame]) -> Chart:
    keys, table = plotted
    overall, *others = table.columns[len(keys) :]
    lines = table[others].max().nlargest(_MOST_LINES).index
    every = sorted(series_of(table, keys), key=lambda each: -rows_of(table, each[1])[overall].max())
    figure, places = panels(len(every[:_MOST_SERIES]), 3, 2)
    for axes, (title, fixed, axis) in zip(places, every, strict=False):
        own = rows_of(table, fixed).sort_values(axis or overall)
        x, mark = own[axis] if axis else range(len(own)), "-" if len(own) > 1 else "o"
        for name in lines:
            axes.plot(x, own[name], mark, label=label(name, 18))
        axes.plot(x, own[overall], mark, color=INK, linewidth=2, label="all parameters")
        axes.set(title=label(title), xlabel=label(axis or ""), ylabel="fall in variance")
        axes.set_ylim(0, 1.05 * table[[overall, *lines]].max(axis=None) or 1)
    legend(figure)
    caption = (
        "The share of each variance that one more observation would remove, where it is largest."
    )
    return Chart("measure", "The worth of one more observation", caption, figure)
