"""A drug in one subject's blood, after an injection."""

import numpy as np
import pandas as pd

HOURS = np.array([0.5, 1, 2, 4, 8, 12])


def simulate(parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    volume = parameters["litres per kg"] * parameters["kg"]
    left = np.exp(-parameters["clearance"] / volume * HOURS)
    return pd.DataFrame({"hour": HOURS, "value": parameters["dose"] / volume * left})
