"""Gaussian likelihoods of known faults, whose right weights have a closed form."""

import numpy as np
import pytest

from stochcal.sampling.mixture import fit_mixture
from stochcal.surrogates.density import held_out
from stochcal.surrogates.density.weights import power, shares

SD = np.array([0.2, 0.1])


def tried(*errors, count=4000):
    """Each family states the right sd, and has an error of its own of so many sds."""
    rng = np.random.default_rng(0)
    truths = rng.standard_normal((count, 2))
    lines = held_out.Lines.through(
        truths, fit_mixture(truths, 1, rng), rng.normal(0, SD, (400, 2)), 2, rng
    )
    data = rng.normal(truths, SD)
    estimates = [rng.normal(data, error * SD)[:, None] for error in errors]
    found = [-(((lines.points - each) / SD) ** 2).sum(axis=2) / 2 for each in estimates]
    return held_out.Tests.of(lines, np.array(found), np.arange(count))


def test_a_right_likelihood_covers_and_is_left_alone():
    tests = tried(0)
    assert tests.coverage(np.ones(1))[0] == pytest.approx(0.9, abs=0.02)
    assert power(tests, np.ones(1), 2) == 1


@pytest.mark.parametrize("error", [1, 2])
def test_an_overconfident_likelihood_is_widened_by_its_errors_variance(error):
    tests = tried(error)
    found = power(tests, np.ones(1), 2)
    assert found == pytest.approx(1 / (1 + error**2), rel=0.2)
    assert tests.coverage(np.ones(1))[0].max() < 0.85
    assert tests.coverage(np.array([found]))[0] == pytest.approx(0.9, abs=0.025)


def test_families_are_weighted_by_the_precision_of_their_errors():
    assert shares(tried(1, 0.5, 6)) == pytest.approx([0.2, 0.8, 0], abs=0.08)


def test_a_favourite_stays_unless_it_is_clearly_beaten():
    assert shares(tried(0.1, 0, count=300), favours_emulator=True).tolist() == [1, 0]
    assert shares(tried(2, 0, count=300), favours_emulator=True)[1] > 0.9


def test_the_emulator_needs_a_lead_since_its_tests_flatter_it():
    assert shares(tried(0, 0.15), has_emulator=True).tolist() == [0, 1]
    assert shares(tried(0, 1), has_emulator=True)[0] > 0.9
