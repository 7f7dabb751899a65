"""What a surrogate would have been without some of its runs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.parallel import in_parallel
from stochcal.data.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.surrogates.density.examples import FOLDS, folds_of
from stochcal.surrogates.density.families import NETWORKS
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.emulator.default import Emulator
from stochcal.surrogates.emulator.fit import default_emulator
from stochcal.surrogates.koh import fit_koh
from stochcal.surrogates.protocol import Surrogate

# On problems with exact posteriors, networks are typically 0.3 away after 1,000 runs.
_NETWORK_VARIANCE = 0.3**2 * 1000


@dataclass(frozen=True)
class Jackknife:
    problem: Problem
    ensemble: Ensemble
    surrogate: Surrogate
    cores: int = 1

    @property
    def _fit(self) -> Callable[[Problem, Ensemble], Surrogate]:
        return fit_koh if self.ensemble.is_scattered else default_emulator

    @cached_property
    def whole(self) -> Surrogate:
        """The default method's. Another may leave out what no refit of its own would show."""
        problem = self.problem
        is_default = problem.study.method == "emulator" or self.ensemble.is_scattered
        return _undiscounted(self.surrogate if is_default else self._fit(problem, self.ensemble))

    @property
    def is_noisy(self) -> bool:
        return not isinstance(self.whole, Emulator) or self.whole.is_noisy

    @property
    def scale(self) -> float:
        """The whole's error over a part's difference from it.

        An average of noise moves little without a fold. An interpolation gets much worse.
        """
        return math.sqrt(FOLDS - 1) if self.is_noisy else 1

    @property
    def bias(self) -> float:
        """The distance that every refit shares, and that none can show."""
        pool = self.whole
        if not isinstance(pool, Pool):
            return 0
        is_network = [False, *(family.name in NETWORKS for family in pool.families)]
        share = pool.weights[is_network].sum() / pool.weights.sum()
        return math.sqrt(share * _NETWORK_VARIANCE / len(self.ensemble.values))

    def parts(self, distances: Floats) -> list[Surrogate]:
        """One without each fold of the settings, which are so far from the posterior."""
        folds, whole = folds_of(distances), self.whole

        def without(fold: int) -> Surrogate | None:
            try:
                return _undiscounted(self._fit(self.problem, self.ensemble.select(folds != fold)))
            except StudyError:  # Too few runs are left.
                return None

        if isinstance(whole, Pool) and not whole.weights[0]:
            return [*_members(whole, [whole.emulator] * FOLDS)]
        refitted = [*filter(None, in_parallel(without, range(FOLDS), self.cores))]
        return [*_members(whole, refitted)] if isinstance(whole, Pool) else refitted


def gaussian_emulator(surrogate: Surrogate) -> Emulator | None:
    """If it alone gives the likelihood."""
    if isinstance(surrogate, Pool) and surrogate.is_emulator:
        return surrogate.emulator
    return surrogate if isinstance(surrogate, Emulator) else None


def _undiscounted(surrogate: Surrogate) -> Surrogate:
    """The discount keeps a posterior near the runs, and so hides what lies just beyond them."""
    if isinstance(surrogate, Pool):
        return replace(surrogate, emulator=replace(surrogate.emulator, variance_limit=math.inf))
    if isinstance(surrogate, Emulator):
        return replace(surrogate, variance_limit=math.inf)
    return surrogate


def _members(pool: Pool, emulators: list) -> Iterator[Pool]:
    for fold, emulator in enumerate(emulators):
        own = (replace(f, members=(f.members[fold % len(f.members)],)) for f in pool.families)
        yield replace(pool, emulator=emulator, families=tuple(own))
