"""The Metropolis-Hastings step that every chain takes on emcee."""

from collections.abc import Sequence

import emcee
import numpy as np

from stochcal.core.arrays import Flags, Floats
from stochcal.sampling.teams import Team


class MixtureMove(emcee.moves.Move):
    """Independence steps to the draws of each chain's own team, and then local ones."""

    def __init__(
        self, teams: Sequence[Team], jumps: int, local_steps: float, rng: np.random.Generator
    ) -> None:
        self.teams, self.local_steps, self.rng = teams, local_steps, rng
        self.proposals = zip(*(team.proposals(jumps) for team in teams), strict=True)
        self.weight: Floats | None = None

    def _by_team(self, method: str, points: Floats) -> Floats:
        pairs = zip(self.teams, np.split(points, len(self.teams)), strict=True)
        return np.concatenate([getattr(team, method)(own) for team, own in pairs])

    def propose(self, model: emcee.model.Model, state: emcee.State) -> tuple[emcee.State, Flags]:
        each = zip(*next(self.proposals), strict=True)
        candidates, densities, weights = (np.concatenate(own, axis=1) for own in each)
        if self.weight is None:
            self.weight = state.log_prob - self._by_team("log_density", state.coords)
        weight, chosen = self.weight, np.full(len(self.weight), -1)
        for jump, threshold in enumerate(weights + self.rng.exponential(size=weights.shape)):
            accepted = threshold > weight
            np.putmask(chosen, accepted, jump)
            np.putmask(weight, accepted, weights[jump])
        moved, chains = chosen >= 0, np.arange(len(chosen))
        points = np.where(moved[:, None], candidates[chosen, chains], state.coords)
        values = np.where(moved, densities[chosen, chains], state.log_prob)
        for _ in range(self.rng.poisson(self.local_steps)):
            proposed = self._by_team("step", points)
            found = model.log_prob_fn(proposed)
            weights = found - self._by_team("log_density", proposed)
            accepted = weights + self.rng.exponential(size=len(chains)) > weight
            points[accepted], values[accepted] = proposed[accepted], found[accepted]
            weight[accepted] = weights[accepted]
            moved |= accepted
        return emcee.State(points, log_prob=values), moved
