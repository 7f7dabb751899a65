"""Checks on the draws: convergence, bounds, and what the data left as it was."""

import numpy as np

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import Finding, listing, quoted
from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.inference.draws import require_convergence
from stochcal.parameters.blocks import Block
from stochcal.parameters.space import design_scale

# Mean over sd of the distance from a bound: 1.32 for a normal cut at its mode, 1.45 for one cut
# half an sd away, and 1.73 for a flat density.
_PILED = 1.45
# A prior can itself crowd a bound, so the mean draw must lie in this outer share of the prior.
_OUTER = 0.3
# A flat density has this share of its draws within twice as much of its median distance.
_REACHING = 0.03
_BEYOND_THE_RUNS = 0.3
_BARELY_NARROWER = 0.8
_BARELY_MOVED = 0.2
_FEW_VALUES = 4
# Each group holds at least this share of the draws, and the valley is this far below its peak.
_GROUP, _VALLEY = 0.05, 0.1
_SLICES = np.linspace(0, 1, 101)


def not_converged(diagnostics: Diagnostics) -> Finding | None:
    outcome = diagnostics.outcome
    try:
        require_convergence(outcome.draws, outcome.problem.study.sampler.ess)
    except StudyError as error:
        return Finding(
            "convergence",
            "failure",
            "The sampler did not converge",
            f"These draws are for inspection only; {error}.",
            "Raise `sampler.max_draws`. If the chains sit apart, narrow the priors to the mode "
            "that makes sense, or fix a parameter that trades off against another.",
            "traces",
        )
    return None


def at_bound(diagnostics: Diagnostics) -> Finding | None:
    space, settings = diagnostics.outcome.problem.space, diagnostics.outcome.ensemble.settings
    found = []
    for (name, prior), draws in zip(space.marginals.items(), diagnostics.theta.T, strict=True):
        # A whole number may well be at its end, and a prior's own numbers are no input of a run.
        run = next(
            (column for column in (name, name.partition("[")[0]) if column in settings), None
        )
        if prior.is_periodic or not run or (prior.is_whole and np.ptp(prior.support) < _FEW_VALUES):
            continue
        level, (low, high), logged = prior.cdf(draws).mean(), prior.support, np.array(prior.logged)
        for side, bound, depth, last_run, sign in (
            ("lower", low, level, settings[run].min(), -1),
            ("upper", high, 1 - level, settings[run].max(), 1),
        ):
            beyond = np.mean(sign * (draws - last_run) > 0)
            if depth < _OUTER and _is_piled(draws, bound, logged):
                found.append(f"{quoted(name)} piles up against its {side} bound, {bound:g}")
            elif beyond > _BEYOND_THE_RUNS:
                found.append(
                    f"{quoted(name)} has {beyond:.0%} of its draws past the {side} end of the "
                    f"runs, {last_run:.4g}, where the emulator extrapolates"
                )
    if not found:
        return None
    return Finding(
        "bound",
        "warning",
        "The posterior presses against the edge of the design",
        f"{listing(found)}. The data may favour values that were never tried.",
        "Widen the range and run the simulator there. If the bound is physical, read the estimate "
        "as a one-sided limit, and ask what the parameter is making up for.",
        "marginals",
    )


def _is_piled(draws: Floats, bound: float, logged: np.ndarray) -> bool:
    if not np.isfinite(bound) or (logged and bound <= 0):
        return False
    distance = np.abs(design_scale(draws, logged) - design_scale(np.array(bound), logged))
    # A long tail, or a second mode, also makes the sd large. So some draws must reach the bound.
    reaches = np.quantile(distance, _REACHING) < np.median(distance) * 5 * _REACHING
    return bool(reaches and distance.mean() < _PILED * distance.std())


def separate_groups(diagnostics: Diagnostics) -> Finding | None:
    space, found, wraps = diagnostics.outcome.problem.space, [], False
    columns = space.comparable(diagnostics.z, diagnostics.z).T
    for (name, prior), column in zip(space.marginals.items(), columns, strict=True):
        ends = np.quantile(column, _SLICES)
        # Slices of equal mass are widest where the density is least.
        widths, least = np.diff(ends), int(_GROUP / _SLICES[1])
        valley = least + widths[least:-least].argmax()
        peaks = (
            np.convolve(w, np.ones(least) / least, "valid").min()
            for w in (widths[:valley], widths[valley + 1 :])
        )
        if prior.is_whole or max(peaks) >= _VALLEY * widths[valley]:
            continue
        share, middles = _SLICES[valley], ends[[valley // 2, (valley + len(ends)) // 2]]
        lower, upper = np.exp(middles) if prior.logged else middles
        found.append(
            f"{quoted(name)} has {share:.0%} of its draws near {lower:.3g}, and the rest near "
            f"{upper:.3g}"
        )
        wraps |= bool(upper - lower > 0.8 * np.ptp(prior.support))
    if not found:
        return None
    return Finding(
        "groups",
        "warning",
        "The posterior lies in separate groups",
        f"{listing(found)}. The mean, the sd and the interval span the gap, and describe no group.",
        "If the range's two ends are one point, as for a phase, set `periodic: true`. " * wraps
        + "Read the groups from the draws, or narrow the priors to the one that makes sense.",
        "marginals",
    )


def uninformed(diagnostics: Diagnostics) -> Finding | None:
    problem = diagnostics.outcome.problem
    space, rng = problem.space, problem.random("findings")
    prior, posterior = (
        Block(space.marginals).to_normal(theta, rng)
        for theta in (space.draw(4000, rng), diagnostics.theta)
    )
    names = [
        quoted(name)
        for name, before, after in zip(problem.space.names, prior.T, posterior.T, strict=True)
        if after.std() > _BARELY_NARROWER * before.std() and _gap(before, after) < _BARELY_MOVED
    ]
    if not names:
        return None
    return Finding(
        "uninformed",
        "warning",
        "The data did not inform every parameter",
        f"The posterior is much the same as the prior for {listing(names, ', ', 30)}.",
        "Do not quote such a value as measured: it restates the prior. Observe something that is "
        "sensitive to it, or fix it. A combination with other parameters may still be determined.",
        "marginals",
    )


def _gap(left: Floats, right: Floats) -> float:
    """The largest difference between two samples' distribution functions."""
    levels = np.linspace(0.01, 0.99, 99)
    reached = np.searchsorted(np.sort(right), np.quantile(left, levels)) / len(right)
    return float(np.abs(reached - levels).max())
