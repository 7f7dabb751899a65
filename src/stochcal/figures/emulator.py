"""Figures of the emulator: its basis and its cross-validation."""

import numpy as np

from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.analyses.checks.emulator import misses
from stochcal.analyses.checks.finding import counted
from stochcal.figures.charts import Chart
from stochcal.figures.slices import slices
from stochcal.figures.style import BLUE, COLOURS, GREY, INK, ORANGE, legend, log_scale, panels

_MOST_POINTS = 3000


def basis(diagnostics: Diagnostics) -> Chart | None:
    outcome = diagnostics.outcome
    if outcome.bases is None:
        return None
    expert = getattr(
        getattr(outcome.surrogate, "emulator", outcome.surrogate), "global_expert", None
    )
    used = expert.basis if expert else outcome.bases.candidates[0]
    count, (chosen, note) = used.vectors.shape[1], slices(diagnostics, 5)
    figure, (scree, *places) = panels(1 + len(chosen), 2 if len(chosen) in (1, 3) else 3, 1.9)
    dropped = np.maximum(used.dropped[: 2 * count + 6], 1e-6)
    log_scale(scree, "y")
    scree.plot(dropped, ".-", color=INK)
    scree.axvline(count, color=GREY, linestyle="--", label="components kept")
    scree.locator_params("x", integer=True)
    scree.set(xlabel="components", ylabel="χ² left out")
    scree.set_title("scree")
    leading = used.vectors[:, :4] * used.scores[:, :4].std(axis=0)
    for axes, each in zip(places, chosen, strict=True):
        for at, vector in enumerate(leading[each.rows].T):
            mark = "-" if each.joined else "o"
            axes.plot(
                each.x, vector, mark, color=COLOURS[at], zorder=6 - at, label=f"component {at + 1}"
            )
        each.frame(axes)
    legend(figure)
    caption = (
        f"The emulator keeps {counted(count, 'component')}. The scree shows what a held-out run "
        "loses to truncation, in squared observation errors; it levels off at the simulator's "
        f"noise. The other panels show the leading components, each times its weight's sd.{note}"
    )
    return Chart("basis", "Basis and scree", caption, figure)


def validation(diagnostics: Diagnostics) -> Chart | None:
    held = diagnostics.outcome.validation
    if held is None or not held.actual.size:
        return None
    figure, (against, errors) = panels(2, 2, 2.6, (0.9, 0))
    centre = np.median(held.actual, axis=0)
    scale = np.maximum(
        np.ptp(np.quantile(held.actual, [0.16, 0.84], axis=0), axis=0) / 2,
        np.ptp(held.actual, axis=0) * 1e-6,
    )
    actual, predicted = (
        np.clip((values - centre) / scale, -6, 6) for values in (held.actual, held.predicted)
    )
    z = np.clip((held.predicted - held.actual) / np.maximum(held.sd, 1e-9 * scale), -5, 5)
    edges = np.linspace(-5, 5, 31)
    near = diagnostics.nearest(diagnostics.outcome.surrogate.settings)
    for rows, colour, name in (
        (slice(None), BLUE, "all settings"),
        (near, ORANGE, "nearest the posterior"),
    ):
        kept = evenly_spaced(actual[rows].size, _MOST_POINTS)
        x, y = actual[rows].ravel()[kept], predicted[rows].ravel()[kept]
        against.plot(
            x, y, "o", color=colour, alpha=0.5, markersize=2.5 if len(x) > 300 else 5, mew=0
        )
        density = np.histogram(z[rows], edges, density=True)[0]
        errors.stairs(density, edges, color=colour, linewidth=1.4, label=name)
    against.axline((0, 0), slope=1, color=INK, linewidth=0.6)
    against.set(xlabel="simulated, standardised per output", ylabel="predicted when held out")
    fine = np.linspace(-5, 5, 200)
    errors.plot(fine, np.exp(-(fine**2) / 2) / np.sqrt(2 * np.pi), "--", color=INK, label="ideal")
    errors.set(xlabel="error / predicted sd", ylabel="density")
    legend(figure)
    missed = misses(diagnostics, held)
    caption = (
        "Each setting predicted from the others, with the basis and hyperparameters as fitted. "
        f"The 95% intervals hold {1 - missed.mean():.1%} of the values, and "
        f"{1 - missed[near].mean():.1%} at the {near.sum()} settings nearest the posterior; a miss "
        "too small for the data to detect is not counted. Extreme values are drawn at the edge."
    )
    return Chart("validation", "Emulator cross-validation", caption, figure)
