"""How far a posterior is from the exact one, as the runs themselves can tell.

The exact likelihood has no emulator variance, and differs from the surrogate's about as the
surrogate's differs from itself refitted without a fold of the runs. The draws are reweighted to
each of these in turn.
"""

import math
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats
from stochcal.core.limits import WRONG_DISTANCE
from stochcal.data.ensemble import Ensemble
from stochcal.inference.hierarchy import groups_of
from stochcal.inference.posterior import Posterior
from stochcal.inference.reweighting import reweighted
from stochcal.inference.survey import Survey
from stochcal.parameters.distance import LEVELS
from stochcal.problem import Problem
from stochcal.sampling.bridge import log_normaliser
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.population import Population, flatten
from stochcal.surrogates.density.examples import Runs
from stochcal.surrogates.density.normality import marginal_loss
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.experiments import across, of_one_run
from stochcal.surrogates.jackknife import Jackknife
from stochcal.surrogates.protocol import Surrogate

# So many runs a parameter that fit no better lower the chance of a better mode by a factor of e.
_PATIENCE = 10
_FARTHEST = 10
# The distance that comes with the root of the nats that a Gaussian loses on each value.
_HARMLESS_LOSS, _PER_NAT = 0.03, 3
# In a mode that the emulator's mean itself predicts.
_LEAST_BELIEF = 0.08


def sampling_distance(ess: float) -> float:
    """What sampling noise alone gives."""
    return 1.3 / math.sqrt(ess)


