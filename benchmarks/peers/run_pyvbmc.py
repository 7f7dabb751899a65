"""Run PyVBMC until it stops: `run_pyvbmc.py QUESTION.npz REPLY.npz`.

Its parameters are uniform on the unit cube. The parent's function is the log likelihood.
"""

import sys
import time

import numpy as np
from parent import parents_function
from pyvbmc import VBMC


def calibrate(count: np.ndarray, seed: np.ndarray) -> dict:
    ones, start = np.ones((1, int(count))), time.process_time()
    np.random.seed(int(seed))  # noqa: NPY002
    given = 0.5 * ones, 0 * ones, ones, 0.16 * ones, 0.84 * ones, {"display": "off"}
    with parents_function() as log_likelihood:
        posterior, found = VBMC(lambda unit: log_likelihood(unit).item(), *given).optimize()
    return {
        "draws": posterior.sample(20_000)[0],
        "runs": found["func_count"],
        "log_evidence": found["elbo"],
        "seconds": time.process_time() - start,
    }


if __name__ == "__main__":
    np.savez(sys.argv[2], **calibrate(**np.load(sys.argv[1])))
