"""Held-out scores on five real rivers, and the cost of thirty synthetic years.

    python -m benchmarks.rivers [scores] [long]

`scores` needs STOCHCAL_SHARED to name the folder whose `data/` holds the records.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from scipy.stats import norm

import stochcal
from benchmarks import air2stream
from benchmarks.harness import publish
from stochcal.builtin.river.synthetic import MARKOV_TRUTH, markov_record
from stochcal.problem import Problem
from stochcal.study.load import build_study

SWISS = {"Mentue": "MAH_2369", "Dischmabach": "DAV_2327"}
MAINE = {
    "Sheepscot": "sheepscot_01038000",
    "Meduxnekeag": "meduxnekeag_01018035",
    "Penobscot": "penobscot_01036390",
}
SUMMER = "April–September"
# The lecture's model is given both of its usual forms, and is judged by the better.
LECTURE = ("none", {"correlation": "exponential"})


def rivers(data: Path) -> Iterator[tuple[str, dict, dict, str]]:
    """Each river's name, air, water and first held-out day."""
    for name, stem in SWISS.items():
        table = {
            "file": data / f"swiss/{stem}_cc.txt",
            "append": data / f"swiss/{stem}_cv.txt",
            "header": ["year", "month", "day", "air", "water", "discharge"],
            "date": ["year", "month", "day"],
            "missing": -999,
        }
        yield name, table | {"value": "air"}, table | {"value": "water"}, "2010-01-01"
    for name, stem in MAINE.items():
        table = {"file": data / f"rivers/{stem}.csv"}
        dates = pd.read_csv(table["file"])["date"]
        holdout = dates[2 * len(dates) // 3]
        yield name, table | {"value": "air_c"}, table | {"value": "water_c"}, holdout


def held_out(**keys: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        stochcal.run(results=folder, **keys)
        return pd.read_csv(Path(folder, "study/analyses/holdout/scores.csv"), index_col="period")


def lecture_scores(simulator: dict, observations: dict, **keys: object) -> dict[str, float]:
    """With the paper's logger sd. The predictions are normal, so their CRPS has a closed form."""
    result = stochcal.run(
        simulator=simulator | {"model": "lecture"},
        observations=observations | {"sd": 0.2},
        method="direct",
        design={"settings": 10, "replicates": 1},
        **keys,
    )
    predicted = result.predictions.query("quantity == 'observation'")
    days = result.problem.held_out[["date", "value"]].merge(predicted, on="date")
    z = (error := days["value"] - days["mean"]) / days["sd"]
    crps = days["sd"] * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - math.pi**-0.5)
    return {"rmse": math.sqrt((error**2).mean()), "crps": crps.mean()}


def baseline(air: dict, water: dict, holdout: str) -> dict[str, float]:
    """air2stream's held-out RMSE, by the same day's air and by the next day's."""
    study = {"simulator": {"builtin": "river", "air": air}, "observations": water}
    problem = Problem(build_study(study | {"holdout": holdout}))
    days = problem.study.simulator.function().air, problem.observations, problem.held_out
    driver, fitted, scored = (each.set_index("date")["value"] for each in days)
    return {
        name: math.sqrt(((air2stream.predicted(driver, fitted, shift) - scored) ** 2).mean())
        for shift, name in enumerate(["air2stream", "air2stream, shifted"])
    }


def scores() -> None:
    rows = {}
    for name, air, water, holdout in rivers(Path(os.environ["STOCHCAL_SHARED"], "data")):
        simulator, keys = (
            {"builtin": "river", "air": air},
            {"observations": water, "holdout": holdout},
        )
        found = held_out(simulator=simulator, **keys)
        lecture = [lecture_scores(simulator, discrepancy=form, **keys) for form in LECTURE]
        rows[name] = {
            **found.loc["all", ["count", "rmse", "crps", "coverage"]],
            **found.loc[SUMMER, ["count", "coverage"]].add_prefix("summer "),
            **baseline(air, water, holdout),
            **{f"lecture {key}": min(each[key] for each in lecture) for key in ("rmse", "crps")},
        }
        print(name, rows[name], flush=True)
    table = pd.DataFrame(rows).T
    for season in ("", "summer "):
        count, coverage = table[f"{season}count"].dropna(), table[f"{season}coverage"]
        pooled = count.sum(), (count * coverage).sum() / count.sum()
        table.loc["pooled", [f"{season}count", f"{season}coverage"]] = pooled
    publish(table, "rivers")


def long() -> None:
    """The whole of `stochcal run`, from the files to the report."""
    study = {
        "simulator": {"builtin": "river", "air": {"file": "river.csv", "value": "air_c"}},
        "observations": {"file": "river.csv", "value": "water_c"},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        markov_record(30).to_csv(folder / "river.csv", index=False)
        (folder / "long.yaml").write_text(json.dumps(study))
        start = time.monotonic()
        command = [sys.executable, "-m", "stochcal", "run", "long.yaml", "--cores", "2"]
        with subprocess.Popen(command, cwd=folder) as process:
            usage = os.wait4(process.pid, 0)[2]
        seconds, results = time.monotonic() - start, folder / "results/long"
        (results / "report.html").stat()
        k = pd.read_csv(results / "summary.csv", index_col="parameter").loc["K"]
        row = {
            "seconds": seconds,
            "of which sampling": float((results / "logs/calibrate.seconds").read_text()),
            "CPU seconds": usage.ru_utime + usage.ru_stime,
            "largest process, MB": usage.ru_maxrss / 1024,
            "true K": MARKOV_TRUTH["K"],
            **k[["lower", "upper"]],
        }
    publish(pd.DataFrame({"30 synthetic years": row}).T, "rivers_long")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scores", "long"]:
        {"scores": scores, "long": long}[part]()
