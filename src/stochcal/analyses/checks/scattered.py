"""Checks on what is assumed of runs that share no grid."""

import numpy as np
import pandas as pd

from stochcal.analyses.checks.data import extreme
from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import Finding, listing, quoted
from stochcal.data.grid import axes, positions

_MARGIN = 0.25
_CORRELATED = 0.3


def far_sites(diagnostics: Diagnostics) -> Finding | None:
    """Nothing refuses an observation beyond scattered runs, so a wrong unit would pass unseen."""
    ensemble, points = diagnostics.outcome.ensemble, diagnostics.posterior.model.points
    if not ensemble.is_scattered:
        return None
    names, found = axes(ensemble.grid), []
    made = dict(list(ensemble.grid[ensemble.counts.any(axis=0)].groupby("state")))
    for state, own in points.groupby("state"):
        run, seen = positions(made[state], names), positions(own, names)
        margin = _MARGIN * np.ptp(run, axis=0)
        far = (seen < run.min(axis=0) - margin) | (seen > run.max(axis=0) + margin)
        found += [
            f"{count:,} of {len(own):,} in {quoted(str(state))}, along {quoted(name)}"
            for name, count in zip(names, far.sum(axis=0), strict=True)
            if count
        ]
    if not found:
        return None
    return Finding(
        "sites",
        "warning",
        "Some observations lie far from every run",
        f"They are beyond the runs by over {_MARGIN:.0%} of the runs' span: {listing(found)}. "
        "The emulator extrapolates there.",
        "Check the coordinates' units. If they are right, add runs at those sites.",
        "ensemble",
    )


def correlated_noise(diagnostics: Diagnostics) -> Finding | None:
    """Warn if replicates depart from their mean alike at a run's neighbouring points."""
    ensemble = diagnostics.outcome.ensemble
    if not (ensemble.is_scattered or diagnostics.outcome.problem.study.traits.is_scattered):
        return None
    run, output = np.nonzero(np.isfinite(ensemble.values))
    values = pd.Series(ensemble.values[run, output])
    grouped = values.groupby([ensemble.setting_of_run[run], output])
    z = ((values - grouped.transform("mean")) / grouped.transform("std")).to_numpy()
    pairs = (np.diff(run) == 0) & np.isfinite(z[1:] * z[:-1])
    if not pairs.any():
        return None
    left, right = z[:-1][pairs], z[1:][pairs]
    lag_one = left @ right / np.sqrt(left @ left * (right @ right))
    # Two replicates give each product twice, so only half of them count.
    if lag_one < max(_CORRELATED, extreme(1) / np.sqrt(pairs.sum() / 2)):
        return None
    return Finding(
        "run correlation",
        "warning",
        "The noise within a run is correlated",
        f"Neighbouring points of a run have a correlation of {lag_one:.2f}, but `koh` takes "
        "their noise to be independent. The intervals may be too narrow.",
        "With the runs on one grid and `method` left out, that correlation is learnt.",
        "ensemble",
    )
