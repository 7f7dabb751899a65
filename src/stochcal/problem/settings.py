"""Settings as a user writes them, turned into the columns of θ."""

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.tables.cells import as_numbers, as_text, as_word, refuse
from stochcal.data.tables.names import find_column, require_column, suggest
from stochcal.parameters.arguments import Arguments
from stochcal.parameters.blocks import indexed

# Files keep only so many digits.
_ROUNDING = 1e-3


def as_columns(rows: pd.DataFrame, arguments: Arguments, source: str) -> pd.DataFrame:
    """Choices become indicators. Fixed values, and each whole's last share, are checked and go."""
    rows = rows.copy()
    for name, value in arguments.fixed.items():
        if column := find_column(name, rows):
            given = rows.pop(column)
            if given.dtype.kind == "f" and not isinstance(value, str):
                differs = ~np.isclose(given, value, rtol=1e-6, atol=0)
            else:
                differs = (as_text(given).str.casefold() != as_word(value).casefold()).to_numpy()
            if differs.any():
                refuse(given, differs.argmax(), source, f"is not the fixed value, {value}")
    for name in arguments.whole:
        given = rows[require_column(name, rows, source)]
        if (faulty := as_numbers(given, source) % 1 != 0).any():
            refuse(given, faulty.argmax(), source, "is not a whole number")
    for name, choices in arguments.choices.items():
        words = as_text(rows.pop(require_column(name, rows, source)))
        if (unknown := ~words.isin(choices).to_numpy()).any():
            hint = suggest(words.iloc[unknown.argmax()], choices)
            refuse(words, unknown.argmax(), source, f"is not one of the choices; {hint}")
        for choice in choices[:-1]:
            rows[indexed(name, choice)] = 1.0 * (words == choice)
    for shares in arguments.shares:
        if last := find_column(shares[-1], rows):
            total = sum(
                as_numbers(rows[require_column(name, rows, source)], source) for name in shares
            )
            if (faulty := ~(np.abs(total - 1) < _ROUNDING)).any():
                refuse(
                    rows[last], faulty.argmax(), source, "leaves the shares short of 1, or over it"
                )
            del rows[last]
    return rows


def check_choices(settings: pd.DataFrame, arguments: Arguments, advice: str) -> None:
    """No emulator can guess a choice that was never run."""
    columns = {name: column.to_numpy() for name, column in settings.items()}
    columns |= arguments.remainders(columns)
    for name, choices in arguments.choices.items():
        for choice in choices:
            if not columns[indexed(name, choice)].any():
                raise StudyError(f"no finished run has {choice!r} for {name!r}: {advice}")
