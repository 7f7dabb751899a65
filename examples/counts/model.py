"""An outbreak in a town, as expected counts. Their scatter is left to the study's error."""

import numpy as np
import pandas as pd

PEOPLE, INFECTIOUS_DAYS, REPORTED, DECISION_DAY = 50_000, 5, 0.25, 35


def simulate(parameters: dict, rng: np.random.Generator) -> pd.DataFrame:
    """Each day's expected reports. Any measure begins on the day of the decision."""
    susceptible, infectious, infections = PEOPLE, parameters["first cases"], []
    for day in range(parameters["days"]):
        contacts = 1 - parameters["contacts cut"] * (day >= DECISION_DAY)
        force = parameters["growth"] * contacts * infectious / PEOPLE
        infections.append(new := -susceptible * np.expm1(-force))
        susceptible -= new
        susceptible -= min(parameters["daily vaccinations"], susceptible) * (day >= DECISION_DAY)
        infectious += new - infectious / INFECTIOUS_DAYS
    days = np.arange(1, parameters["days"] + 1)
    return pd.DataFrame({"day": days, "cases": REPORTED * np.array(infections)})


def derived(parameters: dict, outputs: pd.DataFrame) -> dict[str, float]:
    return {"R0": parameters["growth"] * INFECTIOUS_DAYS, "peak": outputs["cases"].max()}
