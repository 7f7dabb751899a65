"""A team of chains: they share one population and one proposal, and nothing with other teams."""

from collections.abc import Iterator

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.sampling.bridge import log_normaliser
from stochcal.sampling.population import LogDensity, Population
from stochcal.sampling.proposer import Proposer
from stochcal.sampling.reparameterisation import Reparameterisation

TEAM_CHAINS = 8
_BATCH = 1024


class Team:
    """Its points are in the posterior's own coordinates, though its mixture is not."""

    def __init__(
        self,
        posterior: LogDensity,
        population: Population,
        trials: int,
        rng: np.random.Generator,
        has_failed: bool = False,
    ) -> None:
        self.population, self.rng = population, rng
        self.coordinates, straight = Reparameterisation.of(posterior, population)
        self.proposer = Proposer.adapted(
            self.coordinates.posterior, straight, trials, rng, has_failed
        )
        self._log_weights: list[Floats] = []

    def starts(self) -> Population:
        return self.population.take(self.rng.permutation(len(self.population.points))[:TEAM_CHAINS])

    def proposals(self, jumps: int) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each step: points, log posteriors and log weights, each jumps × chains."""
        steps = max(1, _BATCH // (jumps * TEAM_CHAINS))
        for batch in self.proposer.stream(steps * jumps * TEAM_CHAINS):
            self._log_weights.append(batch.log_weights)
            points, log_jacobian = self.coordinates.inverse(batch.points)
            found = points, batch.log_posterior - log_jacobian, batch.log_weights
            yield from zip(
                *(x.reshape(steps, jumps, TEAM_CHAINS, *x.shape[1:]) for x in found), strict=True
            )

    def log_density(self, points: Floats) -> Floats:
        straight = self.coordinates.forward(points)
        return self.proposer.mixture.log_density(straight) - self.coordinates.inverse(straight)[1]

    def step(self, points: Floats) -> Floats:
        """A local move that leaves the proposal invariant."""
        moved = self.proposer.mixture.step(self.coordinates.forward(points), self.rng)
        return self.coordinates.inverse(moved)[0]

    def log_weights(self, draws: Population) -> Floats:
        return draws.log_posterior - self.log_density(draws.points)

    def missed(self, own: Population, others: Population) -> float:
        """The share of another team's draws that outweigh all that this one has come across."""
        most = max(each.max() for each in (self.log_weights(own), *self._log_weights))
        return float(np.mean(self.log_weights(others) > most + 1))

    def log_evidence(self, own: Population) -> tuple[float, float]:
        """And its variance."""
        return log_normaliser(np.hstack(self._log_weights), self.log_weights(own))
