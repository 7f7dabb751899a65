"""The solver's error against CPU time on one thread, beside probdiffeq, on Lotka-Volterra.

Run as `python -m benchmarks.solver_peers`.

Both return joint draws at the same times. The error is the root mean square over 1,000 draws, and
so what one draw can expect. Compilation is left out, and so are stochcal's gains, which it keeps
for any equation on the same grid; `seconds_new_grid` includes them.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from threadpoolctl import threadpool_limits

from benchmarks.harness import publish
from benchmarks.peers import ask
from benchmarks.peers.plots import save
from benchmarks.solver import seconds
from stochcal.figures.style import BLUE, ORANGE, RED, SKY, styled
from stochcal.solver import solve

RATES, INITIAL = np.array([0.5, 0.05, 0.5, 0.05]), np.array([20.0, 20.0])
TIMES = np.linspace(0, 20, 21)
COUNTS, TRIES = (1, 1000), 7
KNOTS = (125, 250, 500, 1000, 2000, 4000, 8000)
TOLERANCES = 10.0 ** -np.arange(2, 9)
COLOURS = {
    "stochcal, uniform": SKY,
    "stochcal, squared exponential": BLUE,
    "probdiffeq, order 2": ORANGE,
    "probdiffeq, order 4": RED,
}


def slopes(t: float, x: np.ndarray, lagged: np.ndarray, rates: np.ndarray) -> tuple:
    return x[0] * (rates[0] - rates[1] * x[1]), x[1] * (rates[3] * x[0] - rates[2])


def accuracy(paths: np.ndarray) -> dict[str, float]:
    """Against an eighth-order Runge-Kutta solution, after the initial state."""
    settings = {"t_eval": TIMES, "args": (None, RATES), "rtol": 1e-13, "atol": 1e-13}
    exact = solve_ivp(slopes, TIMES[[0, -1]], INITIAL, "DOP853", **settings).y.T
    errors = (paths - exact)[:, 1:]
    lower, upper = np.quantile(errors, [0.025, 0.975], axis=0)
    return {
        "error": np.sqrt(np.mean(errors**2)),
        "error_of_mean": np.sqrt(np.mean(errors.mean(axis=0) ** 2)),
        "coverage": np.mean((lower <= 0) & (upper >= 0)),
    }


def ours() -> Iterator[dict]:
    run = partial(solve, slopes, INITIAL, TIMES, parameters=RATES, rng=0)
    for count in COUNTS:
        run(realizations=count, knots=300)  # Compiles, on a grid that is not timed.
    for kernel, knots in product(("uniform", "squared_exponential"), KNOTS):
        one, many = (partial(run, kernel=kernel, knots=knots, realizations=n) for n in COUNTS)
        yield {
            "tool": f"stochcal, {kernel.replace('_', ' ')}",
            "setting": f"{knots} knots",
            "seconds_new_grid": seconds(one),
            "seconds_1": min(seconds(one) for _ in range(TRIES)),
            "seconds_1000": min(seconds(many) for _ in range(TRIES)),
            **accuracy(many().realizations),
        }


def theirs() -> Iterator[dict]:
    equation = {"rates": RATES, "initial": INITIAL, "times": TIMES}
    for order in (2, 4):
        one, many = (
            ask("probdiffeq", order=order, count=n, tries=TRIES, tolerances=TOLERANCES, **equation)
            for n in COUNTS
        )
        for index, tolerance in enumerate(TOLERANCES):
            yield {
                "tool": f"probdiffeq, order {order}",
                "setting": f"tolerance {tolerance:.0e}",
                "seconds_1": one["seconds"][index],
                "seconds_1000": many["seconds"][index],
                **accuracy(many["paths"][index]),
            }


@styled()
def plot(table: pd.DataFrame) -> None:
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for tool, colour in COLOURS.items():
        rows, look = table[table["tool"] == tool], {"color": colour, "markersize": 3.5}
        left.loglog(1e3 * rows["seconds_1"], rows["error"], "o-", label=tool, **look)
        right.loglog(1e3 * rows["seconds_1000"], rows["error"], "o-", **look)
    left.set(title="Lotka-Volterra, one path", ylabel="root mean square error of a path")
    right.set(title="1,000 paths")
    for axes in (left, right):
        axes.set_xlabel("CPU milliseconds")
        axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside lower center", ncols=2)
    save(figure, "solver_peers")


def main() -> None:
    with threadpool_limits(1):
        table = pd.DataFrame([*ours(), *theirs()])
    # Three decimals would hide the small errors and times.
    publish(table.set_index(["tool", "setting"]).map("{:.3g}".format), "solver_peers")
    plot(table)


if __name__ == "__main__":
    main()
