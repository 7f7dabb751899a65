"""An outbreak in a town, person by person: each day's infections and recoveries are random."""

import numpy as np
import pandas as pd

PEOPLE, FIRST_CASES, WEEKS = 20_000, 60, 12


def simulate(parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
    """Weekly counts of new cases and of hospital admissions, a column for each."""
    recovery = 1 / parameters["infectious days"]
    susceptible, infectious = PEOPLE - FIRST_CASES, FIRST_CASES
    counts = np.zeros((WEEKS, 2), dtype=int)
    for day in range(7 * WEEKS):
        force = parameters["R0"] * recovery * infectious / PEOPLE
        cases = rng.binomial(susceptible, -np.expm1(-force))
        ended = rng.binomial(infectious, recovery)
        susceptible, infectious = susceptible - cases, infectious + cases - ended
        counts[day // 7] += cases, rng.binomial(ended, parameters["admitted share"])
    table = pd.DataFrame(counts, columns=["cases", "admissions"])
    return table.assign(week=np.arange(1, WEEKS + 1))
