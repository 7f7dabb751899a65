from pathlib import Path

import numpy as np
import pandas as pd


def simulate(parameters, rng):
    Path(__file__).with_name("called").touch()
    if parameters["level"] > 2.67:
        raise ValueError("too high")
    t = np.arange(1.0, 9.0)
    value = rng.normal(parameters["level"] * np.exp(-parameters["decay rate"] * t), 0.02)
    return pd.DataFrame({"t": t, "value": value})
