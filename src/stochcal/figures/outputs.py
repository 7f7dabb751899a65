"""Figures on the simulator's grid: the ensemble, the predictions and the residuals."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes

from stochcal.analyses.checks.data import extreme, unreachable
from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.core.arrays import Floats
from stochcal.data.transforms import TRANSFORMS
from stochcal.figures.charts import Chart
from stochcal.figures.slices import Slice, slices
from stochcal.figures.style import BLUE, GREY, RED, SKY, band, label, legend, name_ticks, panels
from stochcal.inference.predict import QUANTITIES

_MOST_RUNS, _MOST_SCATTERED_RUNS = 100, 500


def ensemble(diagnostics: Diagnostics) -> Chart:
    runs, (chosen, note) = diagnostics.outcome.ensemble, slices(diagnostics, 12)
    first = np.unique(runs.setting_of_run, return_index=True)[1]
    most = _MOST_RUNS if max(len(each.x) for each in chosen) < 500 else 40
    kept = evenly_spaced(len(first), _MOST_SCATTERED_RUNS if runs.is_scattered else most)
    columns = 1 if len(chosen) == 1 else 2 if len(chosen) in (2, 4) else 3
    figure, every = panels(len(chosen), columns, 3 if columns == 1 else 1.9)
    for axes, each in zip(every, chosen, strict=True):
        values = _times_kappa(diagnostics, each.state, runs.values[np.ix_(first[kept], each.rows)])
        near = diagnostics.near[kept]
        _draw_runs(axes, each, values[~near], GREY, "runs")
        _draw_runs(axes, each, values[near], SKY, "runs nearest the posterior")
        each.draw_data(axes)
        each.frame(axes)
        _leave_out_outlying_runs(axes, values, each.values)
    legend(figure)
    caption = (
        f"One run at each of {len(kept):,} of the {len(first):,} settings, times the median κ "
        "where there is one. The runs should surround the data. Bars are 95% of the stated error, "
        f"and outlying runs may leave the frame.{note}"
    )
    return Chart("ensemble", "The ensemble against the data", caption, figure)


def _times_kappa(diagnostics: Diagnostics, state: str, values: Floats) -> Floats:
    study = diagnostics.outcome.problem.study
    transform = TRANSFORMS[
        "none" if study.error_of(state).is_of_counts else study.transform_of(state)
    ]
    with np.errstate(over="ignore"):
        scaled = transform.back(diagnostics.kappa(state)[1] * transform.continued(values))
    return np.clip(np.where(transform.excludes(values), values, scaled), -1e100, 1e100)


def _draw_runs(axes: Axes, each: Slice, values: Floats, colour: str, name: str) -> None:
    if len(values):
        mark = "." if np.isnan(values).any() else "-" if each.joined else "_"
        size = 14 if mark == "_" else 5
        axes.plot(each.x, values.T, mark, color=colour, alpha=0.55, linewidth=0.5, markersize=size)
        axes.plot(each.x[:0], [], color=colour, label=name)


def _leave_out_outlying_runs(axes: Axes, values: Floats, observed: Floats) -> None:
    if np.isnan(values).any():
        return
    ends = np.r_[np.quantile(values, [0.2, 0.8], axis=0).ravel(), observed]
    if room := np.ptp(ends):
        low, high = axes.get_ylim()
        if high - low > 4 * room:
            low = max(min(values.min(), ends.min()) - room / 10, ends.min() - room)
            axes.set_ylim(low, min(max(values.max(), ends.max()) + room / 10, ends.max() + room))


def predictions(diagnostics: Diagnostics) -> Chart:
    study = diagnostics.outcome.problem.study
    chosen, note = slices(diagnostics, 6, diagnostics.outcome.surrogate.grid)
    tables = dict(list(diagnostics.outcome.predictions.groupby("quantity")))
    states = diagnostics.posterior.model.states
    additive = any(each.state in states and states[each.state].nuisances.delta for each in chosen)
    quantities = [name for name in QUANTITIES if additive or name != "discrepancy"]
    alone = len(chosen) == 1 and len(chosen[0].x) > 3
    figure, places = panels(
        len(quantities) * len(chosen), 1 if alone else len(quantities), 1.5, (0.55, 0.75)
    )
    for axes, (each, quantity) in zip(places, product(chosen, quantities), strict=True):
        # Predictions begin with the grid's rows, in order.
        mean, lower, upper = tables[quantity][["mean", "lower", "upper"]].to_numpy()[each.rows].T
        band(axes, each.x, mean, lower, upper, "mean and 95% interval", each.joined)
        if quantity == "discrepancy":
            axes.axhline(0, color=GREY, linewidth=0.7)
        elif quantity != "simulator" or not study.discrepancy_of(each.state).multiplicative:
            each.draw_data(axes, as_counts=quantity == "observation")
        each.frame(axes, quantity)
        if alone or quantity == "simulator":
            axes.set_ylabel(label(each.title, 24), weight="bold")
    legend(figure)
    delta = "δ, on the scale of any transform or link" if additive else "zero here, so not drawn"
    seen = "simulator's mean" if study.observed == "mean" else "realization behind the data"
    caption = (
        f"Simulator: the mean of χ(θ), before any κ. Discrepancy: {delta}. Field: κχ + δ for the "
        f"{seen}. Observation: the field plus the error of a new measurement.{note}"
    )
    return Chart("predictions", "Predictions", caption, figure)


def residuals(diagnostics: Diagnostics) -> Chart:
    z, states = diagnostics.fit.standardised, diagnostics.posterior.model.layout.states
    figure, (axes,) = panels(1, height=2.2)
    x, outside = np.arange(len(z)), unreachable(diagnostics)
    axes.axhspan(-1.96, 1.96, color=BLUE, alpha=0.12, linewidth=0, label="95% expected")
    axes.plot(x, z, "o", color=BLUE, markersize=4 if len(z) < 300 else 2, mew=0)
    if outside.any():
        axes.plot(x[outside], z[outside], "x", color=RED, label="outside the ensemble's reach")
    rows = [geometry.rows for geometry in states.values()]
    limit = max(extreme(len(z)), 1.1 * np.abs(z).max())
    axes.vlines([own.start - 0.5 for own in rows[1:]], -limit, limit, color=GREY, linewidth=0.5)
    if len(states) > 1:
        name_ticks(axes, [(own.start + own.stop - 1) / 2 for own in rows], list(states), 100)
    axes.set(xlabel="observations, in order", ylabel="residual / sd", ylim=(-limit, limit))
    legend(figure)
    caption = (
        "Every observation less the calibrated simulator, over the sd that error, discrepancy, "
        "simulator noise and emulator give together. Neighbours move together where δ or the "
        "noise is correlated."
        + " These are randomised quantile residuals."
        * (not diagnostics.posterior.model.is_gaussian)
    )
    return Chart("residuals", "Residuals", caption, figure)
