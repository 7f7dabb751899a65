"""Checks on the runs that failed."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.analyses.checks.finding import Finding, counted, listing, quoted
from stochcal.core.arrays import Floats, Integers
from stochcal.data.ensemble import Ensemble

_MANY_FAILED = 0.1
# Draws moved by one posterior sd cross a boundary this often when it is 2.3 sd from the centre.
_TOUCHING = 0.05
_MOSTLY_LOST = 0.5
_PATTERN = 3.0
# Only within quotes can a space be told to belong to a path.
_FOLDERS = re.compile(r"""(?<=['"])/[^'"\n]+/(?=[^/\s'"])|(?<![^\s(=])/(?:[^/\s]+/)+(?=[^/\s])""")


def without_folders(text: str) -> str:
    """Absolute paths cut to their file names, since a report is sent to others."""
    return _FOLDERS.sub("", text)


def failed_at(ensemble: Ensemble) -> pd.DataFrame:
    """The distinct settings with a failed run."""
    rows = [failure.parameters for failure in ensemble.failures]
    return pd.DataFrame(rows, columns=ensemble.settings.columns).drop_duplicates()


def failure_trends(ensemble: Ensemble) -> pd.Series:
    """Per parameter, strongest first: a rank-sum z, positive if failures lie at high values."""
    failed = failed_at(ensemble)
    ranks = pd.concat([failed, ensemble.settings]).drop_duplicates().rank()
    count, total = len(failed), len(ranks)
    sd = np.sqrt(max(total - count, 1) * (total + 1) / (12 * count))
    z = (ranks.iloc[:count].mean() - (total + 1) / 2) / sd
    return z.sort_values(key=abs, ascending=False)


def failed_runs(diagnostics: Diagnostics) -> Finding | None:
    ensemble = diagnostics.outcome.ensemble
    if not ensemble.failures:
        return None
    count = len(ensemble.failures)
    total = count + len(ensemble.values)
    return Finding(
        "failures",
        "warning" if count > _MANY_FAILED * total else "note",
        f"{count:,} of {total:,} runs failed",
        f"{_where(ensemble)} Causes: {_why(ensemble)}.",
        "The emulator uses the finished runs alone. Mend the cause and retry them, raise `timeout` "
        "for slow runs, or rule out impossible settings with a `constraint`.",
        "failures",
    )


def _where(ensemble: Ensemble) -> str:
    failed = failed_at(ensemble)
    places = [
        f"{'high' if z > 0 else 'low'} {quoted(name)} "
        f"({failed[name].min():.3g} to {failed[name].max():.3g})"
        for name, z in failure_trends(ensemble).items()
        if abs(z) > _PATTERN
    ]
    if len(failed) == 1:
        values = [f"{quoted(name)} = {value:.4g}" for name, value in failed.iloc[0].items()]
        return f"The setting was {listing(values, ', ')}."
    pattern = f"mostly at {listing(places, ' and ')}" if places else "with no clear trend in θ"
    return f"They are at {counted(len(failed), 'setting')}, {pattern}."


def _why(ensemble: Ensemble) -> str:
    """The commonest failure messages, counting as one those that differ in numbers alone."""
    messages = [
        f"{each.kind}, {quoted(without_folders(each.message)[:300])}" for each in ensemble.failures
    ]
    causes = [re.sub(r"-?\d[\d.e+-]*", "#", message) for message in messages]
    common = Counter(causes).most_common()
    return listing([f"{count:,} × {messages[causes.index(c)]}" for c, count in common], most=4)


def failure_region(diagnostics: Diagnostics) -> Finding | None:
    problem, failures = diagnostics.outcome.problem, diagnostics.outcome.ensemble.failures
    if not (failures := tuple(failure for failure in failures if not failure.is_lost)):
        return None
    z = diagnostics.z[evenly_spaced(len(diagnostics.theta), 600)]
    steps = problem.random("findings").permutation(z) - z.mean(axis=0)
    around = problem.space.from_normal(z + steps)
    around = around[problem.space.allows(around)]
    cut = ~np.hstack([*map(diagnostics.posterior.likelihood.supports, np.array_split(around, 10))])
    if cut.mean() <= _TOUCHING:
        return None
    text = (
        f"The posterior is set to zero where runs keep failing, and {cut.mean():.0%} of the draws "
        "land there when moved by about one posterior sd. That cuts the intervals."
    )
    settings = pd.DataFrame([failure.parameters for failure in failures])
    ambiguous = [failures[at] for at in _nearest(diagnostics, settings, around[cut])]
    ambiguous = [failure for failure in ambiguous if failure.ambiguous]
    explained = getattr(problem.study.simulator, "failures", None) == "impossible"
    if explained or len(ambiguous) <= _TOUCHING / 2 * len(around):
        return Finding(
            "failure region",
            "warning",
            "A region where the simulator fails touches the posterior",
            text,
            "If the failures are numerical, mend them and rerun. If those settings are "
            "impossible, state the exact boundary as a `constraint`.",
            "failures",
        )
    return Finding(
        "failure region",
        "failure",
        "Unexplained failures of the simulator cut the posterior",
        f"{text} The model may rule those settings out, or the machine may have stopped them: "
        f"{quoted(without_folders(ambiguous[0].message)[:300])}.",
        "If memory, a launcher or a numerical fault is the cause, mend it and retry them with "
        "`stochcal forget STUDY.yaml failures`. If the settings are impossible, say so with "
        "`failures: impossible` under `simulator`, or with a `constraint`.",
        "failures",
    )


def lost_region(diagnostics: Diagnostics) -> Finding | None:
    """Warn if the posterior lies among runs that were stopped, where the emulator is unchecked."""
    ensemble = diagnostics.outcome.ensemble
    if not (lost := [failure.parameters for failure in ensemble.failures if failure.is_lost]):
        return None
    tried = pd.concat([ensemble.settings, pd.DataFrame(lost)]).drop_duplicates()
    share = np.mean(_nearest(diagnostics, tried, diagnostics.theta) >= len(ensemble.settings))
    if share < _MOSTLY_LOST:
        return None
    return Finding(
        "lost region",
        "warning",
        "The posterior lies where runs could not finish",
        f"For {share:.0%} of the draws, the nearest setting's runs were killed, ran out of time "
        "or ended early. The emulator extrapolates there.",
        "Raise `resources.mem_mb` or `timeout`, or mend the cause, and run the study again.",
        "failures",
    )


def _nearest(diagnostics: Diagnostics, settings: pd.DataFrame, theta: Floats) -> Integers:
    return KDTree(diagnostics.posterior.to_normal(settings)).query(diagnostics.of_runs(theta))[1]
