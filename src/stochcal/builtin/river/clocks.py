"""The clock by which a river's readings fall into days."""

from dataclasses import dataclass
from datetime import timedelta, tzinfo

import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.tables.zones import are_days, as_written


@dataclass(frozen=True)
class Clock:
    source: str
    zone: tzinfo | None
    daily: bool
    """Whether the times only name their days, by midnight or by noon."""

    @classmethod
    def of(cls, dates: pd.Series, source: str) -> Clock:
        daily = are_days(dates) or are_days(as_written(dates) - pd.Timedelta(hours=12))
        zone = None if daily and _is_utc(dates.dt.tz) else dates.dt.tz
        return cls(source, zone, daily)


def on_the_airs_clock(dates: pd.Series, source: str, air: Clock) -> pd.Series:
    """The water's times, without a zone, on the air's clock. UTC beside local days is refused."""
    water = Clock.of(dates, source)
    if air.zone and water.zone and not water.daily:
        return as_written(dates.dt.tz_convert(air.zone))
    for one, other in ((air, water), (water, air)):
        if _is_utc(one.zone):
            raise StudyError(
                f"{one.source} has times in UTC, but {other.source} has local days; name the "
                f"river's time zone for {one.source}, such as `timezone: America/New_York`"
            )
    return as_written(dates)


def _is_utc(zone: tzinfo | None) -> bool:
    return zone is not None and zone.utcoffset(None) == timedelta(0)
