"""The groups of `posterior.nc` beside the posterior itself, as ArviZ names them."""

import numpy as np

from stochcal.core.arrays import in_batches
from stochcal.data.tables.names import TRIALS
from stochcal.data.transforms import log_slopes
from stochcal.inference.draws import Draws, Group
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.surrogates.protocol import Surrogate

# Past so many values, the two groups with a value for each draw and observation keep fewer draws.
_MOST_VALUES, _FEWEST_DRAWS, _VALUES_AT_ONCE = 2_000_000, 8, 100_000
_PRIOR_DRAWS = 1000


def arviz_groups(problem: Problem, surrogate: Surrogate, draws: Draws) -> dict[str, Group]:
    """The observations are one variable, `y`, in their table's order and units."""
    posterior, rng = Posterior(problem, surrogate), problem.random("groups")
    model, likelihood, (chains, length, _) = (
        posterior.model,
        posterior.likelihood,
        draws.values.shape,
    )
    count, order = len(model.values), np.argsort(model.points.index)
    kept = np.arange(0, length, -(-length // max(_MOST_VALUES // (chains * count), _FEWEST_DRAWS)))
    points = draws.values[:, kept][..., [*map(draws.names.index, posterior.space.names)]]
    points = points.reshape(chains * len(kept), -1)
    batches = [*map(posterior.split, in_batches(points, count, _VALUES_AT_ONCE))]
    observations = problem.observations
    left_out = np.hstack([likelihood.left_out(*each) for each in batches])[order]
    left_out += log_slopes(problem.study, observations)[:, None]
    fresh = np.hstack([likelihood.fresh(*each, rng) for each in batches])
    fresh = model.in_users_units(fresh)[order]
    is_counted = observations["state"].map(lambda state: problem.study.error_of(state).is_of_counts)
    fresh = np.where(is_counted.to_numpy()[:, None], fresh.round(), fresh)

    keys = model.points.iloc[order].filter([*surrogate.grid.columns, TRIALS])
    of_data = {"observation": np.arange(count)}
    of_draws = {"chain": np.arange(chains), "draw": kept} | of_data
    prior = posterior.space.from_normal(rng.standard_normal((_PRIOR_DRAWS, posterior.dimension)))
    prior[:, : len(problem.space.names)] = problem.space.draw(_PRIOR_DRAWS, rng)
    columns = dict(zip(posterior.space.names, prior.T[:, None], strict=True))
    return {
        "observed_data": Group(of_data, {"y": observations["value"].to_numpy()}, keys),
        "log_likelihood": Group(of_draws, {"y": left_out.T.reshape(chains, len(kept), -1)}, keys),
        "posterior_predictive": Group(
            of_draws, {"y": fresh.T.reshape(chains, len(kept), -1)}, keys
        ),
        "prior": Group.of_chains(columns | problem.space.arguments.remainders(columns)),
    }
