"""Whether a design covers the priors."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.parameters.space import Space, design_scale

_MOST_OUTSIDE = 0.1


def check_logs(space: Space, settings: pd.DataFrame) -> None:
    for name, logged in zip(space.names, space.logged, strict=True):
        if logged and (lowest := settings[name].min()) <= 0:
            raise StudyError(f"{name!r} is on the log scale, but was run at {lowest:g}")


def covers(space: Space, theta: Floats) -> bool:
    return bool(_outside(space, theta).max() <= _MOST_OUTSIDE)


def _outside(space: Space, theta: Floats) -> Floats:
    """The share of each prior that lies well outside these settings."""
    tried = design_scale(theta, space.logged)
    draws = design_scale(space.draw(2000, np.random.default_rng(0)), space.logged)
    margin = np.ptp(tried, axis=0) * max(0.25, 4 / len(tried))
    return ((draws < tried.min(axis=0) - margin) | (draws > tried.max(axis=0) + margin)).mean(0)


def check_coverage(space: Space, settings: pd.DataFrame, advice: str) -> None:
    """Refuse a prior that puts much of its mass well outside these settings."""
    check_logs(space, settings)
    theta = settings[space.names].to_numpy(float)
    if (outside := _outside(space, theta)).max() > _MOST_OUTSIDE:
        worst = int(outside.argmax())
        raise StudyError(
            f"{outside[worst]:.0%} of the prior of {space.names[worst]!r} lies well outside "
            f"the runs, which span {theta[:, worst].min():g} to {theta[:, worst].max():g}: "
            f"{advice}"
        )
