"""Run PyVBMC until it stops: `run_pyvbmc.py QUESTION.npz REPLY.npz`.

Its parameters are uniform on the unit cube. It asks the parent, through a pair of named pipes, for
the log likelihood at each point.
"""

import sys
import time
from pathlib import Path

import numpy as np
from pyvbmc import VBMC


def calibrate(count: np.ndarray, seed: np.ndarray, pipes: np.ndarray) -> dict:
    ones, start = np.ones((1, int(count))), time.process_time()
    with Path(pipes[0]).open("w") as questions, Path(pipes[1]).open() as answers:

        def log_density(unit: np.ndarray) -> float:
            print(*np.ravel(unit).tolist(), file=questions, flush=True)
            return float(answers.readline())

        np.random.seed(int(seed))  # noqa: NPY002
        bounds = 0 * ones, ones, 0.16 * ones, 0.84 * ones
        posterior, found = VBMC(log_density, 0.5 * ones, *bounds, {"display": "off"}).optimize()
    return {
        "draws": posterior.sample(20_000)[0],
        "runs": found["func_count"],
        "log_evidence": found["elbo"],
        "seconds": time.process_time() - start,
    }


if __name__ == "__main__":
    np.savez(sys.argv[2], **calibrate(**np.load(sys.argv[1])))
