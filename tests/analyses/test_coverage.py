from dataclasses import replace

import numpy as np
import pytest
from outcomes import finish, keys

from benchmarks import stochastic
from stochcal.analyses.checks import findings
from stochcal.analyses.checks.coverage import standardised_errors, undercoverage
from stochcal.analyses.checks.diagnostics import Diagnostics


@pytest.fixture(scope="module")
def noisy_line():
    outcome = finish(keys(noise=0.15, design={"settings": 30, "replicates": 10}))
    assert outcome.surrogate.is_emulator
    return replace(outcome, surrogate=outcome.surrogate.emulator)


def typical_error(outcome):
    diagnostics = Diagnostics(outcome)
    covariance = np.cov(outcome.problem.space.to_normal(diagnostics.theta).T)
    return np.sqrt(np.mean(standardised_errors(diagnostics, np.linalg.cholesky(covariance).T) ** 2))


def test_gaussian_noise_gives_errors_of_one_posterior_sd(noisy_line):
    assert typical_error(noisy_line) == pytest.approx(1, abs=0.3)
    assert undercoverage(Diagnostics(noisy_line)) is None


def test_noise_that_the_surrogate_leaves_out_is_measured(noisy_line):
    noiseless = replace(noisy_line, surrogate=replace(noisy_line.surrogate, noise=None))
    assert typical_error(noiseless) > 1.5 * typical_error(noisy_line)
    assert undercoverage(Diagnostics(noiseless)).level == "warning"


@pytest.mark.slow
def test_a_gaussian_is_widened_for_an_epidemic_that_takes_off_at_random_times():
    study = stochastic.case("chain", 0)[0] | {"family": "gaussian", "discrepancy": "none"}
    outcome = finish(study | {"design": {"replicates": 5, "waves": 2}})
    assert "widened" in {finding.check for finding in findings(outcome)}
    assert outcome.surrogate.coverage["after"].min() > 0.8
