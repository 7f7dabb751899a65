"""Metropolis within Gibbs, for many groups that are independent given a few shared coordinates.

All groups move at once, for one evaluation. Their prior's numbers move both with the groups' values
held, and with their normal scores held (Yu & Meng 2011), so strong data and funnels both mix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.sampling.mixture import Mixture, fit_mixture
from stochcal.sampling.population import NOWHERE, log_prior, resample

WALKERS = 64
_COOLING, _SWEEPS_A_STAGE, _MOST_STAGES = 2.5, 2, 30
_FEWEST_STAGES, _MOST_LEARNT_FROM = 10, 40
# Weaker correlations with the shared coordinates may be chance, and following those slows a move.
_CORRELATED = 0.5
_DRAWN_SHARE = 0.6


@dataclass(frozen=True)
class Groups:
    """A posterior with a standard normal prior. Points are rows."""

    log_likelihoods: Callable[[Floats], Floats]
    """Points × groups."""
    own: Integers
    """Groups × the coordinates that only that group's likelihood has."""
    numbers: list[Integers]
    """Those of each hierarchical prior, which no likelihood has but through the groups' values."""
    blocks: list[Integers]
    """The shared coordinates, in sets that move in turn. All at once, they would seldom move."""
    centred: Callable[[Floats], tuple[Floats, Floats]]
    """The points with the groups' values for their scores, and each group's log Jacobian."""
    uncentred: Callable[[Floats], Floats]

    @cached_property
    def shared(self) -> Integers:
        return np.concatenate([self.own[0, :0], *self.blocks])

    @property
    def dimension(self) -> int:
        return self.own.size + len(self.shared) + sum(map(len, self.numbers))


@dataclass
class State:
    z: Floats
    centred: Floats
    log_jacobians: Floats
    log_likelihoods: Floats

    def take(self, rows: Integers) -> State:
        return State(*(own[rows] for own in vars(self).values()))


