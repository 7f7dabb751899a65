"""The four predictions: of the simulator, the discrepancy, the field and an observation."""

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.data.grid import locate
from stochcal.data.points import default_points, with_sd
from stochcal.data.transforms import TRANSFORMS
from stochcal.inference.draws import Draws
from stochcal.inference.posterior import Posterior
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.protocol import FieldDraws
from stochcal.problem import Problem
from stochcal.problem.settings import as_columns
from stochcal.surrogates.experiments import of_one_run
from stochcal.surrogates.protocol import Surrogate

QUANTITIES = ("simulator", "discrepancy", "field", "observation")
_VALUES_HELD = 20_000_000
_VALUES_AT_ONCE = 400_000


def predict(
    problem: Problem, surrogate: Surrogate, draws: Draws, points: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Means, sds and 95% intervals: by default on the whole grid and at the study's `predict`."""
    grid, columns = surrogate.grid, list(surrogate.grid.columns)
    if points is None:
        points = default_points(grid, problem.study.predict, surrogate.is_scattered)
    points = with_sd(grid, points, "the points", surrogate.is_scattered)
    tables = []
    for quantity, values in predictive_draws(problem, surrogate, draws, points).items():
        lower, upper = np.quantile(values, [0.025, 0.975], axis=1)
        moments = {"mean": values.mean(axis=1), "sd": values.std(axis=1, ddof=1)}
        summary = pd.DataFrame({"quantity": quantity, **moments, "lower": lower, "upper": upper})
        tables.append(pd.concat([points[columns], summary], axis=1))
    return pd.concat(tables, ignore_index=True)


def simulator_at(
    problem: Problem,
    surrogate: Surrogate,
    parameters: pd.DataFrame,
    points: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The simulator's mean at given parameters, the emulator's `sd` for it, and `replicate_sd`.

    The observations play no part. The values are NaN where the model fails, or leaves the
    domain of its transform.
    """
    problem, surrogate = problem.per_run, of_one_run(surrogate)
    grid, space = surrogate.grid, problem.space
    needed = set(space.arguments.names) - {
        *space.arguments.fixed,
        *(g[-1] for g in space.arguments.shares),
    }
    if missing := [name for name in space.arguments.names if name in needed - set(parameters)]:
        raise StudyError(f"the parameters lack a value for {missing[0]!r}")
    names = [name for name in space.arguments.names if name in parameters]
    theta = as_columns(parameters[names], space.arguments, "the parameters")[space.names].to_numpy(
        float
    )
    if not np.isfinite(theta).all() or (theta[:, problem.space.logged] <= 0).any():
        raise StudyError("parameters must be finite, and positive if they are on the log scale")
    located = locate(grid, grid if points is None else points, anywhere=surrogate.is_scattered)
    layout = Layout.of(grid, located)
    found = surrogate.summarise(problem.study, layout, theta)
    mean, sd, replicate_sd = found[:, np.argsort(layout.points.index)].mT
    taken = {*grid.columns, "mean", "sd", "replicate_sd"}
    table = parameters[names].rename(columns={name: f"{name} (parameter)" for name in taken})
    table = table.merge(layout.points.sort_index()[grid.columns], how="cross")
    return table.assign(mean=mean.ravel(), sd=sd.ravel(), replicate_sd=replicate_sd.ravel())


def predictive_draws(
    problem: Problem, surrogate: Surrogate, draws: Draws, points: pd.DataFrame
) -> dict[str, Floats]:
    """`quantities_at` as many evenly spaced draws as memory allows."""
    count = int(np.clip(_VALUES_HELD // (len(problem.observations) + len(points)), 200, 2000))
    return quantities_at(
        problem, surrogate, draws.thinned(count), points, problem.random("predict")
    )


def quantities_at(
    problem: Problem,
    surrogate: Surrogate,
    rows: pd.DataFrame,
    points: pd.DataFrame,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Each quantity, points × draws, in the user's units; δ alone stays transformed.

    A point's own `sd` is the error of its observation. A transform carries it by the slope at the
    point's `value`, as in the likelihood, or without one by the slope at the field.
    """
    posterior = Posterior(problem, surrogate)
    grid, model = surrogate.grid, posterior.model
    both = pd.concat([model.points[grid.columns], points[grid.columns]], ignore_index=True)
    layout = Layout.of(grid, locate(grid, both, anywhere=surrogate.is_scattered))
    place = np.argsort(layout.points.index)
    observed, wanted = np.split(place, [len(model.points)])
    stated = points.reindex(columns=["value", "sd"]).to_numpy(float).T[..., None]
    states = layout.points.iloc[wanted].groupby("state").indices
    draw_field = posterior.likelihood.field_sampler(layout, observed, rng)

    chosen, count = rows[posterior.space.names].to_numpy(), len(rows)
    out = np.empty((len(QUANTITIES), len(points), count))
    batches = min(-(-count * len(both) // _VALUES_AT_ONCE), max(count // 8, 1))
    for batch in np.array_split(np.arange(count), batches):
        drawn = FieldDraws(*(each[wanted] for each in draw_field(*posterior.split(chosen[batch]))))
        out[:, :, batch] = _quantities(problem, drawn, states, *stated)
    return dict(zip(QUANTITIES, out, strict=True))


def _quantities(
    problem: Problem, drawn: FieldDraws, states: dict[str, Integers], value: Floats, sd: Floats
) -> Floats:
    """The four `QUANTITIES`, each points × batch. `value` and `sd` are a point's own, or NaN."""
    field, read = problem.hooks.bounded(drawn.field, problem.observations)
    found = np.array([drawn.simulator, drawn.delta, field, read])
    for name, rows in states.items():
        transform = TRANSFORMS[problem.study.transform_of(name)]
        found[2, rows] = transform.back(field[rows])
        level = np.where(np.isnan(value[rows]), found[2, rows], value[rows])
        own = transform.predicted_sd(level, sd[rows])
        own = np.hypot(
            np.where(np.isnan(sd[rows]), drawn.error_sd[rows], own), drawn.relative_sd[rows]
        )
        found[3, rows] = transform.back(read[rows] + own * drawn.standard_error[rows])
    found[2:] = np.where(np.isnan(drawn.outside), found[2:], drawn.outside)
    found[3] = np.where(np.isnan(drawn.counted), found[3], drawn.counted)
    return found
