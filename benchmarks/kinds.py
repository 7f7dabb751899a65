"""Each error family and each kind of parameter, against an exact posterior. The data are synthetic.

Run as `python -m benchmarks.kinds [CASE[:SEEDS] ...]`. The exact posteriors weight draws of SciPy's
priors by SciPy's densities, with any δ integrated out on a lattice.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

import stochcal
from benchmarks.distance import LEVELS
from benchmarks.harness import on_all_cores, publish

T = np.linspace(0.5, 6, 12)
RANGES = {"a": {"low": 1, "high": 3}, "k": {"low": 0.1, "high": 1}}
DELTA = {"correlation": "exponential", "length": 2}
LATTICE, LAG_ONE = np.linspace(-6, 6, 241), np.exp(-(T[1] - T[0]) / 2)
TRANSITION = special.softmax(
    -((LATTICE - LAG_ONE * LATTICE[:, None]) ** 2) / 2 / (1 - LAG_ONE**2), 1
)


def decay(p: dict) -> np.ndarray:
    """Any number of settings × times."""
    return np.asarray(p["a"])[..., None] * np.exp(-np.asarray(p["k"])[..., None] * T)


def uniform(count: int, rng: np.random.Generator) -> dict:
    return {"a": rng.uniform(1, 3, count), "k": rng.uniform(0.1, 1, count)}


def normal(y: np.ndarray, mean: np.ndarray, sd: float = 0.1) -> np.ndarray:
    return stats.norm.logpdf(y, mean, sd)


@dataclass
class Case:
    observed: np.ndarray
    log_density: Callable[[np.ndarray], np.ndarray]
    """Of each observation, given its mean."""
    keys: dict
    model: Callable[[dict], np.ndarray] = decay
    prior: Callable[[int, np.random.Generator], dict] = uniform
    columns: dict = field(default_factory=dict)
    with_delta: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    draws: int = 200_000

    def study(self) -> dict:
        return {
            "simulator": lambda p, _: pd.DataFrame({"t": T, "value": self.model(p)}),
            "observations": pd.DataFrame({"t": T, "value": self.observed, **self.columns}),
            "parameters": RANGES,
            "discrepancy": "none",
        } | self.keys

    def _without_delta(self, mean: np.ndarray) -> float:
        """The log likelihood by the forward algorithm, since this δ is a Markov chain."""
        logs = self.log_density(
            self.with_delta(mean, self.keys["discrepancy"]["sd"] * LATTICE[:, None])
        )
        belief, total = special.softmax(-(LATTICE**2) / 2), logs.max(axis=0).sum()
        for likelihood in np.exp(logs - logs.max(axis=0)).T:
            total += np.log(evidence := belief @ likelihood + 1e-300)
            belief = belief * likelihood / evidence @ TRANSITION
        return total

    def exact(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Draws of the prior, and their weights."""
        rng = np.random.default_rng(0)
        theta = self.prior(self.draws, rng)
        mean = self.model(theta)
        if self.with_delta:
            return pd.DataFrame(theta), special.softmax([*map(self._without_delta, mean)])
        return pd.DataFrame(theta), special.softmax(self.log_density(mean).sum(axis=1))


def grid(count: int, rng: np.random.Generator) -> dict:
    unit = stats.qmc.Sobol(2, rng=rng).random(count)
    return {"a": 1 + 2 * unit[:, 0], "k": 0.1 + 0.9 * unit[:, 1]}


def case(name: str, seed: int) -> Case:
    rng, mean = np.random.default_rng([seed, *name.encode()]), decay({"a": 2, "k": 0.5})
    if name.endswith("+delta"):
        plain = case(name.removesuffix("+delta"), seed)
        sd, with_delta = {
            "poisson": (0.3, lambda m, d: m * np.exp(d)),
            "negative_binomial": (0.3, lambda m, d: m * np.exp(d)),
            "binomial": (0.3, lambda m, d: special.expit(special.logit(m) + d)),
        }.get(name.removesuffix("+delta"), (0.1, np.add))
        plain.keys["discrepancy"] = DELTA | {"sd": sd}
        return Case(**vars(plain) | {"with_delta": with_delta, "prior": grid, "draws": 2048})
    return (_family if name in FAMILIES else _kind)(name, mean, rng)


