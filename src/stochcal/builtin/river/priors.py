"""The river's default priors. They take only their scale from the record, and are wide."""

from math import log

import pandas as pd

from stochcal.builtin.river.season import YEAR, seasonal_fit
from stochcal.builtin.river.section import Simulator
from stochcal.study.priors import LogNormal, Normal, Prior, Uniform

_WEIGHTS: dict[str, Prior] = {
    **dict.fromkeys(("K_sin", "K_cos"), Uniform(low=-0.4, high=0.4)),
    **dict.fromkeys(("K_next", "K_week", "K_ice"), Normal(mean=0, sd=0.15)),
    "K_thaw": Normal(mean=0, sd=0.3),
}


def default_priors(spec: Simulator, water: pd.DataFrame) -> dict[str, Prior]:
    (mean, amplitude, start), residuals = seasonal_fit(water["date"], water["value"].to_numpy())
    sd = max(float(residuals.std()), 0.05)
    margin = amplitude / 3 + 2 * sd
    # Under ice the sinusoid runs on below the floor, deeper than the readings show.
    hidden = 2 * amplitude * float((water["value"] < 1).mean()) if spec.floored else 0
    # A faint cycle, as in the tropics or at a spring, says little of its own timing.
    shift = min(25 + 60 * sd / max(amplitude, 1e-9), YEAR / 2)
    priors: dict[str, Prior] = {
        "a1": Uniform(low=mean - margin - hidden, high=mean + margin),
        "a2": Uniform(low=max(amplitude - margin, 0), high=amplitude + margin + hidden),
        "s0": Uniform(low=start - shift, high=start + shift),
        "K": Uniform(low=0, high=1),
        "sigma": LogNormal(mu=log(sd / 4), sigma=1, low=sd / 200, high=3 * sd),
    }
    if spec.model == "markov":
        priors |= {"A1": Uniform(low=-0.5, high=1.9), "A2": Uniform(low=-0.9, high=0.5)}
    return priors | {name: _WEIGHTS[name] for name in spec.function().terms if name != "K"}
