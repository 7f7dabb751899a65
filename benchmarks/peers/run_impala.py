"""Sample the tracer problem with impala: `run_impala.py QUESTION.npz REPLY.npz`."""

import contextlib
import io
import sys
import time

import numpy as np
from impala import superCal

from benchmarks.tracer import concentrations

CHAINS, WARM_UP, KEPT = 4, 3000, 7000
TEMPERATURES = 1.8 ** np.arange(6)


def calibrate(bounds: np.ndarray, value: np.ndarray, sd: np.ndarray) -> dict:
    names, calls, chains = [f"x{index}" for index in range(len(bounds))], [0], []

    def counted(theta: np.ndarray) -> np.ndarray:
        calls[0] += 1
        return concentrations(theta)

    np.random.seed(1)  # noqa: NPY002
    start = time.process_time()
    for _ in range(CHAINS):
        setup = superCal.CalibSetup(dict(zip(names, bounds, strict=True)))
        model = superCal.ModelF(counted, names, s2="fix")
        setup.addVecExperiments(value, model, sd[:1], [1], np.zeros(len(value), int))
        setup.setTemperatureLadder(TEMPERATURES)
        setup.setMCMC(WARM_UP + KEPT)
        with contextlib.redirect_stdout(io.StringIO()):
            native = superCal.calibPool(setup).theta_native
        chains.append(np.column_stack([native[name] for name in names])[WARM_UP:])
    return {
        "draws": np.array(chains),
        "seconds": time.process_time() - start,
        "calls": calls[0],
        "warm_share": WARM_UP / (WARM_UP + KEPT),
    }


if __name__ == "__main__":
    np.savez(sys.argv[2], **calibrate(**np.load(sys.argv[1])))
