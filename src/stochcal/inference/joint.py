"""Sample the emulator's hyperparameters ρ along with θ, as Pratola & Chkrebtii do.

    π(θ, ρ | y, runs) ∝ p(y | θ, ρ, runs) π(θ) × p(runs | ρ) π(ρ)

Moves that leave the second factor invariant propose ρ. The first accepts them, with θ summed over
an ensemble of draws that holds the chain's own (Neal 2011), so that θ can follow ρ.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.inference.draws import Draws
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.chains import extend_until_converged
from stochcal.sampling.mixture import Mixture, fit_mixture, log_sum_exp
from stochcal.study.model import Study
from stochcal.surrogates.domain import Domain
from stochcal.surrogates.emulator.failures import FailureRegion
from stochcal.surrogates.emulator.noise import Noise
from stochcal.surrogates.gp.heteroscedastic import NoiseVariance
from stochcal.surrogates.gp.hyperposterior import Move, State, position_of
from stochcal.surrogates.gp.process import GaussianProcess
from stochcal.surrogates.gp.regression import Regression
from stochcal.surrogates.protocol import Surrogate

_CHAINS = 4
_WARM_UP = 48
_ENSEMBLE = 32
# Sweeps for which an ensemble serves.
_KEPT_FOR = 3


def _changed(node: Any, change: Callable[[GaussianProcess], GaussianProcess]) -> Any:
    """A surrogate with `change` applied to each process of its mean, in a fixed order."""
    if isinstance(node, Regression):
        # Sampling the hyperparameters takes the place of the cross-validated correction.
        processes, inflation = tuple(map(change, node.processes)), np.ones_like(node.inflation)
        return replace(node, processes=processes, inflation=inflation, subsets=())
    if isinstance(node, tuple):
        return tuple(_changed(inner, change) for inner in node)
    fixed = type | Noise | NoiseVariance | FailureRegion | Domain
    if is_dataclass(node) and not isinstance(node, fixed):
        inner = {field.name: _changed(getattr(node, field.name), change) for field in fields(node)}
        same = all(value is getattr(node, name) for name, value in inner.items())
        return node if same else replace(node, **inner)
    return node


def processes_of(surrogate: Surrogate) -> list[GaussianProcess]:
    found: list[GaussianProcess] = []
    _changed(surrogate, lambda process: found.append(process) or process)  # type: ignore[func-returns-value]
    return found


def with_processes(surrogate: Surrogate, processes: list[GaussianProcess]) -> Surrogate:
    remaining = iter(processes)
    return _changed(surrogate, lambda _: next(remaining))


@dataclass
class _Chain:
    study: Study
    surrogate: Surrogate
    states: list[State]
    posterior: Posterior
    z: Floats
    """The ensemble; `own` is the chain's place in it."""
    own: int = 0

    def renew(self, mixture: Mixture, rng: np.random.Generator) -> None:
        self.z, self.own = np.vstack([self.z[self.own], mixture.draw(_ENSEMBLE - 1, rng)]), 0
        self.log_mixture = mixture.log_density(self.z)
        self.log_weights = self.posterior(self.z) - self.log_mixture

    def move(self, moves: list[Move], block: Integers, rng: np.random.Generator) -> bool:
        states = list(self.states)
        for index in block:
            states[index] = moves[index](states[index], rng)
        processes = [state.process for state in states]
        moved = with_processes(self.surrogate, processes)
        posterior = self.posterior.under(moved.likelihood(self.study, self.posterior.model))
        log_weights = posterior(self.z) - self.log_mixture
        gain = log_sum_exp(log_weights) - log_sum_exp(self.log_weights)
        if accepted := bool(gain + rng.exponential() > 0):
            self.states, self.posterior, self.log_weights = states, posterior, log_weights
        return accepted

    def draw(self, rng: np.random.Generator) -> Floats:
        self.own = int(np.argmax(self.log_weights + rng.gumbel(size=_ENSEMBLE)))
        return np.concatenate([self.z[self.own], *(position_of(s.process) for s in self.states)])


def sample_jointly(problem: Problem, surrogate: Surrogate, fitted: Draws) -> Draws:
    """Draws of θ and the hyperparameters, from chains that start among the `fitted` draws."""
    rng, processes = problem.random("joint"), processes_of(surrogate)
    moves = [Move.adapted(process, rng) for process in processes]
    posterior = Posterior(problem, with_processes(surrogate, processes))
    start = posterior.space.to_normal(fitted.table().to_numpy(), rng)
    states, sweeps = [move.start for move in moves], count()
    chains = [
        _Chain(problem.study, surrogate, states, posterior, z[None])
        for z in rng.choice(start, _CHAINS)
    ]

    def sweep(mixture: Mixture, blocks: int) -> tuple[Floats, float]:
        accepted, renews = [], next(sweeps) % _KEPT_FOR == 0
        for chain in chains:
            if renews:
                chain.renew(mixture, rng)
            for block in np.array_split(rng.permutation(len(moves)), blocks):
                accepted.append(chain.move(moves, block, rng))
        return np.array([chain.draw(rng) for chain in chains]), float(np.mean(accepted))

    # The joint posterior is the wider one, so the first proposals are widened.
    narrow = fit_mixture(start, 8, rng)
    mixture = narrow.blend(replace(narrow, factors=1.5 * narrow.factors), 0.5)
    trial, acceptance = zip(*(sweep(mixture, 1) for _ in range(_WARM_UP)), strict=True)
    mixture = mixture.blend(fit_mixture(np.vstack(trial)[:, : posterior.dimension], 2, rng), 0.3)
    blocks = int(np.clip(round((np.log(np.mean(acceptance) + 0.01) / 0.35) ** 2), 1, len(moves)))
    rows: list[Floats] = []

    def advance(steps: int) -> Floats:
        rows.extend(sweep(mixture, blocks)[0] for _ in range(steps))
        values = np.vstack(rows)
        own = values[:, : posterior.dimension]
        own[:] = posterior.space.from_normal(own)
        return values.reshape(len(rows), _CHAINS, -1).swapaxes(0, 1)

    sampler = problem.study.sampler
    values, _ = extend_until_converged(advance, sampler.ess, sampler.max_draws, chains=_CHAINS)
    return replace(
        fitted, names=[*posterior.space.names, *_names(problem, processes)], values=values
    )


def _names(problem: Problem, processes: list[GaussianProcess]) -> list[str]:
    names = []
    for number, process in enumerate(processes, 1):
        extra = process.inputs.shape[1] - len(problem.space.names)
        inputs = [*(f"coordinate{i + 1}" for i in range(extra)), *problem.space.names]
        own = [*(f"length_{name}" for name in inputs), "variance", "trend"]
        names += [f"gp{number}_log_{name}" for name in own]
    return names
