"""Draws of the field under each scenario, which share θ, δ and the simulator's random numbers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from stochcal.core.arrays import Flags, Floats, Integers, in_batches
from stochcal.core.errors import StudyError
from stochcal.data.grid import OutsideGrid, locate
from stochcal.data.tables.keys import canonical_grid
from stochcal.data.tables.names import EXPERIMENT
from stochcal.data.transforms import transform_values
from stochcal.inference.posterior import Posterior
from stochcal.inference.scenario_runs import PILOT_RUNS, Outputs, ScenarioRuns
from stochcal.likelihood.known import as_measured, delta_given, field_given, fresh_errors
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.parameters.space import design_scale
from stochcal.surrogates.continuation import (
    Pasts,
    Scale,
    fit_continuation,
    from_scales,
    summariser,
    to_scales,
)
from stochcal.surrogates.protocol import Surrogate

_MOST_FAILED, _FALSE_ALARM, _COUPLED = 0.1, 1e-3, 0.5
_VALUES_AT_ONCE = 400_000


def forecast(runs: ScenarioRuns, surrogate: Surrogate) -> tuple[dict[str, list[Outputs]], Flags]:
    """For each scenario, each experiment's field; and the draws that no failed run has spoilt."""
    problem, posterior = runs.problem, Posterior(runs.problem, surrogate)
    model, rng, grid = posterior.model, problem.random("forecast"), runs.ensemble.grid
    points, every = runs.chosen[posterior.space.names].to_numpy(), np.arange(len(model.values))
    sampler = posterior.likelihood.field_sampler(model.layout, every, rng)
    batches = in_batches(points, every.size, _VALUES_AT_ONCE)
    drawn = (sampler(*posterior.split(own)) for own in batches)
    realization, seen = np.concatenate([(own.realization, own.field) for own in drawn], axis=2)
    values = posterior.split(points)[1]
    parts: list[tuple[ObservationModel, Integers]] = [(model, every)]
    if problem.experiments:
        parts = [model.parts(grid, EXPERIMENT)[name] for name in problem.experiments.names]

    fields: dict[str, list[Outputs]] = {name: [] for name in problem.study.scenarios}
    for at, (own, rows) in enumerate(parts):
        made = [runs.outputs(changes, at) for changes in problem.study.scenarios.values()]
        if runs.is_random:
            made = _Continuation(runs, at, own, values, rng).of(made, realization[rows], seen[rows])
        deltas = delta_given(
            own, [grid, *(each.grid for each in made)], realization[rows], values, rng
        )
        for into, each, delta in zip(fields.values(), made, deltas[1:], strict=True):
            field = field_given(own, each.grid["state"], each.values, delta, values)
            into.append(replace(each, values=problem.hooks.bounded(field, problem.observations)[0]))
    return fields, _finished([each for own in fields.values() for each in own])


def _finished(made: list[Outputs]) -> Flags:
    finished = ~np.isnan([each.values[0] for each in made]).any(axis=0)
    if finished.mean() < 1 - _MOST_FAILED:
        raise StudyError(
            f"a scenario's run failed at {1 - finished.mean():.0%} of the posterior's draws, so "
            "the rest would not stand for it: mend the simulator, or change the scenario"
        )
    return finished


