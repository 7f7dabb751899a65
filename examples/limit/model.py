"""A pesticide that decays in a pond."""

import numpy as np
import pandas as pd

DAYS = np.arange(2, 42, 2)


def simulate(parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    left = 0.5 ** (DAYS / parameters["half life"])
    return pd.DataFrame({"day": DAYS, "value": parameters["start"] * left})
