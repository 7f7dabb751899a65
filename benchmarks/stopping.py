"""Where the waves stop by themselves, and how good the posterior then is.

Run as `python -m benchmarks.stopping [PROBLEM[:SEEDS] ...]`.
"""

import sys
from functools import partial

import pandas as pd

from benchmarks import deterministic
from benchmarks.harness import assessed, on_all_cores, publish, study

PROBLEMS = (
    "benchmark",
    "pulse",
    "epidemic",
    "spectrum",
    "wide6",
    "bimodal",
    "noisy",
    "pelts",
    "hymod",
    "wide50:1",
    "wide100:1",
)


def ours(name: str, seed: int) -> dict:
    problem = study(
        deterministic.keys(name),
        seed=seed,
        sampler={"ess": 1000 if name[:4] in ("hymo", "wide") else 10_000},
    )
    row = assessed(problem, deterministic.exact(name))[0]
    print(name, seed, row, flush=True)
    return row


def main(names: list[str]) -> None:
    for word in names:
        name, _, seeds = word.partition(":")
        deterministic.exact(name)
        numbers = range(1, int(seeds or 5) + 1)
        publish(
            pd.DataFrame(on_all_cores(partial(ours, name), numbers), numbers), f"studies_{name}"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(PROBLEMS))
