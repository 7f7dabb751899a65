"""Sample the emulator's hyperparameters ρ along with θ, as Pratola & Chkrebtii do.

    π(θ, ρ | y, runs) ∝ p(y | θ, ρ, runs) π(θ) × p(runs | ρ) π(ρ)

Hamiltonian moves that leave the second factor invariant propose ρ, and the first accepts them.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stochcal.arrays import Floats, Integers
from stochcal.draws import Draws
from stochcal.emulator.failures import FailureRegion
from stochcal.emulator.gp import (
    GaussianProcess,
    Hyperparameters,
    hyperprior,
    negative_log_posterior,
)
from stochcal.emulator.noise import Noise
from stochcal.emulator.regression import Regression
from stochcal.likelihood.moments import Surrogate
from stochcal.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.chains import extend_until_converged
from stochcal.sampling.hamiltonian import Hamiltonian
from stochcal.sampling.mixture import Mixture, fit_mixture

_CHAINS = 4
_WARM_UP = 40
_JUMPS = 16


def _changed(node: Any, change: Callable[[GaussianProcess], GaussianProcess]) -> Any:
    """A surrogate with `change` applied to each process of its mean, in a fixed order."""
    if isinstance(node, Regression):
        # Sampling the hyperparameters takes the place of the cross-validated correction.
        processes, inflation = tuple(map(change, node.processes)), np.ones_like(node.inflation)
        return replace(node, processes=processes, inflation=inflation, sketches=())
    if isinstance(node, tuple):
        return tuple(_changed(inner, change) for inner in node)
    if is_dataclass(node) and not isinstance(node, type | Noise | FailureRegion):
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


def _sampled(process: GaussianProcess) -> Integers:
    """The log lengths, log variance and log trend. The bends and the nugget stay as fitted."""
    return np.r_[: process.inputs.shape[1], -3, -2]


def _position(process: GaussianProcess) -> Floats:
    return process.hyperparameters.vector[_sampled(process)]


def moved(process: GaussianProcess, position: Floats) -> GaussianProcess:
    vector = process.hyperparameters.vector.copy()
    vector[_sampled(process)] = position
    return replace(process, hyperparameters=Hyperparameters(vector))


def energy(process: GaussianProcess, position: Floats) -> tuple[float, Floats]:
    """−log p(runs | ρ) π(ρ), and its gradient."""
    vector = moved(process, position).hyperparameters.vector
    with np.errstate(all="ignore"):
        value, gradient = negative_log_posterior(
            vector, process.inputs, process.targets, process.noise
        )
    return value, gradient[_sampled(process)]


def _tuned(process: GaussianProcess, rng: np.random.Generator) -> Hamiltonian:
    widest = hyperprior(process.inputs.shape[1])[1][_sampled(process)]
    return Hamiltonian.tuned(partial(energy, process), _position(process), widest, rng)


@dataclass
class _Chain:
    surrogate: Surrogate
    processes: list[GaussianProcess]
    posterior: Posterior
    z: Floats
    density: float

    def move_hyperparameters(self, moves: dict[int, Hamiltonian], rng: np.random.Generator) -> bool:
        proposed = list(self.processes)
        for index, move in moves.items():
            proposed[index] = moved(proposed[index], move.step(_position(proposed[index]), rng))
        posterior = self.posterior.under(with_processes(self.surrogate, proposed))
        density = posterior(self.z[None])[0]
        if accepted := bool(density + rng.exponential() > self.density):
            self.processes, self.posterior, self.density = proposed, posterior, density
        return accepted

    def move_parameters(self, mixture: Mixture, rng: np.random.Generator) -> None:
        """One local step, then several independent ones."""
        points = np.vstack([self.z, mixture.step(self.z[None], rng), mixture.draw(_JUMPS, rng)])
        densities = np.append(self.density, self.posterior(points[1:]))
        weights, held = densities - mixture.log_density(points), 0
        for offered in range(1, len(points)):
            held = offered if weights[offered] + rng.exponential() > weights[held] else held
        self.z, self.density = points[held], densities[held]


def sample_jointly(problem: Problem, surrogate: Surrogate, fitted: Draws) -> Draws:
    """`fitted` holds draws at the fitted hyperparameters, from which the chains set out."""
    rng, processes = problem.random("joint"), processes_of(surrogate)
    moves = [_tuned(process, rng) for process in processes]
    processes = [moved(process, move.mode) for process, move in zip(processes, moves, strict=True)]
    posterior = Posterior(problem, with_processes(surrogate, processes))
    start = posterior.space.to_normal(fitted.table().to_numpy())
    chains = [
        _Chain(surrogate, processes, posterior, z, posterior(z[None])[0])
        for z in rng.choice(start, _CHAINS)
    ]

    def sweep(mixture: Mixture, blocks: int) -> tuple[Floats, float]:
        accepted = []
        for chain in chains:
            for block in np.array_split(rng.permutation(len(moves)), blocks):
                accepted.append(chain.move_hyperparameters({i: moves[i] for i in block}, rng))
            chain.move_parameters(mixture, rng)
        rows = [np.concatenate([chain.z, *map(_position, chain.processes)]) for chain in chains]
        return np.array(rows), float(np.mean(accepted))

    # The joint posterior is the wider one, so the first proposals are spread out.
    narrow = fit_mixture(start, 8, rng)
    mixture = narrow.blend(replace(narrow, factors=1.5 * narrow.factors), 0.5)
    trial, acceptance = zip(*(sweep(mixture, 1) for _ in range(_WARM_UP)), strict=True)
    mixture = mixture.blend(fit_mixture(np.vstack(trial)[:, : posterior.dimension], 2, rng), 0.3)
    blocks = int(np.clip(round((np.log(np.mean(acceptance) + 0.01) / 0.35) ** 2), 1, len(moves)))
    rows: list[Floats] = []

    def advance(steps: int) -> Floats:
        rows.extend(sweep(mixture, blocks)[0] for _ in range(steps))
        values = np.vstack(rows)
        values[:, : posterior.dimension] = posterior.space.from_normal(
            values[:, : posterior.dimension]
        )
        return values.reshape(len(rows), _CHAINS, -1).swapaxes(0, 1)

    sampler = problem.study.sampler
    values, _ = extend_until_converged(advance, sampler.ess, sampler.max_draws, chains=_CHAINS)
    return Draws([*posterior.space.names, *_names(problem, processes)], values)


def _names(problem: Problem, processes: list[GaussianProcess]) -> list[str]:
    names = []
    for number, process in enumerate(processes, 1):
        extra = process.inputs.shape[1] - len(problem.space.names)
        inputs = [*(f"coordinate{i + 1}" for i in range(extra)), *problem.space.names]
        own = [*(f"length_{name}" for name in inputs), "variance", "trend"]
        names += [f"gp{number}_log_{name}" for name in own]
    return names
