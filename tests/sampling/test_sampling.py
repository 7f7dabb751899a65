from itertools import cycle

import numpy as np
import pytest
from cases import assert_moments
from scipy import special

from benchmarks.densities import DENSITIES
from stochcal.core.errors import StudyError
from stochcal.inference.draws import Draws, require_convergence
from stochcal.sampling import chains, scan
from stochcal.sampling.chains import sample
from stochcal.sampling.diagnostics import diagnose
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.modes import basins, with_modes_near
from stochcal.sampling.population import flattened_from_prior, from_prior, log_prior, temper
from stochcal.sampling.reparameterisation import fit_shear

PER_AXIS = scan._PER_AXIS  # As it is before the other tests shorten it.


def bump(z, centre, sd):
    return log_prior((z - centre) / sd) - z.shape[1] * np.log(sd)


def run(density, dimension, **options):
    options = {"ess": 2000, "most_draws": 10_000} | options
    return sample(density, dimension, np.random.default_rng(1), **options).draws


def test_a_curved_ridge_is_sampled_to_convergence():
    def ridge(z):
        return log_prior(z[:, :1]) + bump(z[:, 1:], z[:, :1] ** 2 / 2, 0.1)

    draws = run(ridge, 2)
    assert diagnose(draws).shortfall(2000).max() < 1
    assert_moments(draws.reshape(-1, 2), [0, 0.5], np.sqrt([1, 0.51]))


def test_separate_modes_get_their_own_weights():
    draws = run(lambda z: np.logaddexp(bump(z, 1, 0.05), np.log(3) + bump(z, -1, 0.1)), 4)
    assert (draws[..., 0] > 0).mean() == pytest.approx(0.25, abs=0.03)


def test_a_landmark_reveals_a_narrow_mode_that_tempering_passes_over():
    def density(z):
        return np.logaddexp(bump(z, 1.5, 0.002), bump(z, -0.5, 0.5) - 20)

    rng = np.random.default_rng(0)
    mode_starts = np.vstack([rng.normal(size=(30, 5)), rng.normal(1.5, 0.01, (10, 5))])
    assert_moments(run(density, 5, mode_starts=mode_starts).reshape(-1, 5), 1.5, 0.002)


def test_a_mode_without_landmarks_keeps_its_weight():
    def density(z):
        return np.logaddexp(bump(z, 0.7, 0.05), np.log(3) + bump(z, -0.7, 0.05))

    rng = np.random.default_rng(0)
    starts = np.vstack([rng.normal(size=(60, 4)), rng.normal(0.7, 0.07, (440, 4))])
    assert (run(density, 4, mode_starts=starts)[..., 0] > 0).mean() == pytest.approx(0.25, abs=0.03)


def test_flattening_the_prior_too_keeps_a_population_on_the_posterior():
    def density(z):
        return log_prior(z) + bump(z, 3, 1)

    rng = np.random.default_rng(0)
    wide = flattened_from_prior(density, 3, 4000, 0.5, 0.5, rng)
    assert_moments(wide.points, 1.5, 1)
    assert_moments(temper(density, wide, 1, rng).points, 1.5, 0.5**0.5)
    assert_moments(flattened_from_prior(density, 3, 4000, 0.1, 0.5, rng).points, 0.5, 0.6**-0.5)


def test_a_local_step_leaves_the_mixture_invariant():
    rng = np.random.default_rng(0)
    mixture = fit_mixture(rng.gamma(2, size=(2000, 2)), 3, rng)
    before = after = mixture.draw(40_000, rng)
    for _ in range(10):
        after = mixture.step(after, rng)
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] < 0.7
    np.testing.assert_allclose(
        np.quantile(after, levels, 0), np.quantile(before, levels, 0), atol=0.12
    )


def test_the_sampler_stops_at_its_limit():
    assert run(log_prior, 2, ess=100_000, most_draws=50).shape == (16, 50, 2)