@dataclass(frozen=True)
class _Continuation:
    """Futures are regressed on pasts with errors, as the data have them.

    The emulator's realization is free of error, but rougher than a smooth simulator's runs.
    """

    runs: ScenarioRuns
    experiment: int
    model: ObservationModel
    values: Values
    rng: np.random.Generator

    def of(self, made: list[Outputs], realization: Floats, field: Floats) -> list[Outputs]:
        """`realization` is χ at the observations, given the data, for each run's θ."""
        model = self.model
        is_censored = np.concatenate([state.sides != 0 for state in model.states.values()])
        fresh = fresh_errors(model, realization, self.values, self.rng)
        errors = np.where(is_censored[:, None], fresh, model.values[:, None] - field)
        measured = as_measured(model, realization, errors, self.values)
        observed = self._back(realization), self._back(measured)
        pasts = [self._conditioning_past(each) for each in made]
        found = list(made)
        # Scenarios whose runs have the same past go together, and so keep their pairing.
        for past in {past.tobytes(): past for past in pasts}.values():
            group = [
                at for at, own in enumerate(pasts) if np.array_equal(own, past, equal_nan=True)
            ]
            for at, each in zip(
                group, self._given([made[at] for at in group], past, *observed), strict=True
            ):
                found[at] = each
        return found

    def _back(self, transformed: Floats) -> Floats:
        states = self.model.by_state()
        return np.vstack([state.transform.back(transformed[rows]) for _, state, rows in states])

    def _past(self, outputs: Outputs) -> Floats:
        return locate(outputs.grid, self.model.points).interpolation @ outputs.values

    def _conditioning_past(self, outputs: Outputs) -> Floats:
        """Its own, unless the scenario changes the past: then that of the study's own setting."""
        if self.model.study.observed == "mean":
            return np.zeros((len(self.model.values), outputs.values.shape[1]))
        try:
            own = self._past(outputs)
            if not _is_changed(
                own[:, :PILOT_RUNS], self._past(self.runs.outputs({}, self.experiment, PILOT_RUNS))
            ):
                return own
        except OutsideGrid:
            pass
        return self._past(self.runs.outputs({}, self.experiment))

    def _given(
        self, made: list[Outputs], past: Floats, observed: Floats, measured: Floats
    ) -> list[Outputs]:
        kept = _finished([*made, replace(made[0], values=past)])
        grid = pd.concat([each.grid for each in made], ignore_index=True)
        values, past, observed = (
            np.vstack([each.values for each in made])[:, kept],
            past[:, kept],
            observed[:, kept],
        )
        # An output that is itself part of the past takes the observed realization's value.
        known = {row.tobytes(): at for at, row in enumerate(past) if np.ptp(row)}
        source = np.array([known.get(row.tobytes(), -1) for row in values])
        future = (source < 0) & (np.ptp(values, axis=1) > 0)
        if future.any():
            values[future] = self._continued(
                grid[future], values[future], past, measured[:, kept], kept
            )
        values[source >= 0] = observed[source[source >= 0]]
        whole = np.full((len(values), len(kept)), np.nan)
        whole[:, kept] = values
        ends = np.cumsum([len(each.grid) for each in made])[:-1]
        return [
            replace(each, values=own) for each, own in zip(made, np.split(whole, ends), strict=True)
        ]

    def _continued(
        self, points: pd.DataFrame, values: Floats, past: Floats, measured: Floats, kept: Flags
    ) -> Floats:
        study, place = self.model.study, canonical_grid(points)[1]
        if not (is_mean := study.observed == "mean"):
            phi = {name: own[kept] for name, own in self.values.items()}
            past = transform_values(study, self.model.points["state"], past.T).T
            errors = fresh_errors(self.model, past, phi, self.rng)
            past = self._back(as_measured(self.model, past, errors, phi))
        scales = [
            Scale.of(rows, values, study.transform_of(str(state)), is_mean)
            for state, rows in points.groupby("state").indices.items()
        ]
        uniform = self.rng.random((place.max() + 1, count := values.shape[1]))[place]
        theta = design_scale(
            self.runs.settings[self.experiment, kept], self.runs.problem.spaces.run.logged
        )
        weights = summariser(self.model.layout.series)
        runs, wanted = (Pasts.of(theta, own, weights) for own in (past, measured))
        fit = fit_continuation(runs, wanted, to_scales(scales, values).T, np.ones(count))
        # Where every run counts alike, each keeps the residual of its own θ.
        noise = fit.noise(count, self.rng) if np.ptp(fit.weights) else fit.residuals
        return from_scales(scales, (fit.mean(wanted) + (not is_mean) * noise).T, uniform)


def _is_changed(own: Floats, usual: Floats) -> bool:
    """Runs of one seed may also differ only by using their random numbers in another order."""
    finished = ~np.isnan(own[0] + usual[0])
    own, usual = own[:, finished], usual[:, finished]
    if np.allclose(own, usual, rtol=1e-9, atol=0):
        return False
    gaps, varies = own - usual, np.ptp(own - usual, axis=1) > 0
    scores = np.abs(gaps.mean(axis=1)) / (gaps.std(axis=1) + 1e-300) * np.sqrt(gaps.shape[1])
    shared = 1 - gaps[varies].var(axis=1) / (own[varies].var(axis=1) + usual[varies].var(axis=1))
    is_shifted = scores.max() > -special.stdtrit(gaps.shape[1], _FALSE_ALARM / 2 / len(scores))
    return bool(is_shifted or np.median(shared) > _COUPLED)