def _family(name: str, mean: np.ndarray, rng: np.random.Generator) -> Case:
    def counts(p: dict) -> np.ndarray:
        return 8 * decay(p)

    match name:
        case "poisson":
            y = rng.poisson(8 * mean)
            return Case(y, lambda m: special.xlogy(y, m) - m, {"error": name}, counts)
        case "negative_binomial":
            y, error = (
                rng.negative_binomial(3, 3 / (3 + 8 * mean)),
                {"family": name, "dispersion": 3},
            )
            return Case(
                y, lambda m: stats.nbinom.logpmf(y, 3, 3 / (3 + m)), {"error": error}, counts
            )
        case "binomial":
            y = rng.binomial(trials := rng.integers(20, 60, len(T)), mean / 3)
            error = {"error": {"family": name, "trials": "tested"}}
            return Case(
                y,
                lambda m: special.xlogy(y, m) + special.xlog1py(trials - y, -m),
                error,
                lambda p: decay(p) / 3,
                columns={"tested": trials},
            )
        case "student_t":
            y = mean + 0.1 * rng.standard_t(4, len(T)) + 3 * (T == 2)
            error = {"family": name, "df": 4, "sd": 0.1}
            return Case(y, lambda m: -2.5 * np.log1p(((y - m) / 0.1) ** 2 / 4), {"error": error})
        case "relative":
            y, error = rng.normal(mean, np.hypot(0.02, 0.2 * mean)), {"sd": 0.02, "relative": 0.2}
            return Case(y, lambda m: normal(y, m, np.hypot(0.02, 0.2 * m)), {"error": error})
        case "censored":
            y = rng.normal(mean, 0.1)
            cells = np.select([y < 0.4, y > 1.4], ["<0.4", ">1.4"], y.astype(str))

            def density(m: np.ndarray) -> np.ndarray:
                limits = special.log_ndtr(np.where(y < 0.4, 0.4 - m, m - 1.4) / 0.1)
                return np.where((y < 0.4) | (y > 1.4), limits, -(((y - m) / 0.1) ** 2) / 2)

            return Case(cells, density, {"error": {"sd": 0.1}})
    y = rng.poisson(8 * mean)
    return Case(
        np.where(y < 5, "<5", y.astype(str)),
        lambda m: np.where(y < 5, stats.poisson.logcdf(4, m), stats.poisson.logpmf(y, m)),
        {"error": "poisson"},
        counts,
    )


