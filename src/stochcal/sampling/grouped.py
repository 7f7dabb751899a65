"""Two independent teams of Gibbs walkers, run until they converge."""

from collections.abc import Callable

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.sampling.bridge import log_normaliser
from stochcal.sampling.chains import Sample, extend_until_converged
from stochcal.sampling.gibbs import WALKERS, Groups, State, Walkers
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.population import log_prior

_WARM_UP, _ROUGH_WARM_UP = (6, 10, 14), (3,)
CHAINS = 8
_WALKERS_A_CHAIN = 2 * WALKERS // CHAINS
_BRIDGED = 1500
# By how many times each attempt may be too slow, before the walkers adapt again.
_PATIENCES = (16, 32, np.inf)


def sample_groups(
    groups: Groups,
    rng: np.random.Generator,
    *,
    ess: float,
    most_draws: int,
    readout: Callable[[Floats], Floats] = np.asarray,
) -> Sample:
    """A batch must be large to be cheap, so several walkers make up each chain."""
    teams = [Walkers(groups, own) for own in rng.spawn(2)]
    for team in teams:
        team.anneal()
        team.warm_up(_WARM_UP)
    swept: list[tuple[State, ...]] = []

    def points() -> Floats:
        return np.array([np.vstack([state.z for state in states]) for states in swept])

    def advance(steps: int) -> Floats:
        count = 2 * -(-steps // (2 * _WALKERS_A_CHAIN))
        swept.extend(zip(*(team.sweeps(count) for team in teams), strict=True))
        values = readout(np.concatenate(points()))
        values = values.reshape(2, len(swept) // 2, CHAINS, _WALKERS_A_CHAIN, -1)
        # All the earlier halves come first, so that split R-hat sees a drift.
        return values.transpose(2, 0, 3, 1, 4).reshape(CHAINS, -1, values.shape[-1])

    for patience in _PATIENCES:
        for team, past in zip(teams, zip(*swept, strict=True), strict=False):
            team.learn_from(list(past))
        swept.clear()
        draws, shortfall = extend_until_converged(advance, ess, most_draws, patience, CHAINS)
        if shortfall < 1 or draws.shape[1] >= most_draws:
            break
    return Sample(draws, 0, *_log_evidence(groups, points(), rng))


def rough_draws(groups: Groups, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Of the posterior, and of the last few stages on the way to it."""
    team = Walkers(groups, rng)
    team.anneal()
    team.warm_up(_ROUGH_WARM_UP)
    draws = np.vstack([state.z for state in team.sweeps(-(-count // WALKERS))])
    return rng.permutation(draws), np.vstack(team.hotter[-3:])


def _log_evidence(groups: Groups, swept: Floats, rng: np.random.Generator) -> tuple[float, float]:
    """Bridged from a mixture of one team's draws to the other's, in the better coordinates."""

    def bridged(is_centred: bool) -> tuple[float, float]:
        first, second = (
            rng.permutation(np.concatenate(half)).astype(float) for half in np.hsplit(swept, 2)
        )
        mixture = fit_mixture(groups.centred(first)[0] if is_centred else first, 4, rng)
        proposed = mixture.draw(_BRIDGED, rng)
        z = np.vstack([groups.uncentred(proposed) if is_centred else proposed, second[:_BRIDGED]])
        points, log_jacobians = groups.centred(z) if is_centred else (z, np.zeros(1))
        ratios = (groups.log_likelihoods(z) - log_jacobians).sum(axis=1) + log_prior(z)
        ratios -= mixture.log_density(points)
        is_reached = np.isclose(points[:_BRIDGED], proposed).all(axis=1)
        return log_normaliser(np.where(is_reached, ratios[:_BRIDGED], -np.inf), ratios[_BRIDGED:])

    found, variance = min(map(bridged, (False, True)), key=lambda each: each[1])
    return found, float(np.sqrt(variance))
