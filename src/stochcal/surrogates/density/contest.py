"""Fit families around a rough posterior, test them on held-out runs, and pool the best."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.threads import in_threads
from stochcal.data.ensemble import Ensemble
from stochcal.data.tables.names import CENSORED
from stochcal.likelihood.nuisance import DATA
from stochcal.problem import Problem
from stochcal.sampling.mixture import Mixture, fit_mixture
from stochcal.sampling.population import from_prior, log_prior, resample, start_from, temper
from stochcal.surrogates.density.analogues import Analogues
from stochcal.surrogates.density.examples import FOLDS, InputScale, Runs, around, folds_of, nearness
from stochcal.surrogates.density.families import GAUSSIAN, Family, fit_families, suitable_families
from stochcal.surrogates.density.held_out import POINTS, Lines, Tests
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.density.regression import TESTED_SHARE
from stochcal.surrogates.density.weights import power, shares
from stochcal.surrogates.emulator.default import Emulator

_FEWEST_RUNS, _FEWEST_SETTINGS = 100, 3 * FOLDS
NEEDS = (
    f"a random simulator with {_FEWEST_RUNS} runs, {_FEWEST_SETTINGS} settings within the priors, "
    "`observed: realization`, `hyperparameters: fitted`, no experiments and no censored value"
)
_PARTICLES, _FEWEST_NEAR = 400, 10
_VALUES_AT_ONCE = 4000


@dataclass(frozen=True)
class Effort:
    folds: int
    steps: int
    """The most that a network trains for."""
    values: int
    """In all the examples, unless the runs alone have more."""
    tests: int
    """For about 50 observations. Fewer observations afford more."""


ROUGH = Effort(folds=1, steps=2000, values=100_000, tests=400)
FULL = Effort(folds=FOLDS, steps=10_000, values=400_000, tests=2000)


class Contest:
    """A `focus` is rough draws of the posterior, in the samplers' space."""

    def __init__(
        self, problem: Problem, ensemble: Ensemble, emulator: Emulator, cores: int
    ) -> None:
        self.problem, self.emulator, self.rng = problem, emulator, problem.random("families")
        self.model = problem.observation_model(ensemble.grid)
        self.space = problem.space.followed_by(self.model.priors)
        self.count, self.cores = len(problem.space.names), cores
        self.runs = Runs(problem.study, problem.space, self.space, self.model, ensemble)
        self.names = suitable_families(problem.study.family, self.runs)

    @classmethod
    def of(
        cls, problem: Problem, ensemble: Ensemble, emulator: Emulator, cores: int = 1
    ) -> Contest | None:
        """None where there is no noise to model, or too few runs to test on."""
        study = problem.study
        if not emulator.is_noisy or study.hyperparameters == "joint" or study.observed == "mean":
            return None
        ensemble = problem.prepare(ensemble)
        if (
            len(ensemble.values) < _FEWEST_RUNS
            or study.has_experiments
            or CENSORED in problem.observations
        ):
            return None
        contest = cls(problem, ensemble, emulator, cores)
        return contest if contest.runs.in_prior.sum() >= _FEWEST_SETTINGS else None

    def near_the_data(self) -> Floats:
        """The latest waves' settings, or else those of the runs most like the data; and any φ."""
        runs, wave = self.runs, self.runs.ensemble.wave
        if wave.any():
            near = wave >= np.sort(wave)[-min(3 * _FEWEST_NEAR, len(wave) // 2)]
        else:
            ranks = (runs.simulated < self.model.values[:, None]).mean(axis=1, keepdims=True)
            theirs = runs.simulated.argsort(axis=1).argsort(axis=1) / runs.simulated.shape[1]
            closest = ((theirs - ranks) ** 2).sum(axis=0).argsort()
            order = pd.unique(runs.ensemble.setting_of_run[closest])
            order = order[runs.in_prior[order]]
            near = order[: max(len(order) // 4, _FEWEST_NEAR)]
        phi = self.rng.standard_normal((_PARTICLES, len(self.model.priors)))
        return np.hstack([self.rng.choice(runs.z[near], _PARTICLES), phi])

    def draws(self, surrogate: Emulator | Pool, focus: Floats | None = None) -> Floats:
        """By tempering from the prior, or more quickly from an earlier `focus`."""
        likelihood = surrogate.likelihood(self.problem.study, self.model, self.cores)

        def posterior(z: Floats) -> Floats:
            theta, values = self.model.split(self.space.from_normal(z))
            found = likelihood.log_likelihood(theta, values) + log_prior(z)
            return np.where(self.problem.space.allows(theta), found, -np.inf)

        dimension = len(self.space.names)
        size, rng, start = max(_PARTICLES, 40 * dimension), self.rng, None
        if focus is not None:
            origin = fit_mixture(around(focus, size, rng), 4, rng)
            start = start_from(posterior, lambda: origin.draw(size, rng), origin.log_density)
        start = start or from_prior(posterior, dimension, size, rng)
        return rng.permutation(temper(posterior, start, 1, rng).points)

    def round(
        self, focus: Floats, names: list[str], effort: Effort, favours_emulator: bool = False
    ) -> Pool:
        others, families = [name for name in names if name != GAUSSIAN], []
        scale = InputScale.of(self.space, self.model, focus)
        if others:
            examples = self.runs.examples(focus, scale, effort.values, self.rng)
            families = fit_families(
                examples, others, effort.folds, effort.steps, self.rng, self.cores
            )
        has_emulator = GAUSSIAN in names
        tests = self._tests(focus, scale, families, has_emulator, effort)
        whole = shares(tests, has_emulator, favours_emulator)
        weights = whole * power(tests, whole, self.count)
        scores = tests.table(weights).assign(
            family=names, transform=["none"] * has_emulator + [f.transform for f in families]
        )
        coverage = {"before": tests.coverage(whole)[0], "after": tests.coverage(weights)[0]}
        weights = weights if has_emulator else np.append(0, weights)
        kept = np.append(True, weights[1:] > 0)
        return Pool(
            self.emulator,
            tuple(family for family, own in zip(families, kept[1:], strict=True) if own),
            weights[kept],
            scale,
            self.runs.data,
            Analogues.of(self.runs, focus, self.problem.random("analogues")),
            scores,
            pd.DataFrame(coverage, self.space.names)[: self.count],
            float(np.log(self.runs.resolution.width).sum()),
        )

    def _tested_runs(self, distances: Floats, effort: Effort) -> Integers:
        """Held-out runs near the posterior, each about once for every parameter if affordable."""
        runs, dimension = self.runs, len(self.space.names)
        settings = runs.ensemble.setting_of_run
        weight = nearness(distances[settings], TESTED_SHARE)
        weight *= folds_of(distances)[settings] < effort.folds
        affordable = effort.tests * np.sqrt(50 / len(self.model.values))
        count = int(max(min(affordable, 1.5 * dimension * weight.sum()), effort.tests / 4))
        return resample(weight, 0.5, count)

    def _density_of_tests(self, distances: Floats, focus: Floats) -> Mixture:
        """A smooth density for the θ and φ of tests, however few settings they come from."""
        runs, rng = self.runs, self.rng
        weight = np.bincount(
            settings := runs.ensemble.setting_of_run, nearness(distances[settings], TESTED_SHARE)
        )
        weight = weight / weight.sum()
        z = rng.choice(runs.z, 5 * _PARTICLES, p=weight)
        points = np.hstack([z, rng.choice(focus[:, self.count :], len(z))])
        points += (around(focus, len(z), rng) - rng.choice(focus, len(z))) / 10
        components = np.clip(1 / (weight @ weight) // (40 * focus.shape[1]), 1, 3)
        return fit_mixture(points, int(components), rng)

    def _tests(
        self,
        focus: Floats,
        scale: InputScale,
        families: list[Family],
        has_emulator: bool,
        effort: Effort,
    ) -> Tests:
        runs, distances = self.runs, self.runs.distances(focus)
        chosen, folds = self._tested_runs(distances, effort), folds_of(distances)
        phi = self.rng.choice(focus[:, self.count :], len(chosen))
        drawn = runs.observed(chosen, phi, self.rng)[1]
        values = runs.resolution.rounded(runs.in_users_units(drawn))
        settings = runs.ensemble.setting_of_run[chosen]
        z, prior = np.hstack([runs.z[settings], phi]), self._density_of_tests(distances, focus)
        lines = Lines.through(z, prior, focus, self.count, self.rng)
        points = self.space.from_normal(np.concatenate(lines.points)).reshape(lines.points.shape)
        found = np.zeros((1 + len(families), *lines.log_prior.shape))

        def test(fold: int) -> None:
            own = np.flatnonzero(folds[settings] == fold)
            if has_emulator:
                emulator = self.emulator.given_only(folds != fold)
                theta, given = self.model.split(np.concatenate(points[own]))
                found[0, own] = (
                    emulator.likelihood(runs.study, self.model)
                    .log_likelihood(theta, {**given, DATA: np.repeat(drawn[own], POINTS, axis=0)})
                    .reshape(-1, POINTS)
                )
            for rows in np.array_split(own, min(values[own].size // _VALUES_AT_ONCE + 1, len(own))):
                inputs = scale(points[rows])
                for into, family in zip(found[1:], families, strict=True):
                    into[rows] = family.members[fold].log_probability(inputs, values[rows])

        in_threads(test, np.unique(folds[settings]), self.cores)
        return Tests.of(lines, found[not has_emulator :], chosen)