class Assessor:
    """`z` are draws of the surrogate's posterior, in the samplers' space."""

    def __init__(
        self,
        problem: Problem,
        ensemble: Ensemble,
        surrogate: Surrogate,
        z: Floats,
        cores: int = 1,
        survey: Survey | None = None,
    ) -> None:
        self.problem, self.z, self.survey, self.rng = problem, z, survey, problem.random("accuracy")
        self.jackknife = Jackknife(problem.per_run, ensemble, of_one_run(surrogate), cores)
        self.posterior = Posterior(problem, surrogate, cores)
        self.settings = self.posterior.to_normal(ensemble.settings).clip(-9, 9)

    def _under(self, surrogate: Surrogate) -> Posterior:
        posterior = self.posterior
        own = across(self.problem, surrogate).likelihood(
            self.problem.study, posterior.model, posterior.cores
        )
        return posterior.under(own.without_emulator_variance())

    @cached_property
    def certain(self) -> Posterior:
        """Without emulator variance, discount or widening."""
        return self._under(self.jackknife.whole)

    def heights(self, z_of_theta: Floats) -> Floats:
        """`certain`, with the observation model's parameters at their medians."""
        phi = np.median(self.z[:, z_of_theta.shape[1] :], axis=0)
        return self.certain(np.hstack([z_of_theta, np.tile(phi, (len(z_of_theta), 1))]))

    @cached_property
    def around(self) -> Floats:
        """Draws that have spread from the posterior to wherever near it the exact one may be."""
        values = self.certain(self.z)
        if len(possible := np.flatnonzero(np.isfinite(values))) < len(values) / 2:
            return self.z
        return flatten(self.certain, Population(self.z, values, 1).take(possible), self.rng).points

    @cached_property
    def _sample(self) -> tuple[Floats, Floats, Floats]:
        """The draws and as many proposals; the log density of them all; the posterior's weights."""
        if groups_of(self.posterior):  # No mixture would fit so many coordinates.
            return self.z, self.posterior(self.z), np.zeros(len(self.z))
        mixture = fit_mixture(self.around, 4, self.rng)
        points = np.vstack([self.z, mixture.draw(len(self.z), self.rng)])
        own, proposal = self.posterior(points), mixture.log_density(points)
        drawn, proposed = np.split(own - proposal, 2)
        normaliser = log_normaliser(proposed, drawn[np.isfinite(drawn)])[0]
        density = np.logaddexp(own - normaliser, proposal)
        return points, density, own - density

    def _log_weights(self, posterior: Posterior) -> Floats:
        points, density, _ = self._sample
        return posterior(points) - density

    def _theta(self, z: Floats) -> Floats:
        return self.problem.space.comparable(z, self.z)

    @cached_property
    def _certain(self) -> Floats:
        return self._log_weights(self.certain)

    @cached_property
    def _refitted(self) -> list[Floats]:
        draws = self.posterior.of_runs(self.z[:300])
        width = draws.std(axis=0) + 1e-12
        parts = self.jackknife.parts(cdist(self.settings / width, draws / width).min(axis=1))
        return [self._log_weights(self._under(part)) for part in parts]

    @cached_property
    def narrowed(self) -> tuple[Floats, Floats]:
        """For each parameter: the distance from `certain`, and its sd there over its sd here."""
        return reweighted(self._theta(self._sample[0]), self._sample[2], self._certain)

    @property
    def is_far(self) -> bool:
        """Whether the emulator's variance alone makes the posterior wrong."""
        return bool(self.narrowed[0].mean() > WRONG_DISTANCE)

    @property
    def _spares_refits(self) -> bool:
        return bool(self.narrowed[0].mean() > 2 * WRONG_DISTANCE)

    def between_refits(self) -> float:
        if self._spares_refits:
            return 0
        theta = self._theta(self._sample[0])
        pairs = (reweighted(theta, self._certain, own) for own in self._refitted)
        # In the wider one's sds, since a refit may shrink to one mode of several.
        each = [
            np.minimum(gaps * np.minimum(ratios, 1), _FARTHEST).mean() for gaps, ratios in pairs
        ]
        # With too few runs to leave any out, nothing vouches for the emulator.
        found = self.jackknife.scale * float(np.mean(each)) if each else WRONG_DISTANCE
        return found * self._untried

    @property
    def _untried(self) -> float:
        """The share of the draws that need the emulator. Discrete ones may all have been run."""
        space = self.problem.spaces.run
        if self.jackknife.is_noisy or not space.is_whole.all():
            return 1
        wanted = self.problem.settings_at(self.posterior.theta(self.z))
        return float(np.mean(cdist(wanted, self.jackknife.whole.settings).min(axis=1) > 0))

    @cached_property
    def _chance(self) -> float:
        """That more runs find a better mode, where the emulator allows one."""
        heights, count = self.heights(self.settings), self.settings.shape[1]
        in_vain = len(heights) - np.argmax(heights >= heights.max() - count)
        return math.exp(-in_vain / (_PATIENCE * count))

    @property
    def hope(self) -> float:
        return self.survey.elsewhere * self._chance if self.survey else 0

    def from_a_better_mode(self) -> float:
        if not (survey := self.survey):
            return 0
        ours = np.quantile(self._theta(self.z), LEVELS, axis=0)

        def distance(draws: Population, log_weights: Floats) -> float:
            # A survey that found less mass than lies here has only missed this mode.
            here = special.logsumexp(log_weights) - math.log(len(self.z))
            share = min(2 * special.expit(draws.log_evidence - here), 1)
            gaps = np.abs(ours - np.quantile(self._theta(draws.points), LEVELS, axis=0)).mean(
                axis=0
            )
            return float(share) * min(float(np.mean(gaps / (ours.std(axis=0) + 1e-300))), _FARTHEST)

        predicted = survey.discounted * max(self._chance, _LEAST_BELIEF)
        return max(
            self.hope * distance(survey.hopeful, self._sample[2]),
            predicted * distance(survey.plug_in, self._certain),
        )

    def _from_gaussian_noise(self) -> float:
        """Where no held-out runs have tested a Gaussian emulator, or widened it."""
        problem, emulator, posterior = self.problem, self.jackknife.whole, self.posterior
        if (
            not isinstance(emulator, Emulator)
            or not emulator.is_noisy
            or problem.study.observed == "mean"
        ):
            return 0
        ensemble, run_space = problem.prepare(self.jackknife.ensemble), posterior.run_space
        model = (
            max(problem.observation_models(ensemble.grid), key=lambda own: len(own.values))
            if problem.experiments
            else posterior.model
        )
        runs = Runs(problem.study, run_space, run_space.followed_by(model.priors), model, ensemble)
        settings, phi = posterior.of_runs(self.z), self.z[:, len(problem.space.names) :]
        focus = np.hstack([settings, np.tile(phi, (len(settings) // len(phi), 1))])
        loss = marginal_loss(
            runs, emulator, self.rng.permutation(focus) if problem.experiments else focus, self.rng
        )
        return min(_PER_NAT * math.sqrt(max(loss - _HARMLESS_LOSS, 0)), 2 * WRONG_DISTANCE)

    def exceeds(self, distance: float) -> bool:
        """Whether the terms that need no refit do so already."""
        return math.hypot(self.narrowed[0].mean(), self.from_a_better_mode()) > distance

    def terms(self) -> dict[str, float]:
        """They add in quadrature to the estimated distance."""
        return {
            "emulator variance": float(self.narrowed[0].mean()),
            "refits": self.between_refits(),
            "unexplored": self.from_a_better_mode(),
            "form": math.hypot(self.jackknife.bias, self._from_gaussian_noise()),
        }

    def log_normaliser_change(self) -> tuple[float, float]:
        """From the posterior's to that of `certain`; and the latter's error, by the refits."""
        own, certain = special.logsumexp(self._sample[2]), special.logsumexp(self._certain)
        changes = [
            special.logsumexp(each) - certain
            for each in ([] if self._spares_refits else self._refitted)
        ]
        spread = math.sqrt(np.mean(np.square(changes))) if changes else math.inf
        return float(certain - own), self.jackknife.scale * spread
