"""Whether the verdict says truly how far a posterior is from the exact one.

Run as `python -m benchmarks.verdict [starved] [plot]`. `starved` makes studies with too few runs.
`plot` also takes in those that `benchmarks.stopping` and `benchmarks.non_gaussian distance` kept.
"""

import sys
from itertools import product

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import deterministic, stochastic
from benchmarks.harness import OUTPUT, assessed, on_all_cores, publish, study
from benchmarks.non_gaussian import plain
from benchmarks.peers.plots import save
from benchmarks.stochastic_exact import exact
from stochcal.figures.style import BLUE, GREY, ORANGE, RED, styled

SMOOTH = ("benchmark", "pulse", "epidemic", "bimodal", "spectrum")
DESIGNS = [*({"settings": n} for n in (12, 20, 30, 40, 50)), {"settings": 80, "waves": 1}]
NOISY = [
    *({"design": design} for design in ({"runs": 60}, {"runs": 200}, {"waves": 1})),
    *({"method": method} for method in ("published", "deterministic")),
]
CASES = [
    *product(["pelts"], ({"design": {"settings": n}} for n in (40, 70, 100)), (1, 2)),
    *product(("chain", "reported", "ricker"), ({"design": {"runs": n}} for n in (60, 200)), (1, 2)),
    *product(["noisy"], NOISY, (1, 2, 3)),
    *product(SMOOTH, ({"design": design} for design in DESIGNS), range(1, 5)),
]


def measure(case: tuple[str, dict, int]) -> dict:
    name, changes, seed = case
    if name in stochastic.NAMES:
        keys, theirs = stochastic.case(name, seed)[0] | plain(name), exact(name, seed)
    else:
        keys, theirs = deterministic.keys(name) | {"seed": seed}, deterministic.exact(name)
    row = {"problem": name, "changes": str(changes)} | assessed(study(keys | changes), theirs)[0]
    print(row, flush=True)
    return row


def targets(studies: pd.DataFrame) -> pd.DataFrame:
    distance, status = studies["distance"], studies["status"]
    is_warned = studies["checks"].fillna("").str.contains("distance|unvisited")
    counts = {
        "all studies": (distance >= 0, distance >= 0),
        "passed, though over 0.3 away": (distance > 0.3, status == "passed"),
        "not warned of accuracy, though over 0.3 away": (distance > 0.3, ~is_warned),
        "over 2 away, and did not fail": (status != "failure", distance > 2),
        "within 0.1, and warned of accuracy": (is_warned, distance <= 0.1),
    }
    rows = {name: ((bad & among).sum(), among.sum()) for name, (bad, among) in counts.items()}
    return pd.DataFrame(rows, ["studies", "of"]).T


@styled()
def plot(studies: pd.DataFrame) -> None:
    figure = Figure(figsize=(5.2, 4.8), layout="constrained")
    axes, ends = figure.subplots(), (0.007, 100)
    for status, colour in (("passed", BLUE), ("warning", ORANGE), ("failure", RED)):
        own = studies.loc[studies["status"] == status, ["distance", "estimate"]].clip(*ends)
        axes.loglog(*own.to_numpy().T, "o", color=colour, markersize=3, clip_on=False, label=status)
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.set(xlim=ends, ylim=ends, xlabel="true distance (sds)", ylabel="estimated distance (sds)")
    axes.set_title(f"{len(studies)} studies, by their verdict")
    axes.legend()
    save(figure, "verdict")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["starved", "plot"]
    if "starved" in parts:
        publish(pd.DataFrame(on_all_cores(measure, CASES)), "studies_starved")
    if "plot" in parts:
        # With a discrepancy, those of `defaults` have no exact posterior.
        files = sorted({*OUTPUT.glob("studies_*.csv")} - {OUTPUT / "studies_defaults.csv"})
        every = pd.concat(map(pd.read_csv, files), ignore_index=True)
        publish(targets(every), "verdict")
        plot(every)
