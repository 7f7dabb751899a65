"""Run sequential NPE or NLE with sbi's defaults: `run_sbi.py QUESTION.npz REPLY.npz`.

The prior is uniform between `first` and `second`, or normal with that mean and sd. The parent's
function is the simulator.
"""

import sys

import numpy as np
import torch
from parent import parents_function
from sbi import inference
from sbi.utils import BoxUniform

RUNS, ROUNDS, DRAWS = 1000, 5, 10_000


def calibrate(method: np.ndarray, is_uniform: np.ndarray, seed: np.ndarray, **arrays) -> dict:
    torch.manual_seed(int(seed))
    first, second, data = (torch.tensor(arrays[key]).float() for key in ("first", "second", "data"))
    normal = torch.distributions.Independent(torch.distributions.Normal(first, second.abs()), 1)
    proposal = prior = BoxUniform(first, second) if is_uniform else normal
    trainer = getattr(inference, str(method))(prior, show_progress_bars=False)
    with parents_function() as simulate:
        for _ in range(ROUNDS):
            theta = proposal.sample((RUNS // ROUNDS,))
            outputs = torch.tensor(np.array([simulate(row.numpy()) for row in theta])).float()
            corrected = {"proposal": proposal} if method == "NPE" else {}
            trainer.append_simulations(theta, outputs, **corrected).train()
            proposal = trainer.build_posterior().set_default_x(data)
    return {"draws": proposal.sample((DRAWS,)).numpy()}


if __name__ == "__main__":
    np.savez(sys.argv[2], **calibrate(**np.load(sys.argv[1])))
