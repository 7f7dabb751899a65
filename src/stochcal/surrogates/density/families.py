"""The families that model the observations' density, and which of them a study can afford."""

from collections.abc import Callable
from functools import partial
from itertools import islice, product
from typing import Protocol

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.storage import stored
from stochcal.core.threads import in_threads
from stochcal.surrogates.density.examples import Examples, Runs
from stochcal.surrogates.density.mixture import best_components, fit_mixture_of_residuals
from stochcal.surrogates.density.regression import best_neighbourhood
from stochcal.surrogates.density.residuals import fit_residual_network
from stochcal.surrogates.density.scale import POWERS
from stochcal.surrogates.density.series import series_fitter

GAUSSIAN, NETWORKS = "gaussian", ("network", "series", "guided")
_MOST_OBSERVATIONS, _MOST_IN_A_MIXTURE = 1000, 16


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
        found = [member.log_probability(inputs[None], data[None])[0] for member in self.members]
        return np.mean(found, axis=0)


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
    examples: Examples,
    names: list[str],
    folds: int,
    steps: int,
    rng: np.random.Generator,
    cores: int,
) -> list[Family]:
    near, seed = best_neighbourhood(examples), int(rng.integers(2**31))
    transform = next(name for name, power in POWERS.items() if power == near.power)
    makers: dict[str, Callable[[], Callable[[int, np.random.Generator], Density]]] = {
        "regression": lambda: lambda fold, _: near.fit(fold),
        "mixture": lambda: partial(fit_mixture_of_residuals, near, best_components(near, rng)),
        "network": lambda: partial(fit_residual_network, near, steps // 4),
        "series": lambda: series_fitter(near, steps),
        "guided": lambda: series_fitter(near, steps, guided=True),
    }
    fits = [makers[name]() for name in names]

    def member(task: tuple[int, int]) -> Density:
        return fits[task[0]](task[1], np.random.default_rng([seed, *task]))

    members = iter(in_threads(member, product(range(len(names)), range(folds)), cores))
    return [Family(name, transform, tuple(islice(members, folds))) for name in names]
