"""Cells such as `<0.1` and `>500`, which give a limit in place of a value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stochcal.data.tables.cells import as_text, is_text
from stochcal.data.tables.names import CENSORED, RESERVED, find_column
from stochcal.data.tables.wide import holds_numbers
from stochcal.study.tables import Table

_MARK = re.compile(r"^(<=|>=|[<>≤≥])\s*(?=[-+−]?[.,]?\d)")
# Whole numbers that no table lists as a missing value, so that they pass through any reader.
_NONE = 7_654_320
_CODES = {"<": -1, "<=": -2, "≤": -2, ">": 1, ">=": 2, "≥": 2}


@dataclass
class Censoring:
    """Two edits of a table's raw cells: one leaves the limits, and the other their marks."""

    table: Table
    coordinates: Sequence[str]
    is_found: bool = False

    def limits(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name in self._text_values(frame):
            words = as_text(frame[name])
            if not (plain := words.str.replace(_MARK, "", regex=True)).equals(words):
                frame, self.is_found = frame.assign(**{name: plain}), True
        return frame

    def marks(self, frame: pd.DataFrame) -> pd.DataFrame:
        found = {n: as_text(frame[n]).str.extract(_MARK)[0] for n in self._text_values(frame)}
        codes = {
            n: _NONE + marks.map(_CODES).fillna(0)
            for n, marks in found.items()
            if marks.notna().any()
        }
        return frame.assign(**codes)

    def applied(self, rows: pd.DataFrame, marks: pd.Series) -> pd.DataFrame:
        """The limits are all strict: one that is included moves out by the least step."""
        codes = (marks - _NONE).where(lambda code: code.isin(_CODES.values()), 0).to_numpy()
        sides, values = np.sign(codes * self.table.scale) + 0.0, rows["value"].to_numpy()
        values = np.where(
            np.abs(codes) == 2, np.nextafter(values, np.copysign(np.inf, -sides)), values
        )
        return rows.assign(value=values, **{CENSORED: sides})

    def _text_values(self, frame: pd.DataFrame) -> list[str]:
        """Labels, such as the age group `<5`, stay as they are."""
        if "value" in frame or self.table.states:
            named = self.table.states.values() or ["value"]
            names = [*filter(None, (find_column(name, frame) for name in named))]
        else:
            keys = [*RESERVED, *self.coordinates, *self.table.columns]
            names = [n for n in frame if not find_column(n, keys) and holds_numbers(frame[n])]
        return [name for name in names if is_text(frame[name]) and not self.table.maximum]
