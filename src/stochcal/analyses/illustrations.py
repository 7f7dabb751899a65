"""Two of the lecture's ideas in pictures: KOH's weights, and the probabilistic solver."""

import numpy as np
import pandas as pd

from stochcal.analyses.section import Section
from stochcal.arrays import Floats
from stochcal.calibrate import converged_draws
from stochcal.figures.charts import Chart
from stochcal.figures.style import BLUE, GREEN, INK, ORANGE, legend, panels, styled
from stochcal.likelihood.kernels import kernel
from stochcal.methods.koh import KennedyOHagan, fit_koh
from stochcal.problem import Problem
from stochcal.simulators import jakstat, jakstat_exact
from stochcal.study.load import build_study

_RATE, _ERROR_SD, _DELTA_SD, _DELTA_LENGTH = 2.0, 0.03, 0.05, 0.3
_JAKSTAT = {"k1": 2, "k2": 0.7, "k3": 0.1, "k4": 0.18, "tau": 3.3, "x1_0": 200}


def koh_problem() -> Problem:
    """Twenty runs of exp(−θ s), each at one s, and six synthetic observations with s below 0.5."""
    rng = np.random.default_rng(3)
    run, rate, place = (
        np.arange(20),
        rng.permutation(np.linspace(0.5, 4, 20)),
        np.linspace(0, 1, 20),
    )
    seen = np.linspace(0.05, 0.5, 6)
    field = np.exp(-_RATE * seen) + _DELTA_SD * np.sin(9 * seen)
    tables = {
        "design": pd.DataFrame({"run": run, "rate": rate}),
        "outputs": pd.DataFrame({"run": run, "s": place, "value": np.exp(-rate * place)}),
    }
    keys = {
        "simulator": {"ensemble": tables},
        "observations": pd.DataFrame(
            {"s": seen, "value": rng.normal(field, _ERROR_SD), "sd": _ERROR_SD}
        ),
        "discrepancy": {"sd": _DELTA_SD, "length": _DELTA_LENGTH},
        "method": "koh",
    }
    return Problem(build_study(keys))


def koh_weights(
    problem: Problem, koh: KennedyOHagan, rate: float, places: Floats
) -> tuple[Floats, Floats]:
    """The field's mean at each place, as weights on the observations and on the runs.

    Both act on values less the mean of the runs.
    """
    (regression,), seen = koh.processes, len(problem.observations)
    every = np.append(problem.observations["s"], places)
    inputs = koh.inputs(pd.DataFrame({"s": every}), np.array([[rate]]))[0]
    delta = kernel("matern32").correlation(np.abs(every[:, None] - every[:seen]) / _DELTA_LENGTH)
    covariances = regression.predict_sets(inputs[None])[2]
    cross = covariances(slice(None), np.arange(seen))[0] + _DELTA_SD**2 * delta
    total = cross[:seen] + (_ERROR_SD**2 + regression.nuggets[0]) * np.eye(seen)
    on_field, smoother = np.linalg.solve(total, cross[seen:].T).T, regression.smoother(inputs)
    return on_field, smoother[seen:] - on_field @ smoother[:seen]


@styled()
def weights() -> Section:
    problem, places = koh_problem(), np.linspace(0, 1, 101)
    assert problem.given_ensemble
    koh, data = fit_koh(problem, problem.given_ensemble), problem.observations
    rate, (regression,) = converged_draws(problem, koh)["rate"].median(), koh.processes
    on_field, on_runs = koh_weights(problem, koh, rate, places)
    field_part = on_field @ data["value"]
    prediction = regression.centre + on_field @ (data["value"] - regression.centre)
    prediction += on_runs @ regression.processes[0].targets[:, 0] * regression.sd
    figure, (left, right) = panels(2, 2, 2.4)
    left.plot(data["s"], data["value"], "o", color=INK, markersize=4, label="observations")
    left.plot(places, prediction, color=BLUE, label="prediction")
    left.plot(places, field_part, color=ORANGE, label="from the observations")
    left.plot(places, prediction - field_part, color=GREEN, label="from the runs")
    left.set(title="The prediction and its two parts", xlabel="s")
    right.plot(places, on_field.sum(axis=1), color=ORANGE)
    right.plot(places, 1 - on_field.sum(axis=1), color=GREEN)
    right.set(title="The total weight on each source", xlabel="s")
    legend(figure)
    text = (
        "Given θ, Kennedy and O'Hagan's prediction of the field is a weighted sum of observations "
        f"and runs. Here the simulator is exp(−θ s), the true θ is {_RATE:g}, and the weights are "
        f"taken at its posterior median, {rate:.2f}."
    )
    caption = "Near the observations they carry the prediction; beyond them the runs take over."
    return Section(
        "Field and simulator weights", [text], {}, [Chart("weights", "The split", caption, figure)]
    )


@styled()
def solver() -> Section:
    exact = jakstat_exact.states(np.array(list(_JAKSTAT.values())))[:, 0]
    figure, places = panels(3, 3, 2.2)
    rows = {}
    for axes, knots in zip(places, (500, 2000, 8000), strict=True):
        rng = np.random.default_rng(knots)
        solution = jakstat.solve_states(
            _JAKSTAT, jakstat.MINUTES, rng=rng, knots=knots, realizations=200
        )
        errors = solution.realizations[:, :, 0] - exact
        axes.plot(jakstat.MINUTES, errors[:25].T, color=BLUE, alpha=0.4, linewidth=0.6)
        axes.axhline(0, color=INK, linewidth=1)
        axes.set(title=f"{knots:,} knots", xlabel="minutes", ylim=places[0].get_ylim())
        rows[knots] = {
            "error of the mean": np.sqrt(np.mean(errors.mean(axis=0) ** 2)),
            "sd of realizations": np.sqrt(errors.var(axis=0).mean()),
        }
    places[0].set_ylabel("x1 less its exact value")
    text = "The solver's realizations show its own error, and both shrink as the grid is refined."
    caption = "25 realizations of JAK-STAT's first state on each grid, with the solver's defaults."
    table = pd.DataFrame(rows).T.rename_axis("knots")
    chart = Chart("solver", "Realizations against grid size", caption, figure)
    return Section("The probabilistic solver", [text], {"solver": table}, [chart])
