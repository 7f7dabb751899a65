"""`stochcal run --cores 2` on large synthetic ensembles, from netCDF files to the report.

Run as `python -m benchmarks.scale [CASE ...]`. Every case has the default discrepancy.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import qmc

from benchmarks.harness import publish
from benchmarks.page import show
from benchmarks.timing import STAGES, STOCHCAL, stage_seconds, timed

USUAL = {"times": 10_000, "observed": 1000, "replicates": 5}
CASES = {
    "field": {"places": 200, "times": 500, "observed": 10_000, "settings": 200, "replicates": 5},
    "parameters": {"times": 50, "observed": 50, "settings": 2000, "parameters": 20},
    "states": {"states": 20, "times": 50, "observed": 400, "replicates": 5},
    "usual": USUAL,
    "outputs × 10": USUAL | {"times": 100_000},
    "replicates × 10": USUAL | {"replicates": 50},
    "observations × 10": USUAL | {"observed": 10_000},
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


def write_study(
    folder: Path,
    times: int,
    observed: int,
    places: int = 1,
    states: int = 1,
    settings: int = 100,
    parameters: int = 4,
    replicates: int = 1,
) -> np.ndarray:
    """Write `study.yaml` and its files, and return the true parameters."""
    rng, names = np.random.default_rng(0), [f"p{index}" for index in range(parameters)]
    labels = [f"s{index:02}" for index in range(states)]
    axes = {"place": np.linspace(0, 1, places), "time": np.linspace(0, 1, times)}
    grid = pd.MultiIndex.from_product([labels, *axes.values()], names=["state", *axes])
    grid = grid.to_frame(index=False)
    theta, noise = qmc.LatinHypercube(parameters, rng=rng).random(settings), 0.05 * (replicates > 1)
    values = np.empty((settings, replicates, len(grid)))
    for runs, setting in zip(values, theta, strict=True):
        runs[:] = rng.normal(waves_in_a_basin(setting, grid), noise, runs.shape)
    values = values.reshape(settings, replicates, states, places, times)
    dimensions = ("run", "replicate", *axes)
    outputs = {label: (dimensions, values[:, :, index]) for index, label in enumerate(labels)}
    xr.Dataset(outputs, {"run": range(settings), **axes}).to_netcdf(folder / "outputs.nc")
    pd.DataFrame(theta, columns=names).to_csv(folder / "design.csv", index_label="run")

    truth = rng.uniform(0.3, 0.7, parameters)
    field = waves_in_a_basin(truth, grid) + 0.1 * np.sin(7 * grid["time"] + 4 * grid["place"])
    data = grid.assign(value=rng.normal(field, np.hypot(noise, 0.1)), sd=0.1)
    data.sample(observed, random_state=0).to_csv(folder / "observations.csv", index=False)
    study = {
        "simulator": {"ensemble": {"design": "design.csv", "outputs": "outputs.nc"}},
        "parameters": {name: {"low": 0, "high": 1} for name in names},
        "observations": "observations.csv",
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return truth


def measure(name: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        truth, results = write_study(folder, **CASES[name]), folder / "results" / "study"
        cost = timed([*STOCHCAL, "run", "study.yaml", "--cores", "2"], folder)
        summary, seconds = (
            pd.read_csv(results / "summary.csv")[: len(truth)],
            stage_seconds(results),
        )
    return {
        "seconds": cost.seconds,
        "GB": cost.gigabytes,
        **{stage: seconds[stage] for stage in STAGES},
        "worst error": abs(summary["mean"] - truth).max(),
    }


def main(names: list[str]) -> None:
    table = pd.DataFrame({name: measure(name) for name in names or CASES}).T.rename_axis("case")
    publish(table, "scale")
    if not names:
        show(table.round(1), "scale")


if __name__ == "__main__":
    main(sys.argv[1:])
