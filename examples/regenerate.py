"""Write the examples' synthetic data again, from each `observations.truth.json`."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm, qmc

from stochcal.simulators.simulation import simulate
from stochcal.study.load import load_study

HERE = Path(__file__).parent
WELL_METRES, DAYS = {"near": 20, "far": 35}, np.arange(10, 130, 10)
TRACER_RANGES = {"velocity": (0.4, 0.7), "dispersion": (0.8, 2), "mass": (70, 130)}


def truth(name: str) -> dict[str, float]:
    return json.loads((HERE / name / "observations.truth.json").read_text())


def true_run(name: str) -> pd.DataFrame:
    simulator = load_study(HERE / name / f"{name}.yaml").simulator
    (run,) = simulate(simulator, pd.DataFrame([truth(name)]), seed=0, replicates=1, store=None)
    return run.output


def epidemic(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    counts = true_run("epidemic").set_index("week")
    return {"observations.csv": counts.apply(rng.poisson).reset_index()}


def outbreak(_: np.random.Generator) -> dict[str, pd.DataFrame]:
    return {"observations.csv": true_run("outbreak").query("day <= 40")}


def wall(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    table = true_run("wall").query("depth > 0 and minute % 10 == 0")
    measured = rng.normal(table.pop("value"), 0.2).round(2)
    return {"observations.csv": table.assign(temperature=measured)}


def model(name: str, **parameters: float) -> pd.DataFrame:
    return runpy.run_path(str(HERE / name / "model.py"))["simulate"](truth(name) | parameters, None)


def counts(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    table = model("counts", days=35, **{"contacts cut": 0, "daily vaccinations": 0})
    cases = rng.negative_binomial(15, 15 / (15 + table["cases"]))
    return {"observations.csv": table.assign(cases=cases)}


def limit(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    table = model("limit")
    measured = rng.normal(table["value"], np.hypot(0.05, 0.05 * table["value"]))
    return {
        "observations.csv": table.assign(value=np.where(measured < 0.5, "<0.5", measured.round(2)))
    }


def subjects(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    names, true = pd.Index([*"ABCDEFGH"], name="experiment"), truth("subjects")
    inputs = pd.DataFrame({"dose": [200, 300] * 4, "kg": rng.integers(55, 95, 8)}, names)
    # One from each eighth of the population, so that so few still resemble it.
    scores = norm.ppf((rng.permutation(8) + 0.5) / 8)
    own = inputs.assign(clearance=np.exp(true["clearance_mu"] + true["clearance_sigma"] * scores))
    runs = pd.concat({n: model("subjects", **row) for n, row in own.iterrows()}, names=[names.name])
    observed = runs.assign(value=rng.normal(runs["value"], 0.2).round(2)).reset_index(names.name)
    return {"subjects.csv": inputs.reset_index(), "observations.csv": observed}


def plume(velocity: float, dispersion: float, mass: float) -> pd.DataFrame:
    """The concentration after a pulse in a uniform flow, wells × days."""
    metres, spread = np.array([*WELL_METRES.values()])[:, None], 4 * dispersion * DAYS
    values = mass / np.sqrt(np.pi * spread) * np.exp(-((metres - velocity * DAYS) ** 2) / spread)
    return pd.DataFrame(values, pd.Index(WELL_METRES, name="well"), pd.Index(DAYS, name="day"))


def tracer(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    unit = qmc.LatinHypercube(len(TRACER_RANGES), rng=rng).random(40)
    settings = qmc.scale(unit, *zip(*TRACER_RANGES.values(), strict=True)).round(3)
    design = pd.DataFrame(settings, pd.RangeIndex(1, 41, name="run"), list(TRACER_RANGES))
    outputs = pd.concat({run: plume(**row) for run, row in design.iterrows()}, names=["run"])
    observed = plume(**truth("tracer")).stack().rename("value").reset_index()
    observed = observed.assign(value=rng.normal(observed["value"], 0.15).round(2), sd=0.15)
    return {
        "runs/design.csv": design.reset_index(),
        "runs/outputs.csv": outputs.round(4).reset_index(),
        "observations.csv": observed,
    }


if __name__ == "__main__":
    for example in (epidemic, outbreak, wall, tracer, counts, limit, subjects):
        for file, table in example(np.random.default_rng(1)).items():
            table.to_csv(HERE / example.__name__ / file, index=False, float_format="%g")
