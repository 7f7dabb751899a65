"""Figures of the design: how the posterior moved with each wave, and where runs failed."""

from itertools import combinations

import numpy as np

from stochcal.analyses.checks.accuracy import headline
from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.analyses.checks.runs import failed_at, failure_trends
from stochcal.figures.charts import Chart
from stochcal.figures.posterior import as_drawn, is_logged, shown_of, truth_of
from stochcal.figures.style import BLUE, GREY, RED, band, label, legend, log_scale, panels

_MOST_PARAMETERS = 12


def waves(diagnostics: Diagnostics) -> Chart | None:
    outcome, every = diagnostics.outcome, diagnostics.outcome.problem.space.names
    spent = np.cumsum([0, *(len(wave.by_run()) for wave in outcome.waves)])
    steps = {
        before: wave.posterior
        for before, wave in zip(spent, outcome.waves, strict=False)
        if wave.posterior is not None and set(every) <= set(wave.posterior)
    }
    if not steps:
        return None
    steps[spent[-1]] = diagnostics.draws
    widest = sorted(every, key=lambda name: -outcome.accuracy.shares.get(name, 0))
    names = [name for name in every if name in widest[:_MOST_PARAMETERS]]
    figure, places = panels(len(names), 4 if len(names) in (7, 8) else 3, 1.5)
    for axes, name in zip(places, names, strict=True):
        if is_logged(diagnostics, name):
            log_scale(axes, "y")
        each = (as_drawn(diagnostics, name, step[name].to_numpy()) for step in steps.values())
        ends = np.array([np.quantile(own, [0.5, 0.025, 0.975]) for own in each])
        band(axes, list(steps), ends[:, 0], ends[:, 1], ends[:, 2], "median and 95% interval")
        if (truth := truth_of(diagnostics, name)) is not None:
            axes.axhline(truth, color=RED, label="truth")
        axes.set_title(label(name, 24))
        axes.set_xlabel("runs")
    legend(figure)
    caption = (
        "The posterior after each wave. Earlier ones are rough; the last is the one reported. "
        + headline(outcome.accuracy)
        + shown_of(len(names), len(every), "that owe most to the emulator")
    )
    return Chart("waves", "The posterior, wave by wave", caption, figure)


def failures(diagnostics: Diagnostics) -> Chart | None:
    ensemble, space = diagnostics.outcome.ensemble, diagnostics.posterior.run_space
    if not ensemble.failures:
        return None
    names = [name for name in failure_trends(ensemble).index if name in space.names][:3]
    settings = diagnostics.outcome.problem.settings_at(diagnostics.theta)
    draws = space.table(settings[evenly_spaced(len(settings), 500)])
    layers = (
        (ensemble.settings, "o", GREY, 0.9, "finished"),
        (draws, ".", BLUE, 0.25, "posterior"),
        (failed_at(ensemble), "x", RED, 1, "failed"),
    )
    planes = list(combinations(names, 2)) or [(names[0], None)]
    figure, places = panels(len(planes), 3, 2.4, (0.85, 0))
    for axes, (across, up) in zip(places, planes, strict=True):
        for row, (points, mark, colour, alpha, name) in enumerate(layers):
            y = points[up] if up else np.full(len(points), row)
            axes.plot(points[across], y, mark, color=colour, alpha=alpha, markersize=4, label=name)
        for which, parameter in (("x", across), ("y", up)):
            if parameter and space.marginals[parameter].logged:
                log_scale(axes, which)
        axes.set(xlabel=label(across), ylabel=label(up or ""))
        if up is None:
            axes.set_yticks([])
    legend(figure)
    caption = (
        "Settings at which a run failed, with those that finished and the posterior."
        + shown_of(len(names), len(space.names), "that best separate them")
    )
    return Chart("failures", "Where runs failed", caption, figure)
