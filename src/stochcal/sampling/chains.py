"""Markov chains on emcee, started from a tempered population and run until they converge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import emcee
import numpy as np

from stochcal.arrays import Flags, Floats
from stochcal.sampling.diagnostics import diagnose
from stochcal.sampling.margins import Margins, fit_margins
from stochcal.sampling.mixture import Mixture, fit_mixture
from stochcal.sampling.population import (
    LogDensity,
    Population,
    from_prior,
    temper,
    visit_landmarks,
    warm_up,
)
from stochcal.sampling.shear import Shear, fit_shear

CHAINS = 16
_SHORTEST_CHAIN = 200
_POOL = 2048


@dataclass(frozen=True)
class Proposals:
    """What the warm-up learnt. It stays fixed while draws are kept, so chains are independent."""

    mixture: Mixture
    acceptance: float
    effort: int
    """Scales the number of local steps between kept draws."""


class _PooledMove(emcee.moves.Move):
    """Independence steps, then local ones.

    Independence proposals do not depend on where a chain is, so they are evaluated ahead in large
    batches, where the emulator is many times faster per point.
    """

    def __init__(self, proposals: Proposals, rng: np.random.Generator) -> None:
        self.proposals, self.rng = proposals, rng
        self.jumps = int(np.clip(np.ceil(1.8 / max(proposals.acceptance, 1e-3)), 2, 24))
        self.local_share = proposals.effort * float(
            np.clip(0.015 / max(proposals.acceptance, 1e-3) ** 2, 0.05, 2)
        )
        self._pool: list[tuple[Floats, Floats, Floats]] = []

    def _fill_pool(self, density: LogDensity) -> None:
        steps = max(1, _POOL // (self.jumps * CHAINS))
        shape = (steps, self.jumps, CHAINS)
        points = self.proposals.mixture.draw(steps * self.jumps * CHAINS, self.rng)
        values = density(points)
        weights = values - self.proposals.mixture.log_density(points)
        self._pool = list(
            zip(
                points.reshape(*shape, -1),
                values.reshape(shape),
                weights.reshape(shape),
                strict=True,
            )
        )

    def propose(self, model: emcee.model.Model, state: emcee.State) -> tuple[emcee.State, Flags]:
        density, mixture = model.log_prob_fn, self.proposals.mixture
        if not self._pool:
            self._fill_pool(density)
        pooled, pooled_values, weights = self._pool.pop()
        weight = state.log_prob - mixture.log_density(state.coords)
        chosen = np.full(CHAINS, -1)
        for jump, threshold in enumerate(weights + self.rng.exponential(size=weights.shape)):
            accepted = threshold > weight
            chosen[accepted], weight[accepted] = jump, weights[jump, accepted]
        moved, chains = chosen >= 0, np.arange(CHAINS)
        points = np.where(moved[:, None], pooled[chosen, chains], state.coords)
        values = np.where(moved, pooled_values[chosen, chains], state.log_prob)
        for _ in range(self.rng.poisson(self.local_share)):
            proposed = mixture.step(points, self.rng)
            found = density(proposed)
            correction = mixture.log_density(points) - mixture.log_density(proposed)
            accepted = found + correction + self.rng.exponential(size=CHAINS) > values
            points[accepted], values[accepted] = proposed[accepted], found[accepted]
            moved |= accepted
        return emcee.State(points, log_prob=values), moved


def _learn(
    posterior: LogDensity,
    archive: Population,
    tails: Mixture,
    effort: int,
    rng: np.random.Generator,
) -> Proposals:
    """Fit the mixture to posterior draws, and measure how often its proposals are accepted."""
    draws, density = archive.points, archive.log_posterior
    mixture = fit_mixture(rng.permutation(draws)[:6000], 12, rng).blend(tails, 0.12)
    if effort > 1:
        # Chains stuck where the mixture was too thin, so those places get their own components.
        thinnest = np.argsort(mixture.log_density(draws) - density)[: min(len(draws) // 12, 3000)]
        mixture = replace(mixture.blend(fit_mixture(draws[thinnest], 8, rng), 0.15), cautious=True)
    chosen, fresh = rng.choice(len(draws), 256), mixture.draw(256, rng)
    held = density[chosen] - mixture.log_density(draws[chosen])
    proposed = posterior(fresh) - mixture.log_density(fresh)
    return Proposals(mixture, np.exp(np.minimum(proposed[:, None] - held, 0)).mean(), effort)


def population_size(dimension: int) -> int:
    return int(np.clip(100 * dimension, 800, 4000))


def extend_until_converged(
    advance: Callable[[int], Floats],
    ess: float,
    most_draws: int,
    patience: float = np.inf,
    chains: int = CHAINS,
) -> tuple[Floats, float]:
    """Call `advance(steps)`, which returns all draws so far, until the diagnostics pass.

    Stops early if the chains look set to need `patience` times their first length. Returns the
    draws and their shortfall.
    """
    first = min(max(_SHORTEST_CHAIN, int(1.4 * ess / chains)), most_draws)
    length, steps = 0, first
    while True:
        draws = advance(steps)
        length += steps
        shortfall = float(diagnose(draws).shortfall(ess).max())
        if shortfall < 1 or length >= most_draws or length * shortfall > patience * first:
            return draws, shortfall
        steps = min(int(length * np.clip(1.1 * shortfall - 1, 0.2, 1)) + 1, most_draws - length)


def sample(
    posterior: LogDensity,
    dimension: int,
    rng: np.random.Generator,
    *,
    ess: float,
    most_draws: int,
    landmarks: Floats | None = None,
    readout: Callable[[Floats], Floats] = np.asarray,
) -> Floats:
    """Draws of shape (chain, draw, dimension): converged, or the last attempt at the limit.

    `readout` takes points to the values that are returned, and whose convergence is judged.
    """
    population = temper(
        posterior, from_prior(posterior, dimension, population_size(dimension), rng), 1, rng
    )
    if landmarks is not None:
        population = visit_landmarks(posterior, population, landmarks, rng)
    size, effort = len(population.points), 1
    # Slow chains have found what the proposals missed, so learn from them and start afresh.
    for patience in (4, 8, 16, np.inf):
        view, population = _View.of(posterior, population)
        population, tails = warm_up(view.posterior, population, size, rng)
        move = _PooledMove(_learn(view.posterior, population, tails, effort, rng), rng)
        sampler = emcee.EnsembleSampler(
            CHAINS, dimension, view.posterior, moves=move, vectorize=True
        )
        start = rng.choice(population.points[-size:], CHAINS, replace=False)
        advance = partial(_advance, sampler, start, partial(view.read, readout))
        draws, shortfall = extend_until_converged(advance, ess, most_draws, patience)
        if shortfall < 1 or draws.shape[1] >= most_draws:
            break
        points, log_jacobian = view.restore(sampler.get_chain(flat=True))
        population = Population(points, sampler.get_log_prob(flat=True) - log_jacobian, 1)
        effort = 2 * effort + 1
    return draws


@dataclass(frozen=True)
class _View:
    """The posterior in coordinates that a mixture fits more easily."""

    original: LogDensity
    shear: Shear
    margins: Margins

    @classmethod
    def of(cls, posterior: LogDensity, draws: Population) -> tuple["_View", Population]:
        shear = fit_shear(draws.points)
        margins = fit_margins(points := shear.straighten(draws.points))
        points = margins.straighten(points)
        density = draws.log_posterior + margins.restore(points)[1]
        return cls(posterior, shear, margins), Population(points, density, 1)

    def restore(self, points: Floats) -> tuple[Floats, Floats]:
        points, log_jacobian = self.margins.restore(points)
        return self.shear.restore(points), log_jacobian

    def read(self, readout: Callable[[Floats], Floats], points: Floats) -> Floats:
        return readout(self.restore(points)[0])

    def posterior(self, points: Floats) -> Floats:
        points, log_jacobian = self.restore(points)
        return self.original(points) + log_jacobian


def _advance(
    sampler: emcee.EnsembleSampler, start: Floats, read: Callable[[Floats], Floats], steps: int
) -> Floats:
    sampler.run_mcmc(
        None if sampler.iteration else start,
        steps,
        skip_initial_state_check=True,
        progress=True,
        progress_kwargs={"desc": "sampling", "delay": 10, "leave": False, "disable": None},
    )
    return read(sampler.get_chain(flat=True)).reshape(sampler.iteration, CHAINS, -1).swapaxes(0, 1)
