"""The scenarios' fans together, and beside them their differences from the first."""

import pandas as pd
from matplotlib.axes import Axes

from stochcal.data.grid import locate
from stochcal.data.tables.names import TRIALS
from stochcal.figures.analyses.series import rows_of, series_of
from stochcal.figures.charts import Chart
from stochcal.figures.style import COLOURS, GREY, INK, label, legend, panels
from stochcal.problem import Problem

_MOST_SERIES = 6


def chart(problem: Problem, tables: tuple[pd.DataFrame, pd.DataFrame]) -> Chart:
    (fans, differences), names = tables, list(problem.study.scenarios)
    keys = list(fans.columns[1:-4])
    every, columns = series_of(fans, keys), 1 + (len(names) > 1)
    observed = problem.observations
    observed = observed.assign(
        value=observed["value"] / observed.get(TRIALS, pd.Series(1, observed.index)).fillna(1)
    )
    observed = locate(fans[keys].drop_duplicates(), observed, anywhere=True).points
    figure, places = panels(columns * len(every[:_MOST_SERIES]), columns, 2.1)
    for row, (title, fixed, axis) in enumerate(every[:_MOST_SERIES]):
        axes = places[columns * row]
        _fans(axes, rows_of(fans, fixed), names, axis)
        if axis:
            data = rows_of(observed, fixed)
            axes.plot(
                data[axis], data["value"], "o", color=INK, markersize=2.5, mew=0, label="observed"
            )
        axes.set(title=label(title, 50), xlabel=label(axis or ""))
        if columns > 1:
            beside = places[columns * row + 1]
            _fans(beside, rows_of(differences[differences["less"] == names[0]], fixed), names, axis)
            beside.axhline(0, color=GREY, linewidth=0.7)
            beside.set(title=f"less {label(names[0])}", xlabel=label(axis or ""))
    legend(figure)
    note = f" Shown: {_MOST_SERIES} of {len(every):,} series." * (len(every) > _MOST_SERIES)
    return Chart(
        "scenarios", "The scenarios", f"The field's means and 95% intervals.{note}", figure
    )


def _fans(axes: Axes, table: pd.DataFrame, names: list[str], axis: str | None) -> None:
    for at, name in enumerate(names):
        own, colour = table[table["scenario"] == name], COLOURS[at % len(COLOURS)]
        if axis and len(own) > 1:
            axes.fill_between(own[axis], own["lower"], own["upper"], color=colour, alpha=0.22, lw=0)
            axes.plot(own[axis], own["mean"], color=colour, label=label(name))
        elif len(own):
            x = own[axis] if axis else [at]
            axes.vlines(x, own["lower"], own["upper"], color=colour, alpha=0.5, linewidth=6)
            axes.plot(x, own["mean"], "_", color=colour, markersize=12, label=label(name))
    if not axis:
        axes.set_xticks([])