def _kind(name: str, mean: np.ndarray, rng: np.random.Generator) -> Case:
    def given(
        parameters: dict, prior: Callable, model: Callable = decay, truth: dict | None = None
    ) -> Case:
        y = rng.normal(model(truth) if truth else mean, 0.1)
        keys = {"parameters": parameters, "error": {"sd": 0.1}}
        return Case(y, lambda m: normal(y, m), keys, model, prior)

    match name:
        case "fixed":
            return given(
                RANGES | {"a": 2}, lambda n, r: {"a": np.full(n, 2), "k": r.uniform(0.1, 1, n)}
            )
        case "integer":
            return given(
                {"n": {"prior": "integer", "low": 10, "high": 30}, "k": RANGES["k"]},
                lambda n, r: {"n": r.integers(10, 31, n), "k": r.uniform(0.1, 1, n)},
                lambda p: decay({"a": p["n"] / 10, "k": p["k"]}),
            )
        case "categorical":
            choices, weights = ["plain", "slow", "raised"], np.array([0.2, 0.5, 0.3])

            def model(p: dict) -> np.ndarray:
                law = np.asarray(p["law"])[..., None]
                return decay(p) * (1 + 0.02 * T**2 * (law == "slow")) + 0.1 * (law == "raised")

            return given(
                RANGES | {"law": {"prior": name, "choices": choices, "weights": [*weights]}},
                lambda n, r: uniform(n, r) | {"law": r.choice(choices, n, p=weights)},
                model,
            )
        case "periodic":
            return given(
                {"a": RANGES["a"], "phase": {"low": 0, "high": 1, "periodic": True}},
                lambda n, r: {"a": r.uniform(1, 3, n), "phase": r.uniform(0, 1, n)},
                lambda p: (
                    np.asarray(p["a"])[..., None]
                    * np.sin(T + 2 * np.pi * np.asarray(p["phase"])[..., None])
                    / 3
                ),
                {"a": 2, "phase": 0.005},
            )
        case "heavy_tails":
            a = {"prior": "student_t", "df": 3, "location": 1.5, "scale": 0.1}
            return given(
                {"a": a, "k": {"prior": "cauchy", "scale": 1, "low": 0}},
                lambda n, r: {"a": 1.5 + 0.1 * r.standard_t(3, n), "k": abs(r.standard_cauchy(n))},
                lambda p: decay(p),
            )
        case "shares":
            sizes = {"f1": 1, "f2": 2, "f3": 3}
            shapes = np.array([np.exp(-T), np.exp(-0.3 * T), 1 + 0 * T])
            return given(
                {each: {"prior": "share", "concentration": size} for each, size in sizes.items()},
                lambda n, r: dict(zip(sizes, r.dirichlet([*sizes.values()], n).T, strict=True)),
                lambda p: 2 * np.transpose([p[each] for each in sizes]) @ shapes,
                {"f1": 0.5, "f2": 0.3, "f3": 0.2},
            )
    a = {"prior": "normal", "mean": 2.1, "sd": 0.2, "correlation": {"k": -0.8}}
    covariance = [[0.04, -0.8 * 0.2 * 0.05], [-0.8 * 0.2 * 0.05, 0.0025]]
    return given(
        {"a": a, "k": {"prior": "normal", "mean": 0.55, "sd": 0.05}},
        lambda n, r: dict(
            zip("ak", r.multivariate_normal([2.1, 0.55], covariance, n).T, strict=True)
        ),
    )


FAMILIES = (
    "poisson",
    "negative_binomial",
    "binomial",
    "student_t",
    "relative",
    "censored",
    "censored_counts",
)
KINDS = ("fixed", "integer", "categorical", "periodic", "heavy_tails", "shares", "correlated")
CASES = (*FAMILIES, *(f"{name}+delta" for name in FAMILIES[:-1]), *KINDS)


def distance(own: Case, draws: pd.DataFrame) -> float:
    """For a choice, the error of its probability over that indicator's sd."""
    prior, weights = own.exact()
    prior = pd.get_dummies(prior, prefix_sep="[", dtype=float)
    prior, gaps = prior.rename(columns=lambda name: name + "]" * ("[" in name)), []
    for name in prior.columns.intersection(draws.columns):
        theirs, ours = prior[name].to_numpy(), draws[name].to_numpy()
        if name == "phase":
            theirs, ours = (theirs + 0.5) % 1, (ours + 0.5) % 1
        exact = np.quantile(theirs, LEVELS, weights=weights, method="inverted_cdf")
        found = np.quantile(ours, LEVELS, method="inverted_cdf")
        gaps.append(np.abs(found - exact).mean() / max(exact.std(), 0.1 * ("[" in name)))
    return float(np.mean(gaps))


def measure(task: tuple[str, int]) -> dict:
    own, start = case(*task), time.process_time()
    result = stochcal.run(**own.study(), seed=task[1], sampler={"ess": 4000})
    row = {"runs": len(result.ensemble.values), "seconds": time.process_time() - start}
    row |= {"estimate": result.distance, "distance": distance(own, result.draws)}
    print(task, {key: round(value, 3) for key, value in row.items()}, flush=True)
    return row


if __name__ == "__main__":
    asked = (word.partition(":") for word in sys.argv[1:] or CASES)
    tasks = [(name, seed) for name, _, seeds in asked for seed in range(1, int(seeds or 3) + 1)]
    rows = pd.DataFrame(on_all_cores(measure, tasks), pd.MultiIndex.from_tuples(tasks))
    publish(rows.groupby(level=0, sort=False).agg(["median", "max"]), "kinds")
