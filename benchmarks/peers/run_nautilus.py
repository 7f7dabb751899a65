"""Sample a density with nautilus's defaults: `run_nautilus.py QUESTION.npz REPLY.npz`."""

import sys
import time

import numpy as np
from nautilus import Sampler
from scipy import special

from benchmarks.densities import DENSITIES, normal

LONGEST_SECONDS = 180


def sample(name: np.ndarray, ess: np.ndarray) -> dict:
    own, start = DENSITIES[str(name)], time.process_time()
    sampler = Sampler(
        special.ndtri, lambda z: own.log(z) - normal(z), own.dimension, vectorized=True, seed=0
    )
    has_finished = sampler.run(n_eff=2 * int(ess), timeout=LONGEST_SECONDS)
    points, log_weights, _ = sampler.posterior()
    return {
        "seconds": time.process_time() - start,
        "finished": has_finished,
        "evaluations": sampler.n_like,
        "log_evidence": sampler.log_z,
        "share": special.softmax(log_weights) @ own.region(points),
    }


if __name__ == "__main__":
    np.savez(sys.argv[2], **sample(**np.load(sys.argv[1])))
