"""Figures of the draws: marginals with priors, pairs and traces."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter

from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.core.arrays import Floats
from stochcal.figures.charts import Chart
from stochcal.figures.style import (
    BLUE,
    INK,
    RED,
    add_axes,
    grid,
    label,
    legend,
    log_scale,
    name_ticks,
    panels,
)
from stochcal.parameters.blocks import Block, indexed
from stochcal.parameters.space import design_scale, unwrapped

_MOST_MARGINALS = 36
_MOST_PAIRED = 6
_MOST_TRACES = 8


def shown_of(count: int, total: int, which: str) -> str:
    return f" Shown: the {count} of {total} parameters {which}." if count < total else ""


def is_logged(diagnostics: Diagnostics, name: str) -> bool:
    prior = diagnostics.posterior.space.marginals.get(name)
    return bool(prior and prior.logged)


def truth_of(diagnostics: Diagnostics, name: str) -> float | None:
    truth = (diagnostics.outcome.problem.truth or {}).get(name)
    return truth and float(as_drawn(diagnostics, name, np.array(truth)))


def as_drawn(diagnostics: Diagnostics, name: str, values: Floats | None = None) -> Floats:
    """Its draws, or other values: a periodic one's are unwrapped, so that they lie together."""
    draws, prior = (
        diagnostics.every[name].to_numpy(),
        diagnostics.posterior.space.marginals.get(name),
    )
    values = draws if values is None else values
    return unwrapped(values, prior.support, draws) if prior and prior.is_periodic else values


