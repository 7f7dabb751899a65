"""Stochastic simulators against exact and published posteriors, with 1,000 runs.

Run as `python -m benchmarks.non_gaussian [distance] [defaults] [sbibm] [count]`.
"""

import sys

import numpy as np
import pandas as pd

import stochcal
from benchmarks import sbibm, stochastic
from benchmarks.distance import LEVELS, distances
from benchmarks.harness import assessed, on_all_cores, posterior_draws, publish, study
from benchmarks.stochastic_exact import exact

BUDGET = {"design": {"runs": 1000}}
PLAIN = BUDGET | {"discrepancy": "none"}
DATA_SETS = range(1, 6)
ERRORS = {"population": {"error": {"sd": stochastic.ERROR_PRIOR}}, "markov_river": {}}


def compared(name: str, index: int, changes: dict) -> pd.DataFrame:
    """A row per parameter."""
    (keys, truth), theirs = stochastic.case(name, index), exact(name, index)
    row, draws = assessed(problem := study(keys, **changes), theirs)
    draws = draws[problem.space.names]
    print(name, index, row, flush=True)
    true, (lower, upper) = pd.Series(truth)[draws.columns], draws.quantile([0.05, 0.95]).to_numpy()
    columns = {
        "distance": distances(draws, theirs, problem.space),
        "own sds off": (draws.mean() - theirs[draws.columns].mean()).abs() / draws.std(),
        "covered": true.between(lower, upper),
        **{key: row[key] for key in ("seconds", "estimate", "status", "checks")},
    }
    return pd.DataFrame(columns)


def plain(name: str) -> dict:
    """The keys under which a problem has its exact posterior."""
    return PLAIN | ERRORS.get(name, {"error": "none"})


def against_exact(defaults: bool) -> pd.DataFrame:
    def one(case: tuple[str, int]) -> pd.DataFrame:
        return compared(*case, BUDGET if defaults else plain(case[0]))

    cases = [(name, index) for name in stochastic.NAMES for index in DATA_SETS]
    rows = pd.concat(on_all_cores(one, cases), keys=cases, names=["problem", "data"])
    by_case = rows.groupby(level=["problem", "data"], sort=False)
    studies = by_case.first().assign(distance=by_case["distance"].mean())
    publish(
        studies.drop(columns=["own sds off", "covered"]),
        f"studies_{'defaults' if defaults else 'stochastic'}",
    )
    each = studies.groupby(level=0, sort=False)
    whole = rows.groupby(level=0, sort=False)
    return pd.DataFrame(
        {
            "median distance": each["distance"].median(),
            "largest": each["distance"].max(),
            "most own sds off": whole["own sds off"].max(),
            "covered": whole["covered"].sum(),
            "of": whole.size(),
            "median seconds": each["seconds"].median(),
        }
    )


def c2st_table() -> pd.DataFrame:
    def one(case: tuple[str, int]) -> float:
        # Repeated draws give themselves away, so the 10,000 are thinned from many more.
        problem = study(sbibm.case(*case), **PLAIN, error="none", sampler={"ess": 30_000})
        draws = sbibm.to_reference(case[0], posterior_draws(problem))
        return sbibm.c2st(draws, sbibm.reference(*case))

    cases = pd.MultiIndex.from_product([sbibm.TASKS, sbibm.OBSERVATIONS])
    table = pd.Series(on_all_cores(one, cases), cases).unstack(sort=False)
    return table.assign(mean=table.mean(axis=1))


def final_sizes(beta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of chain-binomial epidemics among 200 people, from one case."""
    susceptible, ill = np.full(len(beta), 199), np.ones(len(beta), int)
    for _ in range(80):
        new = rng.binomial(susceptible, -np.expm1(-beta * ill / 200))
        susceptible, ill = susceptible - new, ill + new - rng.binomial(ill, 0.3)
    return 200 - susceptible


def one_count() -> pd.DataFrame:
    """A finished ensemble of 20 settings × 500 replicates, against rejection from ten million."""
    rng = np.random.default_rng(0)
    design, prior = np.repeat(np.linspace(0.1, 1, 20), 500), rng.uniform(0.1, 1, 10**6)
    ensemble = pd.DataFrame({"beta": design}), final_sizes(design, rng)[:, None]
    counts = 1, 3, 8, 20, 60, 150
    sizes = np.array(
        on_all_cores(lambda n: final_sizes(prior, np.random.default_rng(n)), range(1, 11))
    )

    def distance(count: int) -> float:
        keys = {"error": "none", "discrepancy": "none", "sampler": {"ess": 10_000}}
        ours = stochcal.run(simulator=ensemble, observations=np.array([count]), **keys).draws
        theirs = np.quantile(prior[np.nonzero(sizes == count)[1]], LEVELS)
        return np.abs(ours["beta"].quantile(LEVELS) - theirs).mean() / theirs.std()

    return pd.DataFrame({"distance": on_all_cores(distance, counts)}, counts)


PARTS = {
    "distance": lambda: against_exact(defaults=False),
    "defaults": lambda: against_exact(defaults=True),
    "sbibm": c2st_table,
    "count": one_count,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        publish(PARTS[part](), f"non_gaussian_{part}")
