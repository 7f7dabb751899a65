"""Two independent teams of Markov chains on emcee, run until they converge and agree."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import emcee
import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.limits import MOST_MISSED
from stochcal.sampling.diagnostics import diagnose
from stochcal.sampling.modes import explore, merged, with_modes_near
from stochcal.sampling.moves import MixtureMove
from stochcal.sampling.population import LogDensity, Population
from stochcal.sampling.scan import outliers
from stochcal.sampling.teams import TEAM_CHAINS, Team

CHAINS = 2 * TEAM_CHAINS
_FIRST_LOOK, _SHORTEST_CHAIN = 70, 200
_MOST_JUMPS = 24
# Below this acceptance, chains need local steps from the outset.
_HOPELESS = 0.04
# For each attempt: the trial draws in a round of adaptation, for each particle; the effort in local
# steps; and by how many times chains may be too slow.
_ATTEMPTS = ((3, 0, 4), (8, 1, 6), (12, 3, 12), (18, 9, np.inf))
_MOST_KEPT = 4000


@dataclass(frozen=True)
class Sample:
    draws: Floats
    """Chain × draw × value: converged, or those of the last attempt."""
    missed: float
    """The largest share of one team's draws that lie where the other never went."""
    log_evidence: float
    log_evidence_sd: float

    @property
    def teams_agree(self) -> bool:
        return self.missed <= MOST_MISSED


def population_size(dimension: int) -> int:
    return int(np.clip(50 * dimension, 400, 3000))


def sample(
    posterior: LogDensity,
    dimension: int,
    rng: np.random.Generator,
    *,
    ess: float,
    most_draws: int,
    mode_starts: Floats | None = None,
    scanned: int = 0,
    readout: Callable[[Floats], Floats] = np.asarray,
) -> Sample:
    """`readout` takes points to the values that are returned, and whose convergence is judged.

    The prior of the first `scanned` coordinates is searched for narrow modes. Unless that finds
    one, it changes no draw.
    """
    size, (scanning, *own) = population_size(dimension), rng.spawn(3)
    populations = [explore(posterior, dimension, size, each, mode_starts) for each in own]
    if scanned:
        starts = outliers(posterior, scanned, np.median(populations[0].points, axis=0), scanning)
        populations = [with_modes_near(posterior, each, starts, scanning) for each in populations]
    for trials, effort, patience in _ATTEMPTS:
        teams = [
            Team(posterior, p, trials * size, each, effort > 0)
            for p, each in zip(populations, own, strict=True)
        ]
        attempt = _Attempt(posterior, teams, effort, readout, rng)
        draws, shortfall = extend_until_converged(attempt.advance, ess, most_draws, patience)
        found, populations = attempt.result(draws)
        if (shortfall < 1 and found.teams_agree) or draws.shape[1] >= most_draws:
            break
        # Slow chains have found what their proposals missed, and the next ones adapt to it.
        if not found.teams_agree:
            pairs = zip(populations, populations[::-1], own, strict=True)
            populations = [merged(posterior, *each) for each in pairs]
    return found


def extend_until_converged(
    advance: Callable[[int], Floats],
    ess: float,
    most_draws: int,
    patience: float = np.inf,
    chains: int = CHAINS,
) -> tuple[Floats, float]:
    """Call `advance(steps)`, which returns all draws so far, until the diagnostics pass.

    Stops early if the chains look set to need `patience` times the length of good ones, or if
    longer ones have stalled. Returns the draws and their shortfall.
    """
    good = max(_SHORTEST_CHAIN, 1.4 * ess / chains)
    length, steps, was_hopeless = 0, min(_FIRST_LOOK, most_draws), False
    while True:
        draws = advance(steps)
        length += steps
        shortfall = float(diagnose(draws).shortfall(ess).max())
        shortfall = max(shortfall, min(_SHORTEST_CHAIN, most_draws) / (length + 1))
        is_hopeless = length * shortfall > 2 * most_draws
        if shortfall < 1 or length >= most_draws or length * shortfall > patience * good:
            return draws, shortfall
        if is_hopeless and was_hopeless:
            return draws, shortfall
        steps = min(int(length * np.clip(1.1 * shortfall - 1, 0.2, 2)) + 1, most_draws - length)
        was_hopeless = is_hopeless


class _Attempt:
    def __init__(
        self,
        posterior: LogDensity,
        teams: list[Team],
        effort: float,
        readout: Callable[[Floats], Floats],
        rng: np.random.Generator,
    ) -> None:
        self.teams, self.readout, self.rng = teams, readout, rng
        acceptance = min(team.proposer.acceptance for team in teams)
        jumps = int(np.clip(np.ceil(1.5 / acceptance), 2, _MOST_JUMPS))
        effort = max(effort, acceptance < _HOPELESS)
        move = MixtureMove(teams, jumps, effort * np.clip(0.015 / acceptance**2, 0.3, 2), rng)
        first, second = (team.starts() for team in teams)
        self.start = first.join(second)
        self.sampler = emcee.EnsembleSampler(
            CHAINS, self.start.points.shape[1], posterior, moves=move, vectorize=True
        )

    def advance(self, steps: int) -> Floats:
        """`readout` of all the draws so far: chain × draw × value."""
        sampler, start = self.sampler, self.start
        sampler.run_mcmc(
            None if sampler.iteration else emcee.State(start.points, start.log_posterior),
            steps,
            skip_initial_state_check=True,
            progress=True,
            progress_kwargs={"desc": "sampling", "delay": 10, "leave": False, "disable": None},
        )
        values = self.readout(sampler.get_chain(flat=True))
        return values.reshape(sampler.iteration, CHAINS, -1).swapaxes(0, 1)

    def result(self, draws: Floats) -> tuple[Sample, list[Population]]:
        """And some of each team's draws, as a population."""
        visited, variances = [], []
        halves = (np.hsplit(x, 2) for x in (self.sampler.get_chain(), self.sampler.get_log_prob()))
        for team, points, values in zip(self.teams, *halves, strict=True):
            own = Population(np.vstack(points), values.ravel(), 1, hotter=team.population.hotter)
            own = own.take(self.rng.permutation(values.size)[:_MOST_KEPT])
            evidence, variance = team.log_evidence(own)
            visited.append(replace(own, log_evidence=evidence))
            variances.append(variance)
        first, second = (each.log_evidence for each in visited)
        missed = max(self.teams[0].missed(*visited), self.teams[1].missed(*visited[::-1]))
        sd = max(np.sqrt(sum(variances)), abs(first - second)) / 2
        return Sample(draws, missed, (first + second) / 2, float(sd)), visited
