"""The distance between two posteriors: the 1-Wasserstein distance of the marginals, in sds."""

import numpy as np
import pandas as pd

from stochcal.parameters.space import Space

LEVELS = np.arange(1, 200) / 200


def on_design_scale(table: pd.DataFrame, space: Space) -> pd.DataFrame:
    """The table's parameters in the space's order, as logarithms where their priors ask for it."""
    own = table[[name for name in space.names if name in table]]
    return own.apply(lambda x: np.log(x) if space.marginals[x.name].logged else x)


def distances(draws: pd.DataFrame, exact: pd.DataFrame, space: Space) -> pd.Series:
    """Mean |quantile gap| over the exact sd, per parameter. `exact` holds quantiles at `LEVELS`."""
    theirs = on_design_scale(exact, space).set_axis(LEVELS)
    ours = on_design_scale(draws[theirs.columns].quantile(LEVELS), space)
    return (ours - theirs).abs().mean() / theirs.std()
