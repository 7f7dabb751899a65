"""Where the waves stop by themselves, and how good the posterior then is.

Run as `python -m benchmarks.stopping [pyvbmc] [PROBLEM[:SEEDS] ...]`.
"""

import os
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import deterministic
from benchmarks.distance import distances
from benchmarks.harness import assessed, on_all_cores, publish, study
from benchmarks.peers import ask

PROBLEMS = (
    "benchmark",
    "pulse",
    "epidemic",
    "spectrum",
    "bimodal",
    "noisy",
    "pelts",
    "hymod",
    "wide50:1",
    "wide100:1",
)
BESIDE_PYVBMC, PEER_SEEDS = ("benchmark", "pulse", "epidemic", "bimodal"), (1, 2)


def ours(name: str, seed: int) -> dict:
    problem = study(
        deterministic.keys(name),
        seed=seed,
        sampler={"ess": 1000 if name[:4] in ("hymo", "wide") else 10_000},
    )
    row = assessed(problem, deterministic.exact(name))[0]
    print(name, seed, row, flush=True)
    return row


def pyvbmc(name: str, seed: int) -> dict:
    case, space = deterministic.problem(name), study(deterministic.keys(name)).space

    def answer(pipes: list[Path]) -> None:
        with pipes[0].open() as questions, pipes[1].open("w") as answers:
            for line in questions:
                theta = space.from_cube(np.array([line.split()], float))
                # It refuses the infinite value of a run that blows up.
                print(max(case.log_likelihood(theta)[0], -1e6), file=answers, flush=True)

    with tempfile.TemporaryDirectory() as folder:
        pipes = [Path(folder, name) for name in ("questions", "answers")]
        for pipe in pipes:
            os.mkfifo(pipe)
        threading.Thread(target=answer, args=(pipes,), daemon=True).start()
        theirs = ask("pyvbmc", count=len(space.names), seed=seed, pipes=[*map(str, pipes)])
    draws = space.table(space.from_cube(theirs["draws"]))
    distance = distances(draws, deterministic.exact(name), space).mean()
    return {"runs": int(theirs["runs"]), "distance": distance, "seconds": float(theirs["seconds"])}


def main(names: list[str]) -> None:
    for word in names:
        name, _, seeds = word.partition(":")
        if name == "pyvbmc":
            tasks = pd.MultiIndex.from_product([BESIDE_PYVBMC, PEER_SEEDS])
            publish(
                pd.DataFrame(on_all_cores(lambda task: pyvbmc(*task), tasks), tasks),
                "stopping_pyvbmc",
            )
            continue
        deterministic.exact(name)
        numbers = range(1, int(seeds or 5) + 1)
        publish(
            pd.DataFrame(on_all_cores(partial(ours, name), numbers), numbers), f"studies_{name}"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or [*PROBLEMS, "pyvbmc"])
