"""Small synthetic problems that several tests share."""

import numpy as np
import pandas as pd

from stochcal.api import make_ensemble
from stochcal.data.alignment import Alignment, grid_of
from stochcal.inference.calibrate import calibrate
from stochcal.problem import Problem
from stochcal.study.load import build_study
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.emulator.basis import basis

TIME = np.linspace(0, 1, 12)
LINE = np.column_stack([np.ones(len(TIME)), TIME])
LINE_PRIORS = {
    "intercept": {"prior": "normal", "mean": 1, "sd": 1},
    "slope": {"prior": "normal", "mean": 0.5, "sd": 2},
}


def line(parameters, rng):
    return pd.DataFrame(
        {"time": TIME, "value": LINE @ [parameters["intercept"], parameters["slope"]]}
    )


def line_data(sd=0.2, seed=0):
    value = np.random.default_rng(seed).normal(LINE @ [1.4, -0.6], sd)
    return pd.DataFrame({"time": TIME, "value": value, "sd": sd})


def line_problem(**keys):
    """A linear simulator with normal priors, whose posterior has a closed form."""
    study = {
        "simulator": {"python": line},
        "parameters": LINE_PRIORS,
        "observations": line_data(),
        "discrepancy": "none",
        "design": {"settings": 30},
    }
    return Problem(build_study(study | keys))


def line_posterior(values, covariance, columns=LINE):
    """The mean and covariance of the two parameters, and the log evidence."""
    prior_mean, prior = np.array([1, 0.5]), np.diag([1.0, 4.0])
    total, residual = columns @ prior @ columns.T + covariance, values - columns @ prior_mean
    gain = prior @ columns.T @ np.linalg.inv(total)
    evidence = -(residual @ np.linalg.solve(total, residual) + np.linalg.slogdet(total)[1]) / 2
    return prior_mean + gain @ residual, prior - gain @ columns @ prior, evidence


def fit(problem):
    ensemble = make_ensemble(problem)
    surrogate = emulate(problem, ensemble, basis(problem, ensemble))
    return surrogate.emulator if getattr(surrogate, "is_emulator", False) else surrogate


def posterior_draws(problem):
    return calibrate(problem, fit(problem)).table()


def assert_moments(draws, mean, sd, tolerance=0.1):
    """Means agree to `tolerance` sds, and sds to that share."""
    np.testing.assert_array_less(np.abs(np.mean(draws, axis=0) - mean) / sd, tolerance)
    np.testing.assert_allclose(np.std(draws, axis=0), sd, rtol=tolerance)


def assemble(tables, observations, coordinates=None):
    """The grid of these runs' tables, and runs × outputs."""
    alignment = Alignment(grid_of(tables[0], observations, coordinates), observations)
    return alignment.grid, np.array([alignment.values(table) for table in tables])
