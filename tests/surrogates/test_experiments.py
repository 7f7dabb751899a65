"""Experiments that are evaluated together keep the likelihoods that they have alone."""

import numpy as np
import pandas as pd
import pytest
from cases import fit, line_problem

from stochcal.inference.posterior import Posterior

T = np.arange(1.0, 6.0)
COUNTS = np.random.default_rng(0).integers(1, 9, 3 * len(T))
CASES = {
    "relative": ({"relative": 0.1}, {"sd": 0.5}, 1),
    "other errors": (None, {"sd": np.repeat([0.5, 0.5, 1], len(T))}, 2),
    "counts": ({"family": "negative_binomial"}, {}, 1),
    "other trials": (
        {"family": "binomial", "trials": "tested"},
        {"tested": np.repeat([10, 20, 10], len(T))},
        2,
    ),
    "censored": (None, {"value": [*map(str, COUNTS[:-1]), "<3"], "sd": 0.5}, 2),
}


@pytest.mark.parametrize(("error", "columns", "schedules"), CASES.values(), ids=CASES)
def test_each_experiment_keeps_its_own_likelihood(error, columns, schedules):
    rows = {"experiment": np.repeat([*"ABC"], len(T)), "t": np.tile(T, 3), "value": COUNTS}
    problem = line_problem(
        **({"error": error} if error else {}),
        discrepancy="additive",
        simulator=lambda p, _: pd.DataFrame({"t": T, "value": p["level"] + T / 20}),
        observations=pd.DataFrame(rows | columns),
        parameters={"level": {"low": 0.2, "high": 0.6, "per": "experiment"}},
        design={"settings": 10, "waves": 1},
    )
    posterior = Posterior(problem, fit(problem))
    z = np.random.default_rng(1).standard_normal((7, posterior.dimension))
    likelihood, points = posterior.likelihood, posterior.space.from_normal(z)
    theta, values = posterior.split(points)
    pairs = zip(likelihood.each, problem.experiments.settings(theta), strict=True)
    alone = np.column_stack([own.log_likelihood(at, values) for own, at in pairs])
    assert len(likelihood.alike) == schedules
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(likelihood.by_experiment(theta, values), alone, rtol=1e-6)
    assert likelihood.by_experiment(*posterior.split(points[:0])).shape == (0, 3)
