"""Bringing a simulator's outputs to the long form, under the observations' states."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stochcal.core.arrays import Integers
from stochcal.core.errors import StudyError
from stochcal.data.tables.cells import Spelling, as_numbers, is_text, refuse
from stochcal.data.tables.header import is_datum
from stochcal.data.tables.keys import axes, describe, labels
from stochcal.data.tables.names import (
    ADDED,
    DEFAULT_STATE,
    RESERVED,
    TIMES,
    UNNAMED,
    closest,
    find_column,
    listed,
    plain,
    require_column,
    suggest,
)
from stochcal.data.tables.uncalculated import is_uncalculated
from stochcal.data.tables.wide import (
    holds_numbers,
    refuse_unnamed,
    stack_coordinate,
    stack_states,
    state_columns,
)


@dataclass(frozen=True)
class OutputReader:
    """Reads typed tables of outputs in the light of the observations."""

    observations: pd.DataFrame
    coordinates: list[str] | None
    source: str

    @property
    def states(self) -> list[str]:
        return list(self.observations.get("state", pd.Series([DEFAULT_STATE])).unique())

    @property
    def candidates(self) -> list[str]:
        """The names that a coordinate may have."""
        if self.coordinates is not None:
            return [name for name in dict.fromkeys(self.coordinates) if plain(name) not in RESERVED]
        return [n for n in self.observations if n not in (*RESERVED, *ADDED) and UNNAMED not in n]

    def long(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with `state` and `value`."""
        if "value" not in frame:
            frame = self._from_wide(frame)
        frame = frame.assign(value=as_numbers(frame["value"], self.source))
        if "state" in frame:
            return frame
        if len(self.states) > 1:
            raise StudyError(
                f"{self.source}: no column 'state' among {listed(frame.columns)}, but the "
                f"observations have the states {listed(self.states)}"
            )
        return frame.assign(state=self.states[0])

    def keys(self, long: pd.DataFrame) -> pd.DataFrame:
        """The columns `state` and the coordinates."""
        if self.coordinates is None:
            keys = long[["state", *self._shared(long)]]
            self._refuse_near_misses(long, list(keys.columns))
        else:
            names = [require_column(name, long, self.source) for name in self.candidates]
            keys = long[["state", *names]].set_axis(["state", *self.candidates], axis=1)
        for name, column in keys.items():
            self._check_key(column, find_column(name, self.observations))
        for name in axes(keys):
            self._check_blanks(keys, name)
        return keys

    def refuse_repeats(self, long: pd.DataFrame, keys: pd.DataFrame, place: Integers) -> None:
        """Rows with the same `place` are an error, which names a column that would part them."""
        repeated = pd.Index(place).duplicated()
        if not repeated.any():
            return
        at = repeated.argmax()
        twins = long[place == place[at]]
        apart = [n for n in long if n not in (*RESERVED, *keys) and twins[n].nunique() > 1]
        hint = "each state and coordinate may have one value in a run"
        if apart:
            near = closest(apart[0], self.observations.columns)
            hint = f"they differ in {listed(apart)}, which must be in " + (
                "`coordinates`" if self.coordinates is not None else "the observations too"
            )
            hint += f" (is it {near!r} there?)" if near and near != apart[0] else ""
            hint += ", or be named in `replicate`" if "run" in long else ""
        raise StudyError(
            f"{self.source}: rows {twins.index[0]} and {twins.index[1]} are both for "
            f"{describe(keys, at)}; {hint}"
        )

    def _shared(self, frame: pd.DataFrame) -> list[str]:
        found = (find_column(name, frame) for name in self.candidates)
        return list(dict.fromkeys(filter(None, found)))

    def _refuse_near_misses(self, long: pd.DataFrame, shared: list[str]) -> None:
        """Outputs at one `time` would be compared with the observations at every `t`."""
        spare = [n for n in long if n not in (*RESERVED, *shared) and long[n].nunique() == 1]
        timed = any(plain(name) in TIMES for name in shared)
        times = [] if timed else [name for name in spare if plain(name) in TIMES]
        for name in self.candidates if spare else ():
            near = times[0] if times and plain(name) in TIMES else closest(name, spare)
            if near and not find_column(name, shared) and self.observations[name].nunique() > 1:
                raise StudyError(
                    f"{self.source} has {near!r} where the observations have {name!r}; give them "
                    "one name, or list the `coordinates`"
                )

    def _check_key(self, column: pd.Series, observed: str | None) -> None:
        if column.dtype.kind == "f" and np.isinf(column).any():
            refuse(column, np.isinf(column).argmax(), self.source, "is not finite")
        if column.name == "state" and (column == "").any():
            refuse(column, (column == "").argmax(), self.source, "is not the name of a state")
        if not is_text(column):
            return
        cells = column.unique()
        for cell in filter(is_uncalculated, map(str, cells)):
            if not (observed and self.observations[observed].eq(cell).any()):
                refuse(column, (column == cell).argmax(), self.source, "is not a label")
        # Numbers with a stray word among them would otherwise become labels.
        numeric = observed and not is_text(self.observations[observed])
        if numeric and len(cells) > 10 and holds_numbers(column):
            as_numbers(column, self.source)

    def _check_blanks(self, keys: pd.DataFrame, axis: str) -> None:
        blank = keys[axis].isna().to_numpy()
        if blank.any():
            groups = [keys[name].to_numpy() for name in ("state", *labels(keys))]
            stray = blank & ~pd.Series(blank).groupby(groups).transform("all").to_numpy()
            if stray.any():
                refuse(keys[axis], stray.argmax(), self.source, "where this state has coordinates")

    def _from_wide(self, frame: pd.DataFrame) -> pd.DataFrame:
        shared = self._shared(frame)
        columns = state_columns(frame, shared)
        named = {find_column(state, columns): state for state in self.states}
        if "state" not in frame and any(named):
            refuse_unnamed(frame, self.source)
            return stack_states(frame, {named.get(c, c): c for c in columns}, self.source)
        for name in self.candidates:
            if not find_column(name, frame) and self.heads_columns(name, columns):
                return stack_coordinate(frame, name, self.source, Spelling(), shared)
        if any(map(is_datum, columns)):
            absent = [name for name in self.candidates if not find_column(name, frame)]
            raise StudyError(
                f"{self.source}: name the coordinate whose values its header holds with `wide`; "
                f"the observations have {listed(absent)}"
            )
        lone = len(columns) == 1 and "state" not in frame and not closest("value", columns)
        if lone and self.states == [DEFAULT_STATE]:
            return stack_states(frame, {columns[0]: columns[0]}, self.source)
        wanted = "value" if closest("value", frame) or "state" in frame else self.states[0]
        nor = "" if wanted == "value" else f", nor one for the observed state {wanted!r}"
        raise StudyError(f"{self.source}: no column 'value'{nor}; {suggest(wanted, frame)}")

    def heads_columns(self, name: str, columns: list[str]) -> bool:
        """Whether the header holds values of this coordinate, and can hold no other's."""
        observed = find_column(name, self.observations)
        if observed and is_text(self.observations[observed]):
            return bool(set(self.observations[observed]) & set(columns))
        rivals = [
            other
            for other in self.candidates
            if other not in columns
            and other in self.observations
            and not is_text(self.observations[other])
        ]
        return any(map(is_datum, columns)) and rivals in ([name], [])
