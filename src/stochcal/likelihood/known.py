"""The field where χ is known, on any grid: δ is carried there from the observations."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.data.grid import locate
from stochcal.data.tables.keys import canonical_grid
from stochcal.data.transforms import TRANSFORMS
from stochcal.likelihood.conditional import Conditional
from stochcal.likelihood.filtering import Filter
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.units import Units


def delta_given(
    model: ObservationModel,
    grids: list[pd.DataFrame],
    realization: Floats,
    values: Values,
    rng: np.random.Generator,
) -> list[Floats]:
    """One draw of δ on all these grids, given χ at the observations. The first is the model's."""
    whole = canonical_grid(pd.concat(grids, ignore_index=True))[0]
    seen = locate(whole, model.points)
    wide = ObservationModel(model.study, Layout.of(whole, seen), model)
    points = pd.concat([wide.points[whole.columns], whole], ignore_index=True)
    layout = Layout.of(whole, locate(whole, points))
    observed, wanted = np.split(np.argsort(layout.points.index), [len(realization)])
    known = Moments.exact(realization[wide.points.index])
    with np.errstate(all="ignore"):
        linear = (
            wide.linear(known, values) if wide.is_gaussian else Filter(wide, known, values).linear()
        )
    nothing = Moments.exact(np.zeros((len(points), realization.shape[1])))
    units = Units(model.study, layout, np.zeros((len(points), 1)))
    delta = Conditional(wide, layout, observed, rng).draw(linear, nothing, values, units).delta
    return [delta[wanted[locate(whole, grid).nearest]] for grid in grids]


def as_measured(
    model: ObservationModel, realization: Floats, errors: Floats, values: Values
) -> Floats:
    """χ at the observations, as data with these errors show it, on the transformed scale."""
    found = realization.copy()
    for _, state, rows in model.by_state():
        kappa = 1 if state.is_of_counts else state.nuisances.kappa.of(values)
        found[rows] += errors[rows] / kappa
    return found


def fresh_errors(
    model: ObservationModel, realization: Floats, values: Values, rng: np.random.Generator
) -> Floats:
    """Synthetic observations less their field, where δ is at its mean."""
    found = model.draw(realization, values, rng, np.zeros_like(realization))
    for _, state, rows in model.by_state():
        linked = state.link(realization[rows], state.nuisances.kappa.of(values))[0]
        found[rows] -= state.unlink(linked + state.nuisances.discrepancy.mean)
    return found


def field_given(
    model: ObservationModel, states: pd.Series, simulated: Floats, delta: Floats, values: Values
) -> Floats:
    """From χ to κ χ + δ, both in the user's units. What is outside a transform's domain stays."""
    field = simulated.copy()
    for name, state in model.states.items():
        rows, transform = (states == name).to_numpy(), TRANSFORMS[model.study.transform_of(name)]
        if state.nuisances.discrepancy.kind != "none":
            own, kappa = simulated[rows], state.nuisances.kappa.of(values)
            linked = state.link(transform.continued(own), kappa)[0] + delta[rows]
            field[rows] = np.where(
                transform.excludes(own), own, transform.back(state.unlink(linked))
            )
    return field
