"""Gather runs into an ensemble, on the outputs that they have in common."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.limits import outputs_within_limits
from stochcal.data.alignment import OUTPUT, Alignment, grid_of
from stochcal.data.ensemble import Ensemble, Failure
from stochcal.data.tables.keys import describe
from stochcal.simulators.run import Run, show


def gather(
    waves: Sequence[Sequence[Run]],
    observations: pd.DataFrame,
    coordinates: list[str] | None,
    predicted: Sequence[pd.DataFrame] = (),
) -> Ensemble:
    """The ensemble of these waves' runs. A run that appears twice counts once.

    A run that ends before an observation has failed. One that only ends before a `predicted`
    point is left out, which says nothing of its setting.
    """
    distinct: dict[tuple[Any, int], tuple[int, Run]] = {}
    for wave, runs in enumerate(waves):
        for run in runs:
            distinct.setdefault((frozenset(run.parameters.items()), run.seed), (wave, run))
    tables = [run.output for _, run in distinct.values() if run.output is not None]
    if not tables:
        all_failed([run.failure for _, run in distinct.values() if run.failure])
    longest = max(tables, key=len)
    alignment = Alignment(grid_of(longest, observations, coordinates), observations, predicted)
    outputs_within_limits(len(alignment.grid), len(tables), OUTPUT)
    values = np.empty((len(tables), len(alignment.grid)))
    numbers: dict[Any, int] = {}
    rows: list[dict[str, float]] = []
    setting_of_run: list[int] = []
    wave_of_setting, failures = [], []
    for (setting, _), (wave, run) in distinct.items():
        if run.output is not None:
            values[len(setting_of_run)] = found = alignment.values(run.output)
        if failure := run.failure or _shortfall(run, found, alignment):
            failures.append(failure)
            continue
        if setting not in numbers:
            numbers[setting] = len(rows)
            rows.append(run.parameters)
            wave_of_setting.append(wave)
        setting_of_run.append(numbers[setting])
    values, grid = values[: len(setting_of_run)], alignment.grid
    if not (common := ~np.isnan(values.max(axis=0))).all():
        values, grid = values[:, common], grid[common].reset_index(drop=True)
    return Ensemble(
        pd.DataFrame(rows),
        np.array(wave_of_setting),
        grid,
        values,
        np.array(setting_of_run),
        tuple(failures),
        any(run.drew for _, run in distinct.values()),
        longest,
    )


def _shortfall(run: Run, values: Floats, alignment: Alignment) -> Failure | None:
    if not (absent := np.isnan(values)).any():
        return None
    for kind, needed in (("error", alignment.observed), ("short", alignment.needed)):
        if (lacking := absent & needed).any():
            message = f"the output has no row for {describe(alignment.grid, lacking.argmax())}"
            return Failure(run.parameters, run.seed, kind, message, ambiguous=True)
    return None


def all_failed(failures: list[Failure]) -> NoReturn:
    if not failures:
        raise StudyError("there are no runs")
    first = failures[0]
    folder = f" (see {first.folder})" if first.folder else ""
    raise StudyError(
        f"all {len(failures)} runs failed; the first, at {show(first.parameters)}: "
        f"{first.message}{folder}"
    )