def marginals(diagnostics: Diagnostics) -> Chart:
    problem = diagnostics.outcome.problem
    choices = problem.space.arguments.choices
    of_choice = {indexed(name, each): name for name, own in choices.items() for each in own}
    every = [*diagnostics.outcome.reported, *diagnostics.posterior.model.priors]
    # Each experiment's own values are the first to be left out.
    every = sorted(
        dict.fromkeys(of_choice.get(name, name) for name in every), key=lambda n: "[" in n
    )
    names = every[:_MOST_MARGINALS]
    columns = len(names) if len(names) <= 4 else 3 if len(names) in (5, 6, 9) else 4
    figure, places = panels(len(names), columns, 1.1 if len(names) > 4 else 1.8, (0.35, 0.65))
    for axes, name in zip(places, names, strict=True):
        (_choices if name in choices else _density)(axes, diagnostics, name)
        axes.set_title(label(name, 100 // columns))
    legend(figure)
    caption = (
        "Each posterior with its prior, as densities on one scale: a prior that lies flat and low "
        "means that the data decided. A dotted line is a bound of the prior. Priors are drawn "
        f"without any constraint.{shown_of(len(names), len(every), 'that come first')}"
    )
    return Chart("marginals", "Posteriors and priors", caption, figure)


def _edges(diagnostics: Diagnostics, name: str, bins: int) -> Floats:
    """Bins, even on the design scale, over the draws and the truth and inside the bounds."""
    logged, truth = np.array(is_logged(diagnostics, name)), truth_of(diagnostics, name)
    prior = diagnostics.posterior.space.marginals.get(name)
    low, high = design_scale(np.nanquantile(as_drawn(diagnostics, name), [0.001, 0.999]), logged)
    room = 0.15 * (high - low) or 1e-3 * abs(low) or 1e-3
    support = prior.support if prior and not prior.is_periodic else (-np.inf, np.inf)
    bounds = design_scale(np.array(support), logged)
    if truth is not None and (truth > 0 or not logged):
        at = design_scale(np.array(truth), logged)
        low, high = min(low, at), max(high, at)
    edges = np.linspace(max(low - room, bounds[0]), min(high + room, bounds[1]), bins + 1)
    edges = np.exp(edges) if logged else edges
    if not (prior and prior.is_whole):
        return edges
    first, last = np.clip([edges[0].round() - 1, edges[-1].round() + 1], *support)
    step = np.ceil((last - first + 1) / bins)
    return np.arange(first - 0.5, last + 0.5 + step / 2 + 0.25 * (step > 1) * step, step)


def _density(axes: Axes, diagnostics: Diagnostics, name: str) -> None:
    prior, edges = diagnostics.posterior.space.marginals.get(name), _edges(diagnostics, name, 32)
    mass = np.histogram(as_drawn(diagnostics, name), edges)[0] / len(diagnostics.draws)
    if is_logged(diagnostics, name):
        log_scale(axes, "x")
    else:
        axes.locator_params("x", nbins=3, integer=bool(prior and prior.is_whole))
    axes.stairs(mass, edges, fill=True, color=BLUE, alpha=0.6, label="posterior")
    if prior:
        even = (
            np.diff(edges) / np.ptp(prior.support)
            if prior.is_periodic
            else np.diff(prior.cdf(edges))
        )
        axes.plot((edges[1:] + edges[:-1]) / 2, even, color=INK, linewidth=1.2, label="prior")
    for bound in prior.support if prior else ():
        if np.isclose(bound, edges[[0, -1]], rtol=1e-12, atol=0).any():
            axes.axvline(bound, color=INK, linestyle=":", linewidth=1)
    if (truth := truth_of(diagnostics, name)) is not None:
        axes.axvline(truth, color=RED, linewidth=1.6, label="truth")
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _choices(axes: Axes, diagnostics: Diagnostics, name: str) -> None:
    prior = diagnostics.outcome.problem.space.priors[name]
    columns = [indexed(name, choice) for choice in prior.choices]
    x, weights = np.arange(len(columns)), np.array(prior.weights or np.ones(len(columns)))
    axes.bar(x, diagnostics.every[columns].mean(), color=BLUE, alpha=0.6, label="posterior")
    axes.hlines(weights / weights.sum(), x - 0.4, x + 0.4, color=INK, linewidth=1.2, label="prior")
    for at in x[[bool(truth_of(diagnostics, column)) for column in columns]]:
        axes.axvline(at, color=RED, linewidth=1.6, label="truth")
    name_ticks(axes, x.tolist(), prior.choices, 30)
    axes.set(ylim=(0, 1), yticks=[0, 1])


def pairs(diagnostics: Diagnostics) -> Chart | None:
    space = diagnostics.outcome.problem.space
    indicators = {name for group in space.arguments.sums for name in group} - space.priors.keys()
    if len(every := [name for name in space.names if name not in indicators]) < 2:
        return None
    z = Block(space.marginals).to_normal(diagnostics.theta)[:, np.isin(space.names, every)]
    names = [every[at] for at in _most_correlated(z)]
    count = len(names)
    figure, places = grid(count, count, min(7.2 / count, 2.4), (0.12, 0.12))
    for row, column in zip(*np.tril_indices(count), strict=True):
        axes = add_axes(figure, places[row, column])
        if row == column:
            _density(axes, diagnostics, names[row])
        else:
            _joint(axes, diagnostics, names[column], names[row])
        axes.set_xlim(*_edges(diagnostics, names[column], 32)[[0, -1]])
        if row == count - 1:
            axes.set_xlabel(label(names[column], 100 // count))
        else:
            axes.set_xticks([])
        if column == 0 and row:
            axes.set_ylabel(label(names[row], min(96 // count, 30)))
        else:
            axes.set_yticks([])
    legend(figure)
    caption = (
        "Draws for each pair of parameters, with contours that hold about 50% and 95% of them. A "
        "narrow ridge means that the data fix a combination better than either parameter."
        + shown_of(count, len(every), "that are most correlated with another")
    )
    return Chart("pairs", "Posterior pairs", caption, figure)


def _most_correlated(z: Floats) -> list[int]:
    centred = (z - z.mean(axis=0)) / np.maximum(z.std(axis=0), 1e-12)
    strongest = np.abs(centred.T @ centred / len(z) - np.eye(z.shape[1])).max(axis=0)
    return sorted(np.argsort(-strongest)[:_MOST_PAIRED])


def _joint(axes: Axes, diagnostics: Diagnostics, across: str, up: str) -> None:
    for which, name in (("x", across), ("y", up)):
        if is_logged(diagnostics, name):
            log_scale(axes, which)
        else:
            axes.locator_params(which, nbins=3)  # type: ignore[arg-type]
    x, y = (as_drawn(diagnostics, name) for name in (across, up))
    edges = [_edges(diagnostics, name, 36) for name in (across, up)]
    density = gaussian_filter(np.histogram2d(x, y, edges)[0], 1.1)
    ordered = np.sort(density.ravel())
    levels = np.unique(
        ordered[np.searchsorted(ordered.cumsum(), np.array([0.05, 0.5]) * ordered.sum())]
    )
    kept = evenly_spaced(len(x), 800)
    axes.plot(x[kept], y[kept], "o", color=BLUE, alpha=0.25, markersize=2, mew=0)
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    axes.contour(*middles, density.T, levels, colors=BLUE, linewidths=0.9)
    truths = [truth_of(diagnostics, name) for name in (across, up)]
    if None not in truths:
        axes.plot(*np.array(truths), "+", color=RED, markersize=10, mew=1.6)
    axes.set_ylim(*edges[1][[0, -1]])


def traces(diagnostics: Diagnostics) -> Chart:
    draws = diagnostics.outcome.draws
    worst = draws.summary.sort_values("r_hat", ascending=False, na_position="first")
    worst = worst.head(_MOST_TRACES).sort_index()
    chains, length = draws.values.shape[:2]
    kept = evenly_spaced(length, 250)
    figure, places = panels(len(worst), 2, 0.9, (0.8, 0.6))
    for axes, (at, row) in zip(places, worst.iterrows(), strict=True):
        values = draws.straightened[..., at]
        # Evenly spaced by their means, so that a chain that has strayed is among them.
        chosen = values.mean(axis=1).argsort()[evenly_spaced(chains, 4)]
        if is_logged(diagnostics, row["parameter"]):
            log_scale(axes, "y")
        axes.plot(kept, values[chosen][:, kept].T, linewidth=0.5, alpha=0.8)
        axes.set_title(f"{label(row['parameter'], 26)}   R-hat {row['r_hat']:.3f}")
    for axes in places[-2:]:
        axes.set_xlabel("draw")
    caption = (
        f"{min(chains, 4)} of the {chains} chains, with the lowest and the highest among them. "
        "They should overlap without drifting."
        + shown_of(len(worst), len(draws.names), "with the largest R-hat")
    )
    return Chart("traces", "Traces", caption, figure)
