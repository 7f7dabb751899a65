"""The priors that a study leaves to its simulator, and whether a design covers them."""

import difflib

import numpy as np
import pandas as pd

from stochcal.errors import StudyError
from stochcal.space import Space, design_scale
from stochcal.study.model import Study
from stochcal.study.priors import Chi2, Exponential, LogNormal, Normal, Prior, Uniform
from stochcal.study.river import RiverSimulator
from stochcal.study.simulators import JakstatSimulator

# The lecture's priors. The bounds are ours: they hold 99.7% of the exact posterior.
JAKSTAT_PRIORS: dict[str, Prior] = {
    "k1": Chi2(df=1, low=0.5, high=5),
    "k2": Chi2(df=1, low=0.05, high=10),
    "k3": Chi2(df=1, low=0.03, high=0.3),
    "k4": Chi2(df=1, low=0.05, high=0.4),
    "tau": Chi2(df=6, low=0.5, high=7),
    "x1_0": Normal(mean=200, sd=40, low=120, high=280, log=True),
    "precision": LogNormal(mu=10, sigma=1, shift=100),
    "length_scale": Exponential(rate=0.1, shift=0.12),
}
SOLVER_PARAMETERS = ("precision", "length_scale")


def complete_priors(
    study: Study, observations: pd.DataFrame, settings: pd.DataFrame | None
) -> dict[str, Prior]:
    """The study's priors, over the defaults of a built-in simulator or of given settings."""
    defaults: dict[str, Prior]
    if settings is not None:
        ranges = settings.agg(["min", "max"]).items()
        defaults = {
            str(name): Uniform(low=low, high=high) for name, (low, high) in ranges if low < high
        }
        if not defaults:
            raise StudyError("no column of the design varies, so there is nothing to calibrate")
        given = study.parameters.items()
        return defaults | {name: prior for name, prior in given if name in defaults}
    if isinstance(study.simulator, JakstatSimulator):
        unused = SOLVER_PARAMETERS if study.simulator.solver == "accurate" else ()
        defaults = {name: prior for name, prior in JAKSTAT_PRIORS.items() if name not in unused}
    elif isinstance(study.simulator, RiverSimulator):
        from stochcal.rivers.priors import default_priors

        defaults = default_priors(study.simulator, observations)
    else:
        return study.parameters
    for name in study.parameters.keys() - defaults.keys():
        close = difflib.get_close_matches(name, list(defaults), 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(defaults)}"
        raise StudyError(f"parameters: the simulator has no parameter {name!r}; {hint}")
    return defaults | study.parameters


def check_coverage(space: Space, settings: pd.DataFrame, advice: str) -> None:
    """Refuse a prior that puts much of its mass well outside these settings."""
    theta = settings[space.names].to_numpy(float)
    for name, column, logged in zip(space.names, theta.T, space.logged, strict=True):
        if logged and column.min() <= 0:
            raise StudyError(f"{name!r} is on the log scale, but was run at {column.min():g}")
    tried = design_scale(theta, space.logged)
    draws = design_scale(space.draw(2000, np.random.default_rng(0)), space.logged)
    margin = np.ptp(tried, axis=0) * max(0.25, 4 / len(tried))
    outside = ((draws < tried.min(axis=0) - margin) | (draws > tried.max(axis=0) + margin)).mean(0)
    if outside.max() > 0.1:
        worst = int(outside.argmax())
        raise StudyError(
            f"{outside[worst]:.0%} of the prior of {space.names[worst]!r} lies well outside "
            f"the runs, which span {theta[:, worst].min():g} to {theta[:, worst].max():g}: "
            f"{advice}"
        )
