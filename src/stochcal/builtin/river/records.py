"""Daily air and water temperatures in °C, from readings as agencies and loggers write them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stochcal.builtin.river import agencies, checks
from stochcal.builtin.river.clocks import Clock, on_the_airs_clock
from stochcal.builtin.river.season import annual_columns
from stochcal.core.errors import StudyError
from stochcal.data.holdout import date_column, is_held_out
from stochcal.data.tables import read_observations
from stochcal.data.tables.names import listed, require_column
from stochcal.data.tables.read import in_our_units, mapped_names
from stochcal.data.tables.zones import as_written
from stochcal.study.tables import Table

LONGEST_FILLED = 7
# A day with a smaller share of its neighbours' readings would be biased by the daily cycle.
_WHOLE_DAY = 0.75


def read_readings(table: Table, medium: str = "water") -> pd.DataFrame:
    """The rows that have a value, with a column `date`, and still in the file's units."""
    for column in filter(None, (mapped_names(table).get("value"), table.maximum, table.minimum)):
        agencies.check_column(table, medium, column)
    rows = read_observations(table.model_copy(update={"units": None, "scale": 1.0}))
    if rows["state"].nunique() > 1:
        raise StudyError(
            f"{table.name}: say which of {listed(rows['state'].unique())} is the temperature, "
            "with `value: COLUMN`, or `maximum` and `minimum`"
        )
    for column in table.states.values() or rows["state"].iloc[:1]:
        agencies.check_column(table, medium, column)
    rows = rows.rename(columns={date_column(rows, table.name): "date"}).dropna(subset="value")
    rows = agencies.temperature_rows(table, medium, rows)
    if rows.empty:
        raise StudyError(f"{table.name} has no day with both a maximum and a minimum")
    if undated := rows["date"].isna().sum():
        raise StudyError(f"{table.name}: {undated} row(s) have a temperature and no date")
    return rows


def daily_means(table: Table, medium: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """`date`, `value` and `sd` in °C, and the number of partly logged days that are left out."""
    checks.check_one_station(table, rows)
    extremes = [require_column(c, rows, table.name) for c in (table.maximum, table.minimum) if c]
    for column in extremes or [name for name in (*agencies.EXTREMES, "value") if name in rows]:
        checks.check_readings(table, medium, rows["date"], rows[column])
    rows = in_our_units(rows, table)
    by_day = rows.groupby(as_written(rows["date"]).dt.normalize())
    counts = by_day.size()
    # Before and after are taken apart, so that a change of the logging interval loses no day.
    usual = np.minimum(*(c.rolling(15, 1).median() for c in (counts, counts[::-1])))
    usual.iloc[[0, -1]] = counts[:15].median(), counts[-15:].median()
    whole = counts >= _WHOLE_DAY * usual
    return by_day[["value", "sd"]].mean()[whole].reset_index(), int((~whole).sum())


@dataclass(frozen=True)
class Air:
    days: pd.DataFrame
    """`date`, `value`, and whether the value is `filled` in."""
    partial: int
    clock: Clock

    @classmethod
    def read(cls, table: Table) -> Air:
        rows = read_readings(table, "air")
        days, partial = daily_means(table, "air", rows)
        checks.check_air(table, days)
        checks.check_season(f"the air record in {table.name}", days)
        checks.check_thaws(table, "air", days)
        return cls(_with_short_gaps_filled(days), partial, Clock.of(rows["date"], table.name))


def _with_short_gaps_filled(days: pd.DataFrame) -> pd.DataFrame:
    """Fill short gaps by interpolating the departures from the annual sinusoid linearly."""
    values = days.set_index("date")["value"].asfreq("D")
    missing, columns = values.isna(), annual_columns(values.index.to_series())
    season = columns @ np.linalg.lstsq(columns[~missing], values[~missing])[0]
    gap = missing.groupby((~missing).cumsum()).transform("sum")
    values = values.fillna((values - season).interpolate() + season)
    calendar = pd.DataFrame({"value": values, "filled": missing})
    return calendar[~missing | (gap <= LONGEST_FILLED)].reset_index()


@dataclass(frozen=True)
class Water:
    days: pd.DataFrame
    """`state`, `date`, `value` and `sd`, for the days that have air data."""
    partial: int
    without_air: int


@dataclass(frozen=True)
class Record:
    """A river's two series. Held-out water is set aside before anything is checked or averaged."""

    air_table: Table
    water_table: Table
    holdout: str | None

    @cached_property
    def air(self) -> Air:
        return Air.read(self.air_table)

    @cached_property
    def fitted(self) -> Water:
        water, name = self._water(held_out=False), self.water_table.name
        before = f" before {self.holdout}" if self.holdout else ""
        with_air = ", on the days that have air data," if water.without_air else ""
        checks.check_season(f"the water record in {name}{before}{with_air}", water.days)
        checks.check_thaws(self.water_table, "water", water.days)
        air, values = (days.set_index("date")["value"] for days in (self.air.days, water.days))
        both = pd.DataFrame({"air": air, "water": values}).dropna()
        checks.check_pair(self.air_table, self.water_table, both)
        return water

    @cached_property
    def held_out(self) -> Water:
        return self._water(held_out=True)

    def counts(self) -> pd.DataFrame:
        """What was used, filled in and dropped."""
        air, water = self.air, self.fitted
        filled, dates = int(air.days["filled"].sum()), air.days["date"]
        unfilled = (dates.max() - dates.min()).days + 1 - len(dates)
        counts = {
            "air, measured": len(dates) - filled,
            f"air, filled in gaps of up to {LONGEST_FILLED} days": filled,
            "air, missing in longer gaps": unfilled,
            "air, dropped as partly logged": air.partial,
            "water, fitted": len(water.days),
            "water, dropped for lack of air data": water.without_air,
            "water, dropped as partly logged": water.partial,
        }
        return pd.DataFrame({"record": list(counts), "days": list(counts.values())})

    @cached_property
    def _readings(self) -> pd.DataFrame:
        rows, name = read_readings(self.water_table, "water"), self.water_table.name
        return rows.assign(date=on_the_airs_clock(rows["date"], name, self.air.clock))

    def _water(self, held_out: bool) -> Water:
        table, rows = self.water_table, self._readings
        rows = rows[is_held_out(rows, self.holdout, table.name) == held_out]
        days, partial = daily_means(table, "water", rows)
        known = days["date"].isin(self.air.days["date"])
        if not known.any():
            air = self.air.days["date"]
            raise StudyError(
                f"no day of the water in {table.name}, {_span(days['date'])}, has air data in "
                f"{self.air_table.name}, {_span(air)}"
            )
        days = days[known].reset_index(drop=True)
        days.insert(0, "state", rows["state"].iloc[0])
        return Water(days, partial, int((~known).sum()))


def _span(dates: pd.Series) -> str:
    return f"{dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