def test_tempering_keeps_up_with_a_scale_that_shrinks_as_the_fit_improves():
    def density(z):
        """A thousand residuals of variance 0.04 + σ², with σ = 0.1 and four sharp means."""
        variance = 0.04 + (0.02 * 150 ** special.ndtr(z[:, 4])) ** 2
        squares = 0.05 + 20 * ((z[:, :4] - 0.3) ** 2).sum(axis=1)
        return log_prior(z) - 500 * (squares / variance + np.log(variance))

    rng, nodes = np.random.default_rng(0), np.linspace(-4, 2, 2000)
    variance = 0.04 + (0.02 * 150 ** special.ndtr(nodes)) ** 2
    weights = special.softmax(-(nodes**2) / 2 - 25 / variance - 498 * np.log(variance))
    mean = weights @ nodes
    population = temper(density, from_prior(density, 5, 800, rng), 1, rng)
    assert_moments(population.points[:, 4], mean, np.sqrt(weights @ (nodes - mean) ** 2), 0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_arm_along_one_coordinate_gets_its_weight(seed):
    sd, arm = np.full(8, 0.1), np.r_[0.8, np.full(7, 0.08)]

    def density(z):
        parts = (log_prior(z / width) - np.log(width).sum() for width in (sd, arm))
        return np.logaddexp(np.log(0.96) + next(parts), np.log(0.04) + next(parts))

    draws = sample(density, 8, np.random.default_rng(seed), ess=4000, most_draws=10_000).draws
    beyond = 0.04 * 2 * special.ndtr(-0.5 / 0.8)
    assert (np.abs(draws[..., 0]) > 0.5).mean() == pytest.approx(beyond, abs=0.007)


def test_chains_with_local_steps_converge_where_few_proposals_are_accepted(monkeypatch):
    monkeypatch.setattr(chains, "_HOPELESS", 1)
    draws = run(lambda z: bump(z, 0.5, 0.2), 3)
    assert diagnose(draws).shortfall(2000).max() < 1
    assert_moments(draws.reshape(-1, 3), 0.5, 0.2)


def test_landmarks_that_lead_to_the_known_mode_change_nothing():
    def density(z):
        return bump(z, 0.5, 0.1)

    rng = np.random.default_rng(0)
    population = temper(density, from_prior(density, 4, 800, rng), 1, rng)
    assert with_modes_near(density, population, rng.normal(size=(5, 4)), rng) is population


def test_the_normaliser_of_two_modes_is_found_within_its_error():
    def density(z):
        return np.logaddexp(bump(z, 1, 0.05), np.log(3) + bump(z, -1, 0.1))

    found = sample(density, 4, np.random.default_rng(0), ess=1000, most_draws=10_000)
    assert found.log_evidence_sd < 0.05
    assert found.log_evidence == pytest.approx(np.log(4), abs=4 * found.log_evidence_sd)


@pytest.mark.slow
def test_a_narrow_correlated_posterior_of_sixty_parameters_is_sampled():
    rng = np.random.default_rng(0)
    matrix, centre = 20 * rng.standard_normal((120, 60)), rng.uniform(-1, 1, 60)
    draws = run(lambda z: -(((z - centre) @ matrix.T) ** 2).sum(axis=1) / 2, 60, ess=1000)
    sd = np.sqrt(np.linalg.inv(matrix.T @ matrix).diagonal())
    assert diagnose(draws).shortfall(1000).max() < 1
    assert_moments(draws.reshape(-1, 60), centre, sd)


@pytest.fixture
def whole_scans(monkeypatch):
    monkeypatch.setattr(scan, "_PER_AXIS", PER_AXIS)


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(3))
def test_a_scan_finds_a_needle_with_no_runs_to_start_from(seed, whole_scans):
    limits = {"ess": 1000, "most_draws": 20_000, "scanned": 6}
    draws = chains.sample(DENSITIES["needle"].log, 6, np.random.default_rng(seed), **limits).draws
    assert (draws[..., 0] > 0.5).mean() == pytest.approx(0.5, abs=0.05)


def test_a_mode_that_one_team_missed_is_shared_or_named(monkeypatch):
    def density(z):
        return np.logaddexp(bump(z, 1.5, 0.01), np.log(9) + bump(z, -0.5, 0.3))

    explore, starts = chains.explore, cycle([np.full((1, 5), 1.49), None])
    monkeypatch.setattr(chains, "explore", lambda *given: explore(*given[:4], next(starts)))
    assert (run(density, 5)[..., 0] > 1.2).mean() == pytest.approx(0.1, abs=0.02)
    monkeypatch.setattr(chains, "_ATTEMPTS", chains._ATTEMPTS[:1])
    found = sample(density, 5, np.random.default_rng(1), ess=1000, most_draws=10_000)
    assert found.missed == pytest.approx(0.1, abs=0.04)
    with pytest.raises(StudyError, match="a mode or a tail that the other team missed"):
        require_convergence(Draws([*"abcde"], found.draws, found.missed), 1000)


def test_stuck_chains_are_given_up_long_before_the_limit():
    lengths, rng = [0], np.random.default_rng(0)

    def advance(steps):
        lengths.append(lengths[-1] + steps)
        return np.arange(16)[:, None, None] + rng.normal(0, 0.1, (16, lengths[-1], 1))

    assert chains.extend_until_converged(advance, 20_000, 20_000)[1] > 1
    assert lengths[-1] < 1000


def test_each_hill_gives_one_start_however_many_points_crowd_on_the_highest():
    rng = np.random.default_rng(0)
    points = np.vstack(
        [rng.normal(0, 0.01, (60, 2)), rng.normal(3, 0.1, (20, 2)), rng.normal(9, 1, (80, 2))]
    )
    heights = np.logaddexp(bump(points, 0, 0.1), bump(points, 3, 0.2))
    assert {*np.round(points[basins(points, heights), 0])} == {0, 3}


@pytest.mark.parametrize("seed", range(4))
def test_a_scan_picks_a_point_of_a_narrow_mode_and_holds_the_other_coordinates(seed, whole_scans):
    def density(z):
        return np.logaddexp(bump(z[:, :4], 0.8, 0.04), bump(z[:, :4], -0.8, 0.3)) - z[:, 4] ** 2

    found = scan.outliers(density, 4, np.full(5, 0.25), np.random.default_rng(seed))
    assert np.linalg.norm(found[0, :4] - 0.8) < 0.6
    assert (found[:, 4] == 0.25).all()


def test_a_shear_straightens_a_curved_ridge_and_leaves_a_slight_bend_alone():
    rng = np.random.default_rng(0)
    along, across = rng.standard_normal((2, 2000))
    ridge = np.column_stack([along, along**2 + 0.05 * across])
    assert fit_shear(ridge).forward(ridge)[:, 1].std() == pytest.approx(0.05, rel=0.1)
    bent = np.column_stack([along, 0.8 * along**2 + across])
    np.testing.assert_array_equal(fit_shear(bent).forward(bent), bent)
