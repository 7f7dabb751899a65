"""The observations as the study's errors and experiments need them. Errors name the row."""

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.tables import read_table
from stochcal.data.tables.cells import as_numbers, as_text, refuse
from stochcal.data.tables.names import CENSORED, EXPERIMENT, TRIALS, require_column, suggest
from stochcal.data.tables.observations import numbered_observations
from stochcal.study.model import Study


def read_observed(study: Study) -> pd.DataFrame:
    """Those that are not missing, indexed by the row numbers that the user sees."""
    table, keys = study.observations, list(study.coordinates or ())
    keys += [error.trials for error in study.error.values() if isinstance(error.trials, str)]
    if study.has_experiments:
        keys += [EXPERIMENT, *(read_table(study.experiments) if study.experiments else ())]
    rows = numbered_observations(table, keys).dropna(subset="value")
    if rows.empty:
        raise StudyError(f"{table.name} has no value that is not missing")
    if study.has_experiments:
        rows = rows.rename(columns={require_column(EXPERIMENT, rows, table.name): EXPERIMENT})
        rows[EXPERIMENT] = as_text(rows[EXPERIMENT])
        if (blank := rows[EXPERIMENT] == "").any():
            refuse(rows[EXPERIMENT], blank.argmax(), table.name, "is not the name of an experiment")
    if any(error.is_of_counts for error in study.error.values()):
        rows = _as_counts(study, rows)
    if CENSORED in rows:
        for state in rows["state"][(rows[CENSORED] != 0).to_numpy()].unique():
            if study.error_of(state).family == "none":
                raise StudyError(
                    f"{table.name}: {state!r} has censored values, which need an `error`"
                )
    return rows if CENSORED not in rows or rows[CENSORED].any() else rows.drop(columns=CENSORED)


def _as_counts(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """With each one's trials. A limit becomes the last count that it allows."""
    source, value = study.observations.name, rows["value"].to_numpy()
    errors = {state: study.error_of(state) for state in rows["state"].unique()}
    counted = (
        rows["state"].map({state: own.is_of_counts for state, own in errors.items()}).to_numpy()
    )
    sides = rows[CENSORED].to_numpy() if CENSORED in rows else np.zeros(len(rows))
    counts = np.select([sides < 0, sides > 0], [np.ceil(value) - 1, np.floor(value) + 1], value)
    trials, spent = np.full(len(rows), np.nan), set()
    for state, error in errors.items():
        own = (rows["state"] == state).to_numpy()
        if isinstance(error.trials, str):
            spent.add(column := require_column(error.trials, rows, source))
            trials[own] = found = as_numbers(rows[column][own], source)
            if (faulty := ~(found >= 0) | (found % 1 != 0)).any():
                refuse(rows[column][own], faulty.argmax(), source, "is not a number of trials")
        elif error.trials:
            trials[own] = error.trials

    # Counts in other units, such as thousands, are whole only to within rounding.
    is_whole = np.isclose(counts, counts.round(), rtol=1e-12, atol=0)
    for faulty, cause in (
        (counts < 0, "is negative, and a count cannot be"),
        (~is_whole, "is not a whole number, as a count must be"),
        ((counts > trials) & (sides >= 0), "is more successes than the row has trials"),
    ):
        if (found := faulty & counted).any():
            refuse(rows["value"], found.argmax(), source, cause)
    rows = rows.drop(columns=list(spent)).assign(value=np.where(counted, counts.round(), value))
    is_certain = (trials == 0) | np.where(sides < 0, counts >= trials, (sides > 0) & (counts == 0))
    rows = rows.assign(**{TRIALS: trials}) if np.isfinite(trials).any() else rows
    return rows[~(counted & is_certain)]


def check_experiments(rows: pd.DataFrame, known: pd.Index, study: Study) -> None:
    assert study.experiments
    if (unknown := ~rows[EXPERIMENT].isin(known).to_numpy()).any():
        hint = suggest(rows[EXPERIMENT].iloc[unknown.argmax()], known)
        cause = f"has no inputs in {study.experiments.name}; {hint}"
        refuse(rows[EXPERIMENT], unknown.argmax(), study.observations.name, cause)
