"""A process's hyperparameters ρ given the runs alone, and a move that leaves that invariant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.sampling.mixture import Mixture
from stochcal.sampling.population import start_from, temper
from stochcal.sampling.proposer import Proposer
from stochcal.surrogates.gp.process import GaussianProcess, Hyperparameters, hyperprior

_PARTICLES_PER_DIMENSION = 50
_BATCH = 256


def sampled(process: GaussianProcess) -> Integers:
    """The indices of the log lengths, variance and trend. Warping and nugget stay as fitted."""
    return np.append(np.arange(process.inputs.shape[1]), [-3, -2])


def position_of(process: GaussianProcess) -> Floats:
    return process.hyperparameters.vector[sampled(process)]


def moved(process: GaussianProcess, position: Floats) -> GaussianProcess:
    vector = process.hyperparameters.vector.copy()
    vector[sampled(process)] = position
    return replace(process, hyperparameters=Hyperparameters(vector))


def log_density(process: GaussianProcess, positions: Floats) -> Floats:
    """log p(runs | ρ) π(ρ) for each row, up to a constant."""
    mean, sd = (each[sampled(process)] for each in hyperprior(process.inputs.shape[1]))
    with np.errstate(all="ignore"):
        evidence = [moved(process, position).log_evidence() for position in positions]
    total = evidence - (((positions - mean) / sd) ** 2).sum(axis=1) / 2
    return np.where(np.isfinite(total), total, -np.inf)


@dataclass(frozen=True)
class State:
    process: GaussianProcess
    log_weight: float
    """The density over that of the proposals."""


@dataclass(frozen=True)
class Move:
    """Enough independence steps that most moves forget their start. They are reversible."""

    start: State
    proposals: Iterator[tuple[Floats, float]]
    jumps: int

    @classmethod
    def adapted(cls, process: GaussianProcess, rng: np.random.Generator) -> Move:
        density = partial(log_density, process)
        fitted, prior_sd = position_of(process)[None], hyperprior(process.inputs.shape[1])[1]
        around = Mixture(np.ones(1), fitted, np.diag(0.3 * prior_sd[sampled(process)])[None])
        size = _PARTICLES_PER_DIMENSION * around.dimension
        population = start_from(density, lambda: around.draw(size, rng), around.log_density)
        assert population is not None
        proposer = Proposer.adapted(density, temper(density, population, 1, rng), 6 * size, rng)
        batches = proposer.stream(_BATCH)
        proposals = (one for b in batches for one in zip(b.points, b.log_weights, strict=True))
        (weight,) = density(fitted) - proposer.mixture.log_density(fitted)
        jumps = int(np.clip(round(1.5 / proposer.acceptance), 2, 20))
        return cls(State(process, weight), proposals, jumps)

    def __call__(self, state: State, rng: np.random.Generator) -> State:
        position, weight = None, state.log_weight
        for slack, (proposed, proposed_weight) in zip(
            rng.exponential(size=self.jumps), self.proposals, strict=False
        ):
            if proposed_weight + slack > weight:
                position, weight = proposed, proposed_weight
        return state if position is None else State(moved(state.process, position), weight)
