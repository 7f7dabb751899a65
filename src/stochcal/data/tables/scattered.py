"""Telling runs that have points of their own from runs on one grid that have lost some rows."""

from stochcal.core.limits import MOST_KOH_POINTS

ANY_DESIGN = (
    f"if the gaps are meant, `method: koh` takes any design of up to {MOST_KOH_POINTS:,} distinct "
    "points in the coordinates and parameters"
)
_MOSTLY = 0.5


def allows_gaps(scattered: bool | None, filled: float) -> bool:
    """Whether runs may fill only this share of runs × points. A few gaps are mostly a mistake."""
    return filled <= _MOSTLY if scattered is None else scattered
