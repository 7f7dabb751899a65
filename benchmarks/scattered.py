"""Coverage with a synthetic scattered ensemble: 500 points in space and θ × 10 replicates.

Run as `python -m benchmarks.scattered [CASE ...]`. One fit serves every truth.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

from benchmarks.harness import on_all_cores, publish, study
from stochcal.analyses.validate import Synthetic, coverage
from stochcal.core.errors import StudyError
from stochcal.inference.calibrate import calibrate
from stochcal.inference.draws import require_convergence
from stochcal.parameters.space import Space
from stochcal.problem import Problem
from stochcal.study.model import Sampler
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.protocol import Surrogate

TRUTHS, POINTS, REPLICATES = 200, 500, 10
SITES, REPEATS, ERROR_SD = 12, 2, 0.05
NAMES = ["kx", "ky"]
CASES = {
    "none": {"discrepancy": "none"},
    "defaults": {},
    "mean": {"discrepancy": "none", "observed": "mean"},
}


def mean(x, y, kx, ky):
    """A plume that spreads from a corner, by one diffusivity along each axis, over a ripple."""
    plume = np.exp(-(x**2) / (0.1 + 0.9 * kx) - y**2 / (0.1 + 0.9 * ky))
    return 8 * plume + np.sin(3 * x + 2 * ky) * np.cos(2 * y - kx)


def noise_sd(x, y, kx, ky):
    """Over space and θ, the middle 95% of its values run from 0.06 to 0.6."""
    return 0.19 * 10 ** (0.38 * np.cos(np.pi * x) * (1 - y / 2) + 0.55 * (kx - 0.5))


def runs(rng: np.random.Generator, points: int = POINTS) -> dict[str, pd.DataFrame]:
    inputs = np.repeat(qmc.LatinHypercube(4, rng=rng).random(points), REPLICATES, axis=0)
    design = pd.DataFrame(inputs, columns=["x", "y", *NAMES]).reset_index(names="run")
    values = rng.normal(mean(*inputs.T), noise_sd(*inputs.T))
    return {"design": design, "outputs": design[["run"]].assign(value=values)}


def realization(sites: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At each row of `sites`. Repeated sites share their noise."""
    distinct, site = np.unique(sites, axis=0, return_inverse=True)
    return rng.normal(mean(*distinct.T, *theta), noise_sd(*distinct.T, *theta))[site]


def keys(seed: int = 0, points: int = POINTS) -> dict:
    rng = np.random.default_rng(seed)
    tables = runs(rng, points)
    sites = np.repeat(qmc.LatinHypercube(2, rng=rng).random(SITES), REPEATS, axis=0)
    values = rng.normal(realization(sites, np.array([0.6, 0.4]), rng), ERROR_SD)
    return {
        "simulator": {"ensemble": tables},
        "observations": pd.DataFrame(sites, columns=["x", "y"]).assign(value=values, sd=ERROR_SD),
        "parameters": {name: {"prior": "uniform", "low": 0, "high": 1} for name in NAMES},
    }


def ranks(problem: Problem, surrogate: Surrogate, index: int) -> pd.DataFrame:
    """For a truth drawn from the priors, δ included; NaN if the draws have not converged."""
    rng, model = problem.random("truth", index), problem.observation_model(surrogate.grid)
    theta, sites = problem.space.draw(1, rng)[0], model.points[["x", "y"]].to_numpy()
    nuisances = Space(model.priors)
    values = dict(zip(nuisances.names, nuisances.draw(1, rng).T, strict=True))
    is_mean = problem.study.observed == "mean"
    field = mean(*sites.T, *theta) if is_mean else realization(sites, theta, rng)
    observed = model.draw(field[:, None], values, rng)[:, 0]
    sampler = Sampler(ess=100, max_draws=2000)
    own = problem.study.model_copy(update={"seed": index, "sampler": sampler})
    draws = calibrate(problem.lend(Synthetic(own, values=observed, true={})), surrogate)
    rank = (draws.table()[NAMES] < theta).mean()
    try:
        require_convergence(draws, sampler.ess)
    except StudyError:
        rank *= np.nan
    return pd.DataFrame({"rank": rank, "sd": draws.table()[NAMES].std()}).rename_axis("parameter")


def measure(name: str) -> pd.DataFrame:
    problem = study(keys(), **CASES[name])
    ensemble, start = problem.given_ensemble, time.process_time()
    with threadpool_limits(1):
        surrogate = emulate(problem, ensemble)
    seconds = time.process_time() - start
    table = pd.concat(on_all_cores(lambda index: ranks(problem, surrogate, index), range(TRUTHS)))
    widths = table["sd"].groupby("parameter").median()
    return coverage(table).assign(**{"median sd": widths, "seconds to fit": seconds})


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        publish(measure(name), f"scattered_{name}")
