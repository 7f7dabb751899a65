"""A synthetic study for each feature, at a small and a large size."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scattered, tanks
from stochcal.builtin.river.synthetic import markov_record

MODEL = """import pandas as pd
import tanks


def simulate(parameters, rng):
    theta = [parameters[name] for name in tanks.RANGES]
    rows = tanks.levels(theta, {steps}, {noise}, int(rng.integers(2**31)))
    return pd.DataFrame(rows, columns=tanks.COLUMNS)


def mean_counts(parameters, rng):
    table = simulate(parameters, rng)
    return table.assign(value=10 * table["value"] ** 2 + 1)


def counts(parameters, rng):
    table = mean_counts(parameters, rng)
    return table.assign(value=rng.poisson(table["value"]))


def derived(parameters, outputs):
    return {{"residence": 1 / parameters["upper_leak"] + 1 / parameters["lower_leak"]}}
"""
TRUTH = {"inflow": 1.2, "upper_leak": 1.5, "lower_leak": 0.8, "period": 3}
SD, OBSERVED_IN_AN_EXPERIMENT = 0.05, 15


@dataclass(frozen=True)
class Size:
    steps: int
    observed: int
    settings: int
    replicates: int
    years: int


SIZES = {"small": Size(40, 30, 50, 3, 1), "large": Size(1000, 600, 200, 5, 10)}
# Features that are meant for less, or that take many minutes with a noisy simulator.
_NOISELESS = {"small": Size(40, 30, 50, 1, 0), "large": Size(1000, 600, 100, 1, 0)}
OWN_SIZES = dict.fromkeys(("joint", "counts", "censored Student t"), _NOISELESS) | {
    "direct": {"small": Size(40, 30, 10, 1, 0), "large": Size(200, 200, 10, 1, 0)},
    "drawn counts": SIZES | {"small": Size(40, 30, 200, 5, 0)},  # Fewer runs fail the verdict.
    "experiments": {"small": Size(40, 30, 50, 1, 0), "large": Size(200, 180, 100, 1, 0)},
}
EACH_ITS_OWN = {
    "prior": "lognormal",
    "mu": {"prior": "normal", "mean": 0, "sd": 0.2},
    "sigma": {"low": 0.05, "high": 0.3},
    "per": "experiment",
}
FEATURES = {
    "Python function": {},
    "waves": {"design": {}},
    "program": {},
    "published": {"method": "published"},
    "direct": {"method": "direct"},
    "joint": {"hyperparameters": "joint"},
    "counts": {"function": "mean_counts", "error": {"family": "negative_binomial"}},
    "drawn counts": {"function": "counts", "error": "none", "discrepancy": "none"},
    "censored Student t": {"error": {"family": "student_t", "df": 4}},
    "integer": {"parameters": {"period": {"prior": "integer", "low": 2, "high": 5}}},
    "experiments": {"parameters": {"inflow": EACH_ITS_OWN}},
    "decisions": {
        "derived": "model.py:derived",
        "scenarios": {"as it is": {}, "drier": {"inflow": 0.6}},
        "analyses": ["history", "measure"],
    },
    "scattered": {},
    "river": {},
}


def tank_observations(feature: str, size: Size, noise: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)

    def observe(count: int, inflow: float = TRUTH["inflow"], seed: int = 0) -> pd.DataFrame:
        rows = tanks.levels([*(TRUTH | {"inflow": inflow}).values()], size.steps, noise, seed)
        return pd.DataFrame(rows, columns=tanks.COLUMNS).sample(count, random_state=seed)

    if feature == "experiments":
        inflows = rng.lognormal(0, 0.2, size.observed // OBSERVED_IN_AN_EXPERIMENT)
        data = pd.concat(
            observe(OBSERVED_IN_AN_EXPERIMENT, inflow, index).assign(experiment=f"tank {index}")
            for index, inflow in enumerate(inflows)
        )
    else:
        data = observe(size.observed)
    if "counts" in feature:
        return data.assign(value=rng.poisson(10 * data["value"] ** 2 + 1))
    data = data.assign(value=rng.normal(data["value"], SD), sd=SD)
    if "censored" in feature:
        limit = data["value"].quantile(0.1)
        data["value"] = [f"<{limit}" if value < limit else value for value in data["value"]]
    return data


def tank_study(folder: Path, feature: str, size: Size) -> dict:
    keys, noise = dict(FEATURES[feature]), 0.1 * (size.replicates > 1)
    shutil.copy(tanks.__file__, folder)
    (folder / "model.py").write_text(MODEL.format(steps=size.steps, noise=noise))
    tank_observations(feature, size, noise).to_csv(folder / "observations.csv", index=False)
    ranges = {name: {"low": low, "high": high} for name, (low, high) in tanks.RANGES.items()}
    study = {
        "simulator": {"python": f"model.py:{keys.pop('function', 'simulate')}"},
        "parameters": ranges | keys.pop("parameters", {}),
        "observations": "observations.csv",
    }
    design = {"settings": size.settings, "replicates": size.replicates}
    design |= keys.pop("design", {"waves": 1})
    if feature == "program":
        theta = " ".join(f"{{{name}}}" for name in tanks.RANGES)
        words = f"{{study}}/tanks.py {size.steps} {noise} {{seed}} {{output}} {theta}"
        study["simulator"] = {"command": f"'{sys.executable}' -S {words}"}
    return study | keys | {"design": design}


def river_study(folder: Path, size: Size) -> dict:
    markov_record(size.years).to_csv(folder / "river.csv", index=False)
    return {
        "simulator": {"builtin": "river", "air": {"file": "river.csv", "value": "air_c"}},
        "observations": {"file": "river.csv", "value": "water_c"},
    }


def scattered_study(folder: Path, size: Size) -> dict:
    keys = scattered.keys(points=size.settings * size.replicates)
    tables = keys["simulator"]["ensemble"] | {"observations": keys["observations"]}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    files = {name: f"{name}.csv" for name in ("design", "outputs")}
    return keys | {"simulator": {"ensemble": files}, "observations": "observations.csv"}


def write_study(folder: Path, feature: str, label: str) -> None:
    size = OWN_SIZES.get(feature, SIZES)[label]
    own = {"river": river_study, "scattered": scattered_study}.get(feature)
    study = own(folder, size) if own else tank_study(folder, feature, size)
    (folder / "study.yaml").write_text(json.dumps(study))
