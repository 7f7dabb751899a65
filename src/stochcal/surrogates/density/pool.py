"""The pool of families: log p(y | θ, φ) = Σ w_k log p_k. Weights that sum to less than 1 widen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.core.threads import in_threads
from stochcal.data.ensemble import Ensemble
from stochcal.likelihood.conditional import Conditional
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.nuisance import Values
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import FieldDraws, Likelihood, Residuals
from stochcal.problem import Problem
from stochcal.study.model import Study
from stochcal.surrogates.density.analogues import Analogues, FieldSampler
from stochcal.surrogates.density.examples import InputScale
from stochcal.surrogates.density.families import NETWORKS, Family
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.protocol import CrossValidation

# A family this far behind in a rough round, in nats and standard errors, may yet win in full.
_CLOSE, _UNSURE = 0.03, 1.5
_VALUES_AT_ONCE = 30_000


@stored("pool", "emulator families weights scale data analogues scores coverage log_volume")
class Pool:
    """The Gaussian emulator also marks where the model fails, and gives the simulator's mean."""

    emulator: Emulator
    families: tuple[Family, ...]
    weights: Floats
    """The emulator's, then each family's."""
    scale: InputScale
    data: Floats
    """The observations, in the user's units."""
    analogues: Analogues
    scores: pd.DataFrame
    """Each family that was tried: its `transform`, how far `behind`, its `se`, its `weight`."""
    coverage: pd.DataFrame
    """For each parameter, of 90% intervals on held-out runs: `before` widening, and `after`."""
    log_volume: float = 0
    """Of the intervals that the observations stand for."""

    @property
    def grid(self) -> pd.DataFrame:
        return self.emulator.grid

    @property
    def settings(self) -> pd.DataFrame:
        return self.emulator.settings

    @property
    def is_scattered(self) -> bool:
        return False

    @property
    def is_emulator(self) -> bool:
        return not self.families and self.weights[0] == 1

    @property
    def contenders(self) -> list[str]:
        """The networks gain most from longer training, so the best of them always contends."""
        scores = self.scores
        close = (scores["behind"] < _CLOSE + _UNSURE * scores["se"]) | (scores["weight"] > 0)
        networks = scores["behind"][scores["family"].isin(NETWORKS)]
        return list(scores["family"][close | scores.index.isin(networks.nsmallest(1).index)])

    @property
    def widening(self) -> float:
        """The factor on the sds of a posterior that the data determine."""
        return float(self.weights.sum() ** -0.5)

    def likelihood(self, study: Study, model: ObservationModel, cores: int = 1) -> Likelihood:
        gaussian = self.emulator.likelihood(study, model, cores)
        if self.is_emulator:
            return gaussian
        return PooledLikelihood(self, gaussian, model, cores)

    def summarise(self, study: Study, layout: Layout, theta: Floats) -> Floats:
        return self.emulator.summarise(study, layout, theta)

    def cross_validate(self, problem: Problem, ensemble: Ensemble) -> CrossValidation:
        return self.emulator.cross_validate(problem, ensemble)


@dataclass(frozen=True)
class PooledLikelihood:
    pool: Pool
    gaussian: Likelihood
    model: ObservationModel
    threads: int = 1

    def log_likelihood(self, theta: Floats, values: Values) -> Floats:
        pool, (own, *weights) = self.pool, self.pool.weights
        total = pool.emulator.log_chance(theta)
        if not (possible := np.isfinite(total)).any():
            return total
        if own:
            gaussian = self.gaussian.log_likelihood(theta, values)  # It includes the chance.
            total[possible] = (1 - own) * total[possible] + own * gaussian[possible]
        inputs = self._inputs(theta, values)[possible]

        def of(rows: Floats) -> Floats:
            pairs = zip(pool.families, weights, strict=True)
            return sum(
                (w * f.log_likelihood(rows, pool.data) for f, w in pairs), np.zeros(len(rows))
            )

        batches = np.array_split(
            inputs, min(len(inputs), inputs.shape[0] * len(pool.data) // _VALUES_AT_ONCE + 1)
        )
        total[possible] += np.hstack(in_threads(of, batches, self.threads))
        return np.where(np.isnan(total), -np.inf, total)

    def _inputs(self, theta: Floats, values: Values) -> Floats:
        points = np.column_stack([theta, *(values[name] for name in self.model.priors)])
        return self.pool.scale(points)

    def supports(self, theta: Floats) -> Flags:
        return self.gaussian.supports(theta)

    def without_emulator_variance(self) -> PooledLikelihood:
        pool = replace(self.pool, weights=self.pool.weights / self.pool.weights.sum())
        return replace(self, pool=pool, gaussian=self.gaussian.without_emulator_variance())

    def residuals(self, theta: Floats, values: Values) -> Residuals:
        """The leading family's normal scores, in units of the Gaussian's sds."""
        found, pool = self.gaussian.residuals(theta, values), self.pool
        if not (leader := pool.weights.argmax()):
            return found
        member = pool.families[leader - 1].members[0]
        z, sd = member.normal_scores(self._inputs(theta, values), pool.data).T, found.variance**0.5
        return found._replace(residual=z * sd, misfit=z**2, error=z * found.error_variance / sd)

    def left_out(self, theta: Floats, values: Values) -> Floats:
        """The Gaussian emulator's: the other families give no such conditionals."""
        return self.gaussian.left_out(theta, values)

    def fresh(self, theta: Floats, values: Values, rng: np.random.Generator) -> Floats:
        return self.gaussian.fresh(theta, values, rng)

    def replicate(
        self, theta: Floats, values: Values, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        return self.gaussian.replicate(theta, values, rng)

    def field_sampler(
        self, layout: Layout, observed: Integers, rng: np.random.Generator
    ) -> Callable[[Floats, Values], FieldDraws]:
        pool, model = self.pool, self.model
        return FieldSampler(
            pool.analogues.enough_for(len(layout.points)),
            self._inputs,
            self.gaussian.field_sampler(layout, observed, rng),
            Conditional(model, layout, observed, rng),
            pool.emulator.units(model.study, layout),
        )
