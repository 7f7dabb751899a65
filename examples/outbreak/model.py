"""An outbreak in a village, which may die out, and of which only some cases are reported."""

import numpy as np
import pandas as pd

PEOPLE, FIRST_CASES, DAYS = 2000, 2, 70
INFECTIOUS_DAYS, DISPERSION = 5, 8


def simulate(parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    """Each day's reported cases. The randomness of reporting is part of the model."""
    susceptible, infectious, infections = PEOPLE - FIRST_CASES, FIRST_CASES, []
    for _ in range(DAYS):
        force = parameters["R0"] / INFECTIOUS_DAYS * infectious / PEOPLE
        infections.append(new := rng.binomial(susceptible, -np.expm1(-force)))
        susceptible -= new
        infectious += new - rng.binomial(infectious, 1 / INFECTIOUS_DAYS)
    expected = parameters["reported share"] * np.array(infections)
    cases = rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + expected))
    return pd.DataFrame({"day": np.arange(1, DAYS + 1), "cases": cases})
