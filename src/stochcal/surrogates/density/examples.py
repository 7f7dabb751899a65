"""Runs as examples of the data: κ, δ and ε are drawn onto them, and their sizes become inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.observation import ObservationModel
from stochcal.parameters.space import Space, design_scale
from stochcal.study.model import Study
from stochcal.surrogates.density.history import Steps
from stochcal.surrogates.density.repeats import find_repeats
from stochcal.surrogates.density.scale import Resolution

_MOST_EXAMINED, _MOST_DRAWS, _MOST_COPIES, _MOST_VALUES = 2000, 300, 10, 1_000_000
_FROM_THE_PRIOR, _FARTHEST = 0.1, 5
FOLDS = 4


@stored("input_scale", "logged offsets")
class InputScale:
    """The design scale, but level where δ or ε is far too small for the data to show."""

    logged: Flags
    offsets: Floats

    @classmethod
    def of(cls, space: Space, model: ObservationModel, focus: Floats) -> InputScale:
        nuisances = (state.nuisances for state in model.states.values())
        sizes = [n for own in nuisances for n in (own.error, own.delta, own.periodic) if n]
        is_sd = np.isin(space.names, [size.name for size in sizes if size.power == 1])
        return cls(space.logged, is_sd * np.quantile(space.from_normal(focus), 0.8, axis=0))

    def __call__(self, points: Floats) -> Floats:
        return design_scale(points + self.offsets, self.logged)


@dataclass(frozen=True)
class Examples:
    inputs: Floats
    """Rows of θ, then the observation model's parameters, on their design scales."""
    values: Floats
    """Examples × observations, in the user's units."""
    run: Integers
    fold: Integers
    distance: Floats
    """Of θ from the posterior, in its sds."""
    resolution: Resolution
    steps: Steps
    blocks: Integers
    """Repeats × the observations in each."""

    @cached_property
    def runs(self) -> int:
        return len(np.unique(self.run))

    def nearness(self, share: float) -> Floats:
        return nearness(self.distance, share)


def folds_of(distances: Floats) -> Integers:
    """Settings are dealt out from the nearest, so that every fold has some near the posterior."""
    return distances.argsort(kind="stable").argsort() % FOLDS


def nearness(distance: Floats, share: float) -> Floats:
    """Weights up to 1, of about this mean. They depend on θ alone, so they bias no density."""
    if share == 1:
        return np.ones(len(distance))
    return (
        0.5 ** (distance / max(float(np.quantile(distance[np.isfinite(distance)], share)), 1)) ** 5
    )


@dataclass(frozen=True)
class Runs:
    """An ensemble at the observations, from which examples are drawn."""

    study: Study
    parameters: Space
    space: Space
    """Of θ, then the observation model's parameters."""
    model: ObservationModel
    ensemble: Ensemble
    """As `Problem.prepare` gives it."""

    @cached_property
    def simulated(self) -> Floats:
        """Observations × runs, on the study's transformed scale."""
        return self.model.layout.interpolation @ self.ensemble.values.T

    @cached_property
    def data(self) -> Floats:
        """An exact value that no run varies says nothing of θ, even if the data differ there."""
        values = self.model.values.copy()
        for name, state in self.model.states.items():
            rows, own = self.model.layout.states[name].rows, state.nuisances
            if own.is_exact and own.discrepancy.kind == "none":
                runs = self.simulated[rows]
                values[rows] = np.where(np.ptp(runs, axis=1) > 0, values[rows], runs[:, 0])
        return self.in_users_units(values[None])[0]

    def in_users_units(self, values: Floats) -> Floats:
        return self.model.in_users_units(values.T).T

    @cached_property
    def resolution(self) -> Resolution:
        values = np.vstack([self.in_users_units(self.simulated.T[:_MOST_EXAMINED]), self.data])
        for _, state, rows in self.model.by_state():
            values[:, rows] = values[:, rows].round() if state.is_of_counts else values[:, rows]
        return Resolution.of(values, [each.rows for each in self.model.layout.states.values()])

    @cached_property
    def z(self) -> Floats:
        """The settings in the samplers' space."""
        theta, rng = self.ensemble.settings.to_numpy(float), np.random.default_rng(0)
        return self.parameters.to_normal(theta, rng).clip(-_FARTHEST, _FARTHEST)

    @cached_property
    def in_prior(self) -> Flags:
        return np.abs(self.z).max(axis=1) < _FARTHEST

    @cached_property
    def arrangement(self) -> tuple[Steps, Integers]:
        steps, settings = Steps.of(self.model.layout), self.ensemble.setting_of_run
        some = np.sort(np.random.default_rng(0).permutation(len(settings))[:_MOST_EXAMINED])
        blocks = find_repeats(self.z[settings[some]], self.simulated.T[some], steps.order)
        return steps.in_blocks(blocks) if len(blocks) > 1 else steps, blocks

    def distances(self, posterior: Floats) -> Floats:
        """Of each setting from the nearest of these draws; infinite outside the prior."""
        draws = posterior[:_MOST_DRAWS, : self.z.shape[1]]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(draws.T)))
        whitener = axes / np.sqrt(variances.clip(1e-18))
        nearest = cdist(self.z @ whitener, draws @ whitener).min(axis=1)
        return np.where(self.in_prior, nearest, np.inf)

    def points(self, runs: Integers, phi: Floats) -> Floats:
        """The θ of these runs, then these φ, both in the user's units."""
        settings = self.ensemble.setting_of_run[runs]
        points = self.space.from_normal(np.hstack([self.z[settings], phi]))
        points[:, : self.z.shape[1]] = self.ensemble.settings.to_numpy(float)[settings]
        return points

    def observed(
        self, runs: Integers, phi: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The points of these runs with these φ, and data drawn there on the transformed scale."""
        points, drawn = self.points(runs, phi), []
        for rows in np.array_split(np.arange(len(runs)), len(runs) // 500 + 1):
            values = self.model.split(points[rows])[1]
            drawn.append(self.model.draw(self.simulated[:, runs[rows]], values, rng).T)
        return points, np.vstack(drawn)

    def examples(
        self, posterior: Floats, scale: InputScale, count: int, rng: np.random.Generator
    ) -> Examples:
        """Each run as often as gives about `count` values. φ is drawn around the `posterior`."""
        (size, total), states = self.simulated.shape, self.model.states.values()
        is_plain = all(s.nuisances.is_exact and not s.nuisances.delta for s in states)
        copies = (
            1
            if is_plain and not self.model.priors
            else int(np.clip(count // (size * total), 1, _MOST_COPIES))
        )
        runs, distances = np.tile(np.arange(total), copies), self.distances(posterior)
        if size * total > _MOST_VALUES:
            chance = nearness(distances[self.ensemble.setting_of_run], 0.5) + 0.1
            runs = rng.choice(total, _MOST_VALUES // size, replace=False, p=chance / chance.sum())
        phi = around(posterior[:, self.z.shape[1] :], len(runs), rng)
        wide = rng.random(len(runs)) < _FROM_THE_PRIOR
        phi[wide] = rng.standard_normal(phi[wide].shape)
        points, drawn = self.observed(runs, phi, rng)
        settings = self.ensemble.setting_of_run[runs]
        return Examples(
            scale(points),
            self.resolution.rounded(self.in_users_units(drawn)),
            runs,
            folds_of(distances)[settings],
            distances[settings],
            self.resolution,
            *self.arrangement,
        )


def around(draws: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws blurred by their own spread."""
    first, second, third = draws[rng.integers(len(draws), size=(3, count))]
    return (first + (second - third) / np.sqrt(2)).clip(-_FARTHEST, _FARTHEST)