class Walkers:
    """A team, which adapts its proposals to its own past alone."""

    def __init__(self, groups: Groups, rng: np.random.Generator) -> None:
        self.groups, self.rng, self.power = groups, rng, 1.0
        self.state = self._from_prior()
        self.hotter: list[Floats] = []

    def anneal(self) -> None:
        """Only roughly, and with the worst dropped as it goes: warming up must follow."""
        typical = np.median(self.state.log_likelihoods.max(axis=0) - self.state.log_likelihoods)
        stages = int(
            np.clip(np.log(typical + 1) / np.log(_COOLING) + 3, _FEWEST_STAGES, _MOST_STAGES)
        )
        past = [self.state]
        for self.power in _COOLING ** np.arange(1.0 - stages, 1):
            self.hotter.append(self.state.z.copy())
            self.adapt(past)
            past = self.sweeps(_SWEEPS_A_STAGE)
            self._drop_stragglers()
        self.adapt(past)

    def warm_up(self, rounds: tuple[int, ...]) -> None:
        for count in rounds:
            self.learn_from(self.sweeps(count))

    def learn_from(self, past: list[State]) -> None:
        self.adapt(past[len(past) // 2 :][-_MOST_LEARNT_FROM:])
        self._drop_stragglers()

    def sweeps(self, count: int) -> list[State]:
        found = []
        for _ in range(count):
            self._move_groups(self._from_their_fits)
            is_turn = self.rng.random() < 0.5
            self._move_groups(self._from_their_prior if is_turn else self._from_their_fits)
            for columns, mixture in self.of_numbers:
                self._move(*self._stepped(self.state.centred, columns, mixture), True, False)
            if self.of_numbers:
                self._move(*self._with_scores_held(), False)
            for block in self.of_shared:
                self._move(*self._along_the_regression(*block), True)
            found.append(self.state.take(np.arange(WALKERS)))
        return found

    def adapt(self, past: list[State]) -> None:
        groups, rng = self.groups, self.rng
        points = np.vstack([state.centred for state in past])
        points = points + 1e-6 * (points.std(axis=0) + 1e-3) * rng.standard_normal(points.shape)
        shared, offsets = points[:, groups.shared], points - points.mean(axis=0)
        self.slopes = np.linalg.lstsq(offsets[:, groups.shared], offsets)[0]
        """Of every centred coordinate on the shared ones."""
        self.slopes *= (shared @ self.slopes).std(axis=0) > _CORRELATED * points.std(axis=0)
        rest = points - shared @ self.slopes
        self.of_groups = [fit_mixture(rest[:, own], 2, rng) for own in groups.own]
        self.of_numbers = [(own, fit_mixture(points[:, own], 2, rng)) for own in groups.numbers]
        self.of_shared = [(own, fit_mixture(points[:, own], 3, rng)) for own in groups.blocks]

    def _from_prior(self) -> State:
        """Each group is drawn again until it is possible."""
        groups = self.groups
        state = self._at(self.rng.standard_normal((WALKERS, groups.dimension)))
        for _ in range(30):
            if (is_possible := np.isfinite(state.log_likelihoods)).all():
                break
            z, fresh = state.z.copy(), self.rng.standard_normal(state.z.shape)
            z[:, groups.own] = np.where(
                is_possible[..., None], z[:, groups.own], fresh[:, groups.own]
            )
            state = self._at(np.where(is_possible.any(axis=1)[:, None], z, fresh))
        if len(possible := np.flatnonzero(np.isfinite(state.log_likelihoods).all(axis=1))) < 8:
            raise StudyError(NOWHERE)
        return state.take(np.resize(possible, WALKERS))

    def _drop_stragglers(self) -> None:
        """Those far below the rest, which a walker of the posterior would never be."""
        heights = self.power * self.state.log_likelihoods.sum(axis=1) + log_prior(self.state.z)
        least = np.quantile(heights, 0.75) - 5 * np.sqrt(self.groups.dimension / 2) - 5
        self.state = self.state.take(resample(special.softmax(np.minimum(heights, least)), 0.5))

    def _at(self, z: Floats, log_likelihoods: Floats | None = None) -> State:
        found = self.groups.log_likelihoods(z) if log_likelihoods is None else log_likelihoods
        return State(z, *self.groups.centred(z), found)

    def _at_centred(self, centred: Floats, log_likelihoods: Floats | None = None) -> State:
        """A value too far out for its prior to reach is impossible."""
        state, own = self._at(self.groups.uncentred(centred), log_likelihoods), self.groups.own
        is_reached = np.isclose(state.centred[:, own], centred[:, own], rtol=1e-7, atol=1e-12)
        state.log_likelihoods = np.where(is_reached.all(axis=2), state.log_likelihoods, -np.inf)
        return state

    def _from_their_fits(self) -> tuple[State, Floats]:
        """The proposal, and for each group the log ratio of all but its likelihood."""
        now, own = self.state, self.groups.own
        shift = now.centred[:, self.groups.shared] @ self.slopes
        centred, ratios = now.centred.copy(), np.empty(now.log_likelihoods.shape)
        for group, (columns, mixture) in enumerate(zip(own, self.of_groups, strict=True)):
            moved, ratios[:, group] = self._stepped(centred - shift, columns, mixture)
            centred[:, columns] = (moved + shift)[:, columns]
        new = self._at_centred(centred)
        ratios += (now.z[:, own] ** 2 - new.z[:, own] ** 2).sum(axis=2) / 2
        return new, ratios + now.log_jacobians - new.log_jacobians

    def _from_their_prior(self) -> tuple[State, Floats]:
        """Crank-Nicolson steps of any length, for where the prior is the narrower."""
        z, own = self.state.z.copy(), self.groups.own
        length = np.exp(self.rng.uniform(-2.5, 1, (WALKERS, len(own), 1))).clip(max=1)
        noise = self.rng.standard_normal(z[:, own].shape)
        z[:, own] = np.sqrt(1 - length**2) * z[:, own] + length * noise
        return self._at(z), np.zeros(1)

    def _move_groups(self, propose: Callable[[], tuple[State, Floats]]) -> None:
        with np.errstate(invalid="ignore"):
            now, (new, ratios), own = self.state, propose(), self.groups.own
            moved = self._accepts(self.power * (new.log_likelihoods - now.log_likelihoods) + ratios)
        for before, after in ((now.z, new.z), (now.centred, new.centred)):
            before[:, own] = np.where(moved[..., None], after[:, own], before[:, own])
        now.log_jacobians[moved] = new.log_jacobians[moved]
        now.log_likelihoods[moved] = new.log_likelihoods[moved]

    def _stepped(
        self, points: Floats, columns: Integers, mixture: Mixture
    ) -> tuple[Floats, Floats]:
        """The points with these columns moved, and the log ratio of the proposal's densities.

        A draw from the mixture, or else a random walk, which can leave a mixture that lags.
        """
        rng, before, moved = self.rng, points[:, columns], points.copy()
        first, second = np.split(mixture.draw(2 * WALKERS, rng), 2)
        is_drawn, length = (
            rng.random(WALKERS) < _DRAWN_SHARE,
            np.exp(rng.uniform(-1.5, 0.5, (WALKERS, 1))),
        )
        moved[:, columns] = np.where(is_drawn[:, None], first, before + length * (first - second))
        densities = mixture.log_density(np.vstack([before, first]))
        return moved, np.where(is_drawn, densities[:WALKERS] - densities[WALKERS:], 0)

    def _with_scores_held(self) -> tuple[Floats, Floats]:
        """Each walker moves the numbers of one prior."""
        points, ratios = zip(
            *(self._stepped(self.state.z, *each) for each in self.of_numbers), strict=True
        )
        chosen = self.rng.integers(len(points), size=WALKERS), np.arange(WALKERS)
        return np.array(points)[chosen], np.array(ratios)[chosen]

    def _along_the_regression(self, columns: Integers, mixture: Mixture) -> tuple[Floats, Floats]:
        """In half the walkers the rest follows the shared coordinates, by a shear."""
        now, shared = self.state.centred, self.groups.shared
        moved, ratio = self._stepped(now, columns, mixture)
        follows = self.rng.random((WALKERS, 1)) < 0.5
        return np.where(follows, now + (moved - now)[:, shared] @ self.slopes, moved), ratio

    def _move(self, points: Floats, ratio: Floats, is_centred: bool, is_felt: bool = True) -> None:
        """One Metropolis step of whole walkers. Unless it `is_felt`, no likelihood changes."""
        now = self.state
        with np.errstate(invalid="ignore"):
            known = None if is_felt else now.log_likelihoods
            new = self._at_centred(points, known) if is_centred else self._at(points)
            each = self.power * (new.log_likelihoods - now.log_likelihoods)
            each += now.log_jacobians - new.log_jacobians if is_centred else 0
            moved = self._accepts(each.sum(axis=1) + log_prior(new.z) - log_prior(now.z) + ratio)
        for before, after in zip(vars(now).values(), vars(new).values(), strict=True):
            before[moved] = after[moved]

    def _accepts(self, log_ratios: Floats) -> Flags:
        return np.isfinite(log_ratios) & (
            log_ratios + self.rng.exponential(size=log_ratios.shape) > 0
        )
