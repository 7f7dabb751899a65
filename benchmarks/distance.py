"""The distance between two posteriors: the 1-Wasserstein distance of the marginals, in sds."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from stochcal.space import Space

LEVELS = np.arange(1, 200) / 200


def shared_folder() -> Path:
    """Reference numbers and third-party data, which the project does not hold."""
    return Path(os.environ["STOCHCAL_SHARED"])


def reference(name: str) -> pd.DataFrame:
    return pd.read_csv(shared_folder() / "reference" / f"{name}.csv", index_col="level")


def distances(draws: pd.DataFrame, exact: pd.DataFrame, space: Space) -> pd.Series:
    """Per parameter that both have, on its design scale. `exact` holds quantiles at `LEVELS`."""
    names = [name for name in space.names if name in exact]
    logged = [name for name in names if space.priors[name].on_log_scale]
    ours, theirs = draws[names].quantile(LEVELS), exact[names].set_axis(LEVELS)
    ours[logged], theirs[logged] = np.log(ours[logged]), np.log(theirs[logged])
    return (ours - theirs).abs().mean() / theirs.std()
