"""Any error family on a Gaussian field, by assumed density filtering (Maybeck 1982; Opper 1998).

Each observation in turn is integrated against the Gaussian that those before it have left. That
Gaussian then takes the mean and covariance that the observation gives it.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.likelihood.covariance import state_space_form
from stochcal.likelihood.families import Family, Tilted
from stochcal.likelihood.moments import Moments
from stochcal.likelihood.nuisance import DATA, Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.terms import Dense, Features, Process, Term, White
from stochcal.likelihood.total import Linear, TotalCovariance

# A stand-in observation keeps at least this share of the precision of what it is compared with.
_FAINTEST = 1e-4


class Steps(NamedTuple):
    """For each observation: the field given those before it, and what it then makes of that."""

    mean: Floats
    variance: Floats
    log_z: Floats
    slope: Floats
    curvature: Floats


class Observed(NamedTuple):
    """One state's family, data and sides."""

    family: Family
    y: Floats
    sides: Floats


class StateForm(NamedTuple):
    """A sum of terms as a state: its processes in turn, and then fixed standard coefficients."""

    transitions: Floats
    step: Integers
    stationary: Floats
    loadings: Floats
    """Points × state × batch."""
    white: Floats
    """The variance that the state leaves out."""

    @classmethod
    def of(cls, terms: list[Term], shared: Floats) -> StateForm:
        """The coefficients of the `shared` columns come first."""
        shape = shared.shape[1], shared.shape[2]
        white = sum((t.amplitude**2 for t in terms if isinstance(t, White)), np.zeros(shape))
        processes = [term for term in terms if isinstance(term, Process)]
        columns = np.concatenate(
            [shared, *(t.columns(shape) for t in terms if isinstance(t, Dense | Features))]
        )
        transitions, step, amplitudes, first, stationary = state_space_form(processes, shape)
        loadings = np.zeros((shape[0], len(stationary) + len(columns), shape[1]))
        loadings[:, first] = amplitudes.swapaxes(0, 1)
        loadings[:, len(stationary) :] = columns.swapaxes(0, 1)
        return cls(transitions, step, stationary, loadings, white)


class Filter:
    """The field κ χ + δ at the observations, on the link's scale and linear in χ."""

    def __init__(self, model: ObservationModel, moments: Moments, values: Values) -> None:
        self.model, self.moments, layout = model, moments, model.layout
        shape = moments.mean.shape
        has_link = any(state.is_of_counts for state in model.states.values())
        variance = moments.variance(layout) if has_link else np.zeros(shape)
        self.mean, self.slope = np.empty(shape), np.empty(shape)
        self.terms: dict[str, list[Term]] = {}
        self.observed: dict[str, Observed] = {}
        for name, state, rows in model.by_state():
            kappa = state.nuisances.kappa.of(values)
            self.mean[rows], self.slope[rows] = state.link(
                moments.mean[rows], kappa, variance[rows]
            )
            self.mean[rows] += state.nuisances.discrepancy.mean
            own = (term.scaled(self.slope[rows]) for term in moments.terms_of(name))
            self.terms[name] = [*state.delta_terms(values, shape[1]), *own]
            y = np.broadcast_to(state.as_observed(model.data(values)[rows]), self.mean[rows].shape)
            sides = state.sides * (DATA not in values)
            self.observed[name] = Observed(state.family(values, y.shape), y, sides)
        self.columns = moments.columns * self.slope

    def log_likelihood(self) -> Floats:
        total, credit = self.steps.log_z.sum(axis=0), self.moments.credit
        if np.any(credit < 0.99):
            certain = self._run(self.columns[len(self.moments.sd) :]).log_z.sum(axis=0)
            total -= np.where(credit < 0.99, 1 - credit, 0) * np.fmax(total - certain, 0)
        return np.where(np.isfinite(total), total, -np.inf)

    @cached_property
    def steps(self) -> Steps:
        return self._run(self.columns)

    def tilted(self, mean: Floats, variance: Floats) -> Floats:
        """Each observation's log probability, where its field has this mean and variance."""
        found = (
            family.tilt_each(y, sides, mean[rows], variance[rows]).log_z
            for (family, y, sides), rows in self._by_state()
        )
        return np.vstack([*found])

    def normal_scores(self, mean: Floats, variance: Floats) -> Floats:
        found = (
            family.normal_scores(y, sides, mean[rows], variance[rows])
            for (family, y, sides), rows in self._by_state()
        )
        return np.vstack([*found])

    def _by_state(self) -> list[tuple[Observed, slice]]:
        return [(self.observed[name], rows) for name, _, rows in self.model.by_state()]

    def linear(self) -> Linear:
        """Gaussian observations that would have moved the field as the real ones did."""
        steps, layout = self.steps, self.model.layout
        total = 1 / np.fmax(steps.curvature, _FAINTEST / (steps.variance + 1e-100))
        error_sd = np.sqrt(np.maximum(total - steps.variance, 1e-12 * total))
        residual = steps.mean + total * steps.slope - self.mean
        terms = {n: [White(error_sd[g.rows]), *self.terms[n]] for n, g in layout.states.items()}
        moments = replace(Moments.exact(self.mean), factors=self.columns)
        return Linear(residual, self.slope, error_sd, TotalCovariance(layout, terms, moments))

    def _run(self, shared: Floats) -> Steps:
        """The coefficients of the `shared` columns carry over from state to state."""
        count, _, batch = shared.shape
        found = np.empty((len(Steps._fields), *self.mean.shape))
        known = np.zeros((count, batch)), np.zeros((count, count, batch))
        for name, _, rows in self.model.by_state():
            own = self.observed[name], self.mean[rows], self.terms[name]
            found[:, rows] = _along(*own, shared[:, rows], known)
        return Steps(*found)


def _along(
    observed: Observed,
    mean: Floats,
    terms: list[Term],
    shared: Floats,
    known: tuple[Floats, Floats],
) -> Floats:
    """`Steps` through one state. `known` is the shared coefficients' part of the state."""
    (family, y, sides), shape = observed, mean.shape
    transitions, step, stationary, loadings, white = StateForm.of(terms, shared)
    if not (size := loadings.shape[1]):
        return np.array([mean, white, *family.tilt_each(y, sides, mean, white)])

    from stochcal.likelihood.recursions import assimilate, forecast

    state, explained = np.zeros((size, shape[1])), np.zeros((size, size, shape[1]))
    carried = slice(len(stationary), len(stationary) + len(shared))
    state[carried], explained[carried, carried] = known
    found, gain = np.empty((len(Steps._fields), *shape)), np.empty_like(state)
    found[0], found[1] = mean, white
    for n, (own_mean, variance) in enumerate(zip(found[0], found[1], strict=True)):
        forecast(
            transitions[step[n]],
            stationary,
            loadings[n],
            state,
            explained,
            gain,
            own_mean,
            variance,
        )
        tilted: Tilted = family.at(n).tilt(y[n], sides[n], own_mean, variance)
        found[2, n], found[3, n], found[4, n] = tilted
        assimilate(gain, tilted.slope, tilted.curvature, state, explained)
    known[0][:], known[1][:] = state[carried], explained[carried, carried]
    return found
