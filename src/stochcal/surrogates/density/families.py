"""The families that model the observations' density, and which of them a study can afford."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.storage import stored
from stochcal.surrogates.density.examples import Examples, Runs
from stochcal.surrogates.density.mixture import fit_mixtures
from stochcal.surrogates.density.regression import best_neighbourhood
from stochcal.surrogates.density.residuals import fit_residual_networks
from stochcal.surrogates.density.scale import POWERS
from stochcal.surrogates.density.series import fit_series

GAUSSIAN, NETWORKS = "gaussian", ("network", "series", "guided")
_MOST_OBSERVATIONS, _MOST_IN_A_MIXTURE = 1000, 16
_VALUES_AT_ONCE = 40_000


class Density(Protocol):
    def log_probability(self, inputs: Floats, values: Floats) -> Floats:
        """Sets × variants, for `inputs` of that shape and a row of `values` for each set."""

    def normal_scores(self, inputs: Floats, data: Floats) -> Floats:
        """Rows of `inputs` × observations: each one's quantile, given those before it, as a z."""


@stored("family", "name transform members")
class Family:
    name: str
    transform: str
    members: tuple[Density, ...]
    """Each was fitted without one fold of the runs."""

    def log_likelihood(self, inputs: Floats, data: Floats) -> Floats:
        count = min(len(inputs) * len(data) // _VALUES_AT_ONCE + 1, len(inputs))
        found = [
            [member.log_probability(own[None], data[None])[0] for member in self.members]
            for own in np.array_split(inputs, count)
        ]
        return np.hstack(found).mean(axis=0)


def suitable_families(named: str | None, runs: Runs) -> list[str]:
    """The Gaussian emulator, then the others from the cheapest."""
    names = [GAUSSIAN]
    if len(runs.model.values) <= _MOST_OBSERVATIONS:
        is_small = runs.arrangement[1].shape[1] <= _MOST_IN_A_MIXTURE
        names += ["regression", *["mixture"] * is_small, *NETWORKS[: 2 if is_small else None]]
    if named and named not in names:
        raise StudyError(
            f"`family: {named}` does not suit these observations: choose among {', '.join(names)}"
        )
    return [named] if named else names


def fit_families(
    examples: Examples, names: list[str], folds: int, steps: int, rng: np.random.Generator
) -> list[Family]:
    near, seed = best_neighbourhood(examples), int(rng.integers(2**31))
    transform = next(name for name, power in POWERS.items() if power == near.power)
    fits: dict[str, Callable[[], Iterable[Density]]] = {
        "regression": lambda: map(near.fit, range(folds)),
        "mixture": lambda: fit_mixtures(near, folds, seed),
        "network": lambda: fit_residual_networks(near, folds, steps // 4, seed),
        "series": lambda: fit_series(near, folds, steps, seed),
        "guided": lambda: fit_series(near, folds, steps, seed, guided=True),
    }
    return [Family(name, transform, tuple(fits[name]())) for name in names]
