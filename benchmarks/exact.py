"""The paper's studies against their exact posteriors.

Run as `python -m benchmarks.exact [accurate] [probabilistic] [sheepscot]`.
"""

import sys

import pandas as pd
from scipy import stats

from benchmarks.distance import LEVELS, distances, reference, shared_folder
from benchmarks.harness import paper_keys, posterior_draws, publish, study
from benchmarks.waves import LECTURE_PRIORS
from stochcal.api import make_ensemble

# The exact posterior's means and sds, for the lecture's model with no discrepancy.
SHEEPSCOT = {
    "a1": (10.870, 0.043),
    "a2": (12.442, 0.061),
    "s0": (116.36, 0.28),
    "K": (0.171, 0.010),
    "sigma": (1.800, 0.031),
}


def sheepscot_keys(with_discrepancy: bool) -> dict:
    file = shared_folder() / "data" / "rivers" / "sheepscot_01038000.csv"
    days = pd.read_csv(file).dropna(subset=["water_c", "air_c"])
    keys = paper_keys("river")
    keys["simulator"]["air"]["file"] = file
    keys["observations"] = days[["date"]].assign(value=days["water_c"], sd=0.2)
    keys["parameters"]["a1"] = {"low": 5, "high": 15}
    if not with_discrepancy:
        keys["parameters"]["sigma"], keys["discrepancy"] = {"low": 0.5, "high": 3}, "none"
    return keys


def sheepscot() -> pd.DataFrame:
    exact = pd.DataFrame({name: stats.norm(*own).ppf(LEVELS) for name, own in SHEEPSCOT.items()})
    problem = study(sheepscot_keys(False), sampler={"ess": 10_000})
    plain, with_delta = posterior_draws(problem), posterior_draws(study(sheepscot_keys(True)))
    columns = {"distance": distances(plain, exact, problem.space), "sd": plain.std()}
    return pd.DataFrame(columns | {"mean with δ": with_delta.mean(), "sd with δ": with_delta.std()})


def direct(solver: str) -> pd.DataFrame:
    problem = study(
        paper_keys("jakstat"),
        simulator={"builtin": "jakstat", "solver": solver},
        parameters=LECTURE_PRIORS,
        method="direct",
        design={"settings": 40, "replicates": 2},
        sampler={"ess": 10_000 if solver == "accurate" else 1000},
    )
    exact = reference("jakstat_posterior").rename(
        columns=lambda name: name.replace("kappa", "kappa_y")
    )
    ensemble = make_ensemble(problem)
    space = problem.space.followed_by(problem.observation_model(ensemble.grid).priors)
    return distances(posterior_draws(problem, ensemble), exact, space).to_frame("distance")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["sheepscot", "accurate", "probabilistic"]:
        table = sheepscot() if name == "sheepscot" else direct(name)
        table.loc["(mean)", "distance"] = table["distance"].mean()
        publish(table, f"exact_{name}")
