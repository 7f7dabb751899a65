"""Whether the intervals cover, with the simulator's own runs as data of known parameters.

At the true θ, a right likelihood's score has mean zero and a variance equal to its curvature. So
score / √curvature is the estimate's error in posterior sds, and finding it needs no sampling.
"""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.analyses.checks.finding import Finding, quoted
from stochcal.core.arrays import Floats
from stochcal.inference.posterior import Posterior
from stochcal.surrogates.density.pool import Pool

_MUCH_WIDER = 1.5
_TESTED_RUNS, _FEWEST_RUNS = 100, 30
_LEVEL, _POOR, _FALSE_ALARM = 0.9, 0.78, 1e-3


def widened(diagnostics: Diagnostics) -> Finding | None:
    pool = diagnostics.outcome.surrogate
    if not isinstance(pool, Pool) or pool.widening < 1.005:
        return None
    name, (before, after) = (worst := pool.coverage["before"].idxmin()), pool.coverage.loc[worst]
    return Finding(
        "widened",
        "warning" if pool.widening > _MUCH_WIDER else "note",
        f"The intervals are widened {pool.widening:.2f} times",
        "Taken as data, held-out runs showed the surrogate to be too sure: its 90% intervals held "
        f"{quoted(name)} {before:.0%} of the time. They now hold it {after:.0%} of the time.",
        "More runs near the posterior would make the surrogate better, and the intervals narrower.",
        "validation",
    )


def undercoverage(diagnostics: Diagnostics) -> Finding | None:
    """For a surrogate that has not been tested on held-out runs, and widened to suit them."""
    outcome, space = diagnostics.outcome, diagnostics.outcome.problem.space
    ensemble = outcome.ensemble
    # A surrogate reproduces a single run, and scattered runs have no value at the observations.
    single, scattered = ensemble.replicates.max() == 1, np.isnan(ensemble.values).any()
    if (
        single
        or scattered
        or isinstance(outcome.surrogate, Pool)
        or outcome.problem.study.traits.calls_simulator
        or outcome.problem.experiments
        or space.is_whole.any()
        or diagnostics.posterior.model.is_censored
    ):
        return None
    if outcome.problem.study.observed == "mean":  # A run has noise that such data have not.
        return None
    variances, directions = np.linalg.eigh(
        np.atleast_2d(np.cov(space.to_normal(diagnostics.theta).T))
    )
    errors = standardised_errors(diagnostics, (directions * np.sqrt(variances.clip(1e-18))).T)
    if len(errors) < _FEWEST_RUNS:
        return None
    covered = (abs(errors) < special.ndtri((1 + _LEVEL) / 2)).sum(axis=0)
    worst, count = covered.argmin(), len(errors)
    chance = special.bdtr(covered[worst], count, _LEVEL) * len(covered)
    if covered[worst] >= _POOR * count or chance > _FALSE_ALARM:
        return None
    name, factor = (
        space.names[abs(directions[:, worst]).argmax()],
        np.sqrt(np.mean(errors[:, worst] ** 2)),
    )
    return Finding(
        "coverage",
        "warning",
        "The intervals are too narrow for this simulator's noise",
        f"Taken as data, {count} runs near the posterior give 90% intervals that hold their own "
        f"parameters {covered[worst] / count:.0%} of the time, along a direction led by "
        f"{quoted(name)}. Estimates there are typically {factor:.1f} posterior sds off.",
        "Do not quote these intervals. The noise is probably far from Gaussian, as where "
        "epidemics die out or take off at random times. The default `method` models such noise, "
        "given 100 runs or more.",
        "ensemble",
    )


def standardised_errors(diagnostics: Diagnostics, axes: Floats) -> Floats:
    """Runs × axes. Each row of `axes` is one posterior sd long, in the samplers' space."""
    problem, points = diagnostics.outcome.problem, diagnostics.draws.to_numpy()
    posterior, rng = Posterior(problem, diagnostics.outcome.surrogate), problem.random("coverage")
    ensemble, model, count = (
        problem.prepare(diagnostics.outcome.ensemble),
        posterior.model,
        len(axes),
    )
    settings, whitener = posterior.to_normal(ensemble.settings), np.linalg.inv(axes)
    draws = problem.space.to_normal(diagnostics.theta[evenly_spaced(len(points), 200)])
    distance = cdist(settings @ whitener, draws @ whitener).min(axis=1)[ensemble.setting_of_run]
    found = []
    for run in np.argsort(distance, kind="stable")[:_TESTED_RUNS]:
        around = np.tile(rng.choice(points), (2 * count + 1, 1))
        steps = np.vstack([axes, -axes, np.zeros(count)])
        around[:, :count] = problem.space.from_normal(
            settings[ensemble.setting_of_run[run]] + steps
        )
        output = model.layout.interpolation @ ensemble.values[run, :, None]
        model.values = model.draw(output, posterior.split(around[:1])[1], rng)[:, 0]
        found.append(posterior.log_likelihood(around))
    finite = np.array(found)[np.isfinite(found).all(axis=1)]
    up, down, centre = np.split(finite, [count, 2 * count], axis=1)
    # With the prior's share, the curvature along each axis is at least about 1.
    curvature = np.maximum((2 * centre - up - down).sum(axis=0) / max(len(finite), 1), 1)
    return (up - down) / 2 / np.sqrt(curvature)
