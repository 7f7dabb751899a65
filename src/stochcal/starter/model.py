"""Newton's law of cooling, in a draught that changes from minute to minute."""

import numpy as np
import pandas as pd


def simulate(parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    """Return the coordinates and `value`. Take all random numbers from `rng`."""
    minute = np.arange(2, 42, 2)
    cooling = np.cumsum(2 * parameters["rate"] * rng.lognormal(0, 0.05, len(minute)))
    temperature = parameters["room"] + (90 - parameters["room"]) * np.exp(-cooling)
    return pd.DataFrame({"minute": minute, "value": temperature})
