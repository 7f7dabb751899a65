"""Solve JAK-STAT with JiTCDDE at each tolerance: `run_jitcdde.py QUESTION.npz REPLY.npz`."""

import sys
import time
import warnings

import numpy as np
import symengine
from jitcdde import jitcdde, t, y


def solve(
    theta: np.ndarray, activity: np.ndarray, times: np.ndarray, tolerances: np.ndarray
) -> dict:
    """`activity` is given by the minute, and is linear between."""
    k1, k2, k3, k4, tau, x1_0 = map(float, theta)
    bends = np.diff(np.diff(activity), prepend=0)
    ramps = (b * symengine.Max(t - at, 0) for at, b in enumerate(bends.tolist()) if abs(b) > 1e-12)
    activated, paired = k1 * (float(activity[0]) + sum(ramps)) * y(0), k2 * y(1) ** 2
    imported, exported = k3 * y(2), k4 * y(3, t - tau)
    slopes = [
        2 * exported - activated,
        activated - paired,
        paired / 2 - imported,
        imported - exported,
    ]
    start, solver = time.perf_counter(), jitcdde(slopes, delays=[tau], verbose=False)
    solver.compile_C(simplify=False)
    compiling = time.perf_counter() - start

    def path(tolerance: float) -> tuple[float, list]:
        start = time.process_time()
        solver.purge_past()
        solver.constant_past([x1_0, 0, 0, 0])
        solver.set_integration_parameters(atol=tolerance, rtol=tolerance, first_step=0.01)
        solver.adjust_diff()
        states = [solver.integrate(float(end)).tolist() for end in times]
        return time.process_time() - start, states

    seconds, paths = zip(*(min(path(each) for _ in range(7)) for each in tolerances), strict=True)
    return {"seconds": seconds, "paths": paths, "compiling": compiling}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.savez(sys.argv[2], **solve(**np.load(sys.argv[1])))
