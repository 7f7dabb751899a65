"""The posterior of a study whose experiments have parameters of their own, as groups."""

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.inference.posterior import Posterior
from stochcal.parameters.blocks import Hierarchy
from stochcal.parameters.space import design_scale
from stochcal.sampling.gibbs import Groups
from stochcal.surrogates.experiments import ProductLikelihood

_STEP = 1e-4


def groups_of(posterior: Posterior) -> Groups | None:
    """None unless some parameter has a value for each of several experiments."""
    likelihood, space = posterior.likelihood, posterior.space
    if not isinstance(likelihood, ProductLikelihood):
        return None
    experiments = likelihood.surrogate.experiments
    if not (own := experiments.columns[:, np.ptp(experiments.columns, axis=0) > 0]).size:
        return None
    every = np.arange(posterior.dimension)
    blocks = [
        (block, every[columns], every[columns][block.count :])
        for block, columns in zip(space.blocks, space.columns, strict=True)
        if isinstance(block, Hierarchy)
    ]

    def log_likelihoods(z: Floats) -> Floats:
        theta, values = posterior.split(space.from_normal(z))
        allowed = np.column_stack([*map(posterior.run_space.allows, experiments.settings(theta))])
        return np.where(allowed, likelihood.by_experiment(theta, values), -np.inf)

    @np.errstate(all="ignore")
    def centred(z: Floats) -> tuple[Floats, Floats]:
        found, log_jacobians = z.copy(), np.zeros((len(z), len(own)))
        for block, columns, values in blocks:
            steps = np.multiply.outer([0, _STEP, -_STEP], np.isin(columns, values))
            each = block.from_normal(np.vstack([z[:, columns] + step for step in steps]))
            found[:, values], up, down = np.split(
                design_scale(each[:, block.count :], space.logged[values]), 3
            )
            log_jacobians += np.log(np.maximum((up - down) / (2 * _STEP), 1e-300))
        return found, log_jacobians

    @np.errstate(all="ignore")
    def uncentred(points: Floats) -> Floats:
        z = points.copy()
        for block, columns, values in blocks:
            numbers = block.numbers.from_normal(points[:, columns[: block.count]])
            natural = np.exp(points[:, values]) if block.own.logged else points[:, values]
            z[:, values] = np.nan_to_num(block.family(numbers).to_normal(natural))
        return z

    numbers: list[Integers] = [columns[: block.count] for block, columns, _ in blocks]
    of_theta = every[: len(posterior.parameters.names)]
    shared = np.setdiff1d(of_theta, np.concatenate([own.ravel(), *numbers]))
    of_states = (
        np.flatnonzero(np.isin(space.names, [*state.nuisances.priors]))
        for state in posterior.model.states.values()
    )
    in_turn = [columns for columns in (shared, *of_states) if len(columns)]
    return Groups(log_likelihoods, own, numbers, in_turn, centred, uncentred)
