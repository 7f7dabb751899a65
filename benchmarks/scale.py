"""Time and memory on large synthetic ensembles, from the arrays to the predictions.

Run as `python -m benchmarks.scale [CASE ...]`. Each case has a process of its own.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from benchmarks.harness import publish, study
from stochcal.basis import basis
from stochcal.calibrate import calibrate
from stochcal.draws import require_convergence
from stochcal.emulate import emulate
from stochcal.ensemble import Ensemble
from stochcal.predict import predict

USUAL = {"places": 1, "times": 1000, "observed": 100, "replicates": 5}
CASES = {
    "usual": USUAL,
    "outputs × 10": USUAL | {"times": 10_000},
    "replicates × 10": USUAL | {"replicates": 50},
    "observations × 10": USUAL | {"observed": 1000},
    "field": {"places": 200, "times": 500, "observed": 10_000, "settings": 200, "replicates": 5},
    "parameters": {"times": 50, "observed": 50, "settings": 2000, "parameters": 20},
    "states": {"states": 20, "times": 50, "observed": 400, "replicates": 5},
}


def waves_in_a_basin(theta: np.ndarray, grid: pd.DataFrame) -> np.ndarray:
    """Each parameter scales a wave of its own, and shifts the next one."""
    time, place = grid["time"].to_numpy(), grid["place"].to_numpy()
    offset = pd.factorize(grid["state"])[0]
    total = np.zeros(len(grid))
    for order, (height, shift) in enumerate(zip(theta, np.roll(theta, 1), strict=True), 1):
        total += (1 + height) * np.sin(
            3 * order * time + (order % 3) * place + offset + 0.5 * shift
        )
    return total


def measure(
    times: int,
    observed: int,
    places: int = 1,
    states: int = 1,
    settings: int = 100,
    parameters: int = 4,
    replicates: int = 1,
) -> dict[str, float]:
    rng, names = np.random.default_rng(0), [f"p{index}" for index in range(parameters)]
    levels = [
        [f"s{i:02}" for i in range(states)],
        np.linspace(0, 1, places),
        np.linspace(0, 1, times),
    ]
    grid = pd.MultiIndex.from_product(levels, names=["state", "place", "time"]).to_frame(
        index=False
    )
    theta, noise = qmc.LatinHypercube(parameters, rng=rng).random(settings), 0.05 * (replicates > 1)
    values = np.empty((settings * replicates, len(grid)))
    for runs, setting in zip(np.split(values, settings), theta, strict=True):
        runs[:] = rng.normal(waves_in_a_basin(setting, grid), noise, runs.shape)
    of_run = np.repeat(np.arange(settings), replicates)
    ensemble = Ensemble(
        pd.DataFrame(theta, columns=names), np.zeros(settings, int), grid, values, of_run
    )
    truth = rng.uniform(0.3, 0.7, parameters)
    field = waves_in_a_basin(truth, grid) + 0.1 * np.sin(7 * grid["time"] + 4 * grid["place"])
    data = grid.assign(value=rng.normal(field, np.hypot(noise, 0.1)), sd=0.1).sample(
        observed, random_state=0
    )
    problem = study(
        {
            "simulator": {"python": print},
            "parameters": {name: {"low": 0, "high": 1} for name in names},
            "observations": data,
        }
    )

    clock = [time.perf_counter()]

    def timed(product: object) -> object:
        clock.append(time.perf_counter())
        return product

    with threadpool_limits(1):
        emulator = timed(emulate(problem, ensemble, timed(basis(problem, ensemble))))
        draws = timed(calibrate(problem, emulator))
        require_convergence(draws.summary, problem.study.sampler.ess)
        timed(predict(problem, emulator, draws))
    summary = draws.summary[:parameters]
    return {
        **dict(zip(("basis", "emulate", "calibrate", "predict"), np.diff(clock), strict=True)),
        "seconds": clock[-1] - clock[0],
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "worst |z|": (abs(summary["mean"] - truth) / summary["sd"]).max(),
    }


if __name__ == "__main__":
    rows = {}
    for name in sys.argv[1:] or CASES:
        with ProcessPoolExecutor(1) as pool:
            rows[name] = pool.submit(measure, **CASES[name]).result()
    publish(pd.DataFrame(rows).T, "scale")
