"""Each problem whose likelihood is known, by name: its study's keys and its exact posterior."""

import numpy as np
import pandas as pd

from benchmarks import hard, problems
from benchmarks.distance import LEVELS, reference
from benchmarks.harness import OUTPUT, exact_quantiles, study
from stochcal.likelihood.moments import Moments
from stochcal.sampling.chains import sample
from stochcal.sampling.population import log_prior


def problem(name: str) -> problems.Problem:
    """`wide50` has 50 parameters."""
    return hard.wide(int(name[4:])) if name.startswith("wide") else getattr(problems, name)()


def keys(name: str) -> dict:
    return getattr(hard, name)() if name in ("pelts", "hymod") else problem(name).study()


def _hymod() -> pd.DataFrame:
    problem = study(hard.hymod())
    model = problem.observation_model(problem.observations[["state", "date"]])
    space = problem.space.followed_by(model.priors)
    forcing = hard.catchment()[["rain", "demand"]].to_numpy().T.copy()

    def log_likelihood(z: np.ndarray) -> np.ndarray:
        theta, values = model.split(space.from_normal(z))
        flows = np.column_stack([hard.discharge(row.copy(), *forcing) for row in theta])
        return model.log_likelihood(Moments.exact(flows[-len(model.values) :]), values)

    def posterior(z: np.ndarray) -> np.ndarray:
        return np.hstack([*map(log_likelihood, np.array_split(z, len(z) // 128 + 1))]) + log_prior(
            z
        )

    rng, size = np.random.default_rng(0), len(space.names)
    found = sample(posterior, size, rng, ess=10_000, most_draws=20_000, readout=space.from_normal)
    return space.table(found.draws.reshape(-1, size))[problem.space.names].quantile(LEVELS)


def exact(name: str) -> pd.DataFrame:
    """Quantiles at `LEVELS`. Those that are computed here are kept under results/."""
    if name in ("benchmark", "pelts"):
        return hard.pelts_reference() if name == "pelts" else reference("benchmark_posterior")
    file = OUTPUT / "exact" / f"{name}.csv"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        (_hymod() if name == "hymod" else exact_quantiles(problem(name))).to_csv(file)
    return pd.read_csv(file, index_col=0)
