"""How often history matching keeps a synthetic truth. Run as `python -m benchmarks.history`."""

import numpy as np
import pandas as pd

from benchmarks.coverage import keys_of
from benchmarks.harness import on_all_cores, publish, study
from stochcal.analyses.history import CUTOFF, implausibility
from stochcal.analyses.validate import Synthetic, shared_ensemble, synthetic_problems
from stochcal.inference.calibrate import calibrate
from stochcal.inference.posterior import Posterior
from stochcal.surrogates.emulate import emulate

TRIALS = 100


def kept(name: str) -> dict:
    problem = study(keys_of(name), validation={"truths": TRIALS}, family="gaussian")
    surrogate = emulate(problem, ensemble := shared_ensemble(problem))
    emulator = getattr(surrogate, "emulator", surrogate)

    def is_kept(case: Synthetic) -> bool:
        posterior = Posterior(case, emulator)
        truth = np.array([[case.true[name] for name in posterior.space.names]])
        of = implausibility(posterior, calibrate(case, emulator))[0]
        return bool(of(posterior.space.to_normal(truth, case.random("truth")))[0] <= CUTOFF)

    found = on_all_cores(is_kept, synthetic_problems(problem, ensemble.grid))
    return {"trials": len(found), "kept": sum(found)}


if __name__ == "__main__":
    publish(pd.DataFrame({name: kept(name) for name in ("noisy", "discrepancy")}).T, "history")
