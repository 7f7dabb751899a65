"""Whole studies of synthetic data, against exact posteriors."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import assert_moments
from scipy import stats

import stochcal
from benchmarks import sbibm, stochastic
from benchmarks.distance import LEVELS
from benchmarks.non_gaussian import final_sizes
from benchmarks.stochastic_exact import compute
from stochcal.core.errors import StudyError

pytestmark = pytest.mark.slow
EXACT = {"error": "none", "discrepancy": "none"}
GRID = np.linspace(0, 1, 2001)


def distance(draws, quantiles):
    return np.abs(np.quantile(draws, LEVELS) - quantiles).mean() / np.std(quantiles)


def on_the_grid(log_likelihood):
    cumulative = np.cumsum(np.exp(log_likelihood - log_likelihood.max()))
    return np.interp(LEVELS, cumulative / cumulative[-1], GRID)


def verdict(result, folder):
    return json.loads(result.write(folder).with_name("verdict.json").read_text())


@pytest.fixture(scope="module")
def chain():
    keys = stochastic.case("chain", 0)[0] | EXACT | {"design": {"runs": 1000}}
    return stochcal.run(**keys, cores=2)


@pytest.mark.thorough
def test_an_epidemics_posterior_is_the_product_of_its_binomials(chain):
    exact = compute("chain", 0, 0)
    assert np.mean([distance(chain.draws[name], exact[name]) for name in exact]) < 0.45
    assert len(chain.ensemble.values) <= 1000


@pytest.mark.thorough
def test_the_report_names_the_winner_and_no_count_is_predicted_negative(chain, tmp_path):
    found = verdict(chain, tmp_path)
    assert [each["check"] for each in found["findings"] if each["level"] != "note"] == ["distance"]
    assert 0.3 < found["distance"] < 0.5
    assert found["surrogate"][0]["rows"][0][0] in ("series", "guided")
    assert chain.predictions["lower"].min() >= 0


@pytest.mark.thorough
def test_a_stored_pool_gives_the_same_predictions(chain, tmp_path):
    chain.write(tmp_path)
    points = {"state": "infections", "day": [10.5, 30]}
    pd.testing.assert_frame_equal(stochcal.load(tmp_path).predict(points), chain.predict(points))


@pytest.mark.thorough
def test_one_count_has_the_skewed_posterior_of_rejection_sampling():
    rng = np.random.default_rng(0)
    design, prior = np.repeat(np.linspace(0.1, 1, 20), 500), rng.uniform(0.1, 1, 200_000)
    ensemble = pd.DataFrame({"beta": design}), final_sizes(design, rng)[:, None]
    result = stochcal.run(simulator=ensemble, observations=np.array([3]), **EXACT)
    accepted = prior[final_sizes(prior, rng) == 3]
    assert distance(result.draws["beta"], np.quantile(accepted, LEVELS)) < 0.15


@pytest.mark.thorough
def test_the_waves_go_on_until_the_runs_can_show_the_noises_shape():
    """Beside the gap between the two moons, a Gaussian blob is soon within the tolerance."""
    (simulate, parameters), data = sbibm.TASKS["two_moons"], np.array([-0.5677, -0.3319])
    observations = pd.DataFrame({"index": [0, 1], "value": data})
    keys = {"error": "none", "discrepancy": "none", "design": {"runs": 1000}, "seed": 2}
    result = stochcal.run(
        simulator=simulate, parameters=parameters, observations=observations, **keys
    )
    first, second = result.draws[list(parameters)].to_numpy().T / np.sqrt(2)
    radius = np.hypot(data[0] - 0.25 + np.abs(first + second), data[1] - second + first)
    assert_moments(radius, 0.1, 0.01, tolerance=0.3)


TIMES = pd.DataFrame({"t": np.arange(8.0)})


def all_or_nothing(parameters, rng):
    """It fails to start half of the time, and is otherwise sharp."""
    level = 10 * parameters["rate"] * (rng.random() < 0.5)
    return TIMES.assign(value=rng.normal(level + 0 * TIMES["t"], 0.3))


def mixture_study(**changes):
    """Observed between the grid's points, with one value missing and an error of its own."""
    values = [6.3, 5.6, np.nan, 6.1]
    keys = {
        "simulator": {"python": all_or_nothing},
        "observations": pd.DataFrame({"t": [0.5, 2.5, 4.5, 6.5], "value": values, "sd": 0.2}),
        "parameters": {"rate": {"low": 0, "high": 1}},
        "discrepancy": "none",
    }
    return keys | changes


@pytest.mark.parametrize("family", [None, "series"])
@pytest.mark.thorough
def test_extinction_does_not_blur_the_posterior(family):
    result = stochcal.run(**mixture_study(family=family, design={"runs": 600}))
    sd = np.sqrt((0.3**2 / 2 + 0.2**2) / 3)
    assert distance(result.draws["rate"], on_the_grid(stats.norm.logpdf(6, 10 * GRID, sd))) < 0.35


@pytest.mark.parametrize("family", ["mixture", "network"])
@pytest.mark.thorough
def test_skewed_noise_gives_a_skewed_posterior(family):
    rng = np.random.default_rng(0)
    rates = rng.random(1000).repeat(2)
    runs = pd.DataFrame({"rate": rates}), rng.gumbel(rates, 0.08)[:, None] - 5
    result = stochcal.run(simulator=runs, observations=np.array([-4.4]), family=family, **EXACT)
    exact = on_the_grid(stats.gumbel_r.logpdf(0.6, GRID, 0.08))
    assert distance(result.draws["rate"], exact) < 0.12


@pytest.mark.thorough
def test_a_factor_kappa_is_learnt_with_the_noise():
    kappa = {"prior": "normal", "mean": 1, "sd": 0.05}
    result = stochcal.run(**mixture_study(discrepancy={"kind": "multiplicative", "kappa": kappa}))
    factors = stats.norm(1, 0.05).ppf(LEVELS)[:, None]
    sd = np.sqrt((factors**2 * 0.3**2 / 2 + 0.2**2) / 3)
    exact = np.log(stats.norm.pdf(6, 10 * GRID * factors, sd).mean(axis=0) + 1e-300)
    assert distance(result.draws["rate"], on_the_grid(exact)) < 0.35


@pytest.mark.thorough
def test_the_cores_change_no_draw():
    keys = mixture_study(design={"runs": 200, "waves": 2})
    pd.testing.assert_frame_equal(stochcal.run(**keys).draws, stochcal.run(**keys, cores=2).draws)


@pytest.mark.thorough
def test_data_unlike_any_run_do_not_pass(tmp_path):
    keys = mixture_study(design={"runs": 300, "waves": 2})
    keys["observations"]["value"] = [7, 2, 8, 3]
    assert "fit" in {each["check"] for each in verdict(stochcal.run(**keys), tmp_path)["findings"]}


def test_a_named_family_needs_enough_runs():
    with pytest.raises(StudyError, match="`family: series` needs a random simulator with 100 runs"):
        stochcal.run(**mixture_study(family="series", design={"settings": 12}))


def growth(rate, rng):
    """From a fixed start, with steps that are log-normal about the rate."""
    return 10 / 3 + np.append(0, rng.lognormal(rate, 0.5, 6)).cumsum()


def growth_study(rates, data, **changes):
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"rate": rates}), np.array([growth(rate, rng) for rate in rates])
    keys = {"parameters": {"rate": {"low": 0, "high": 1}}} | EXACT | changes
    return stochcal.run(simulator=runs, observations=data, **keys).draws["rate"]


GROWN = growth(0.5, np.random.default_rng(1))
OF_GROWTH = on_the_grid(stats.norm.logpdf(np.log(np.diff(GROWN))[:, None], GRID, 0.5).sum(axis=0))


@pytest.mark.parametrize("data", [GROWN.round(2), GROWN + 0.02 * (np.arange(7) == 0)])
@pytest.mark.thorough
def test_a_slight_mismatch_at_a_constant_output_moves_nothing(data):
    assert distance(growth_study(np.linspace(0, 1, 300).repeat(3), data), OF_GROWTH) < 0.25


@pytest.mark.thorough
def test_runs_outside_the_prior_do_not_widen_the_posterior():
    assert distance(growth_study(np.linspace(-2, 3, 1200).repeat(3), GROWN), OF_GROWTH) < 0.25


def test_a_stated_sd_outranks_an_error_of_none():
    draws = growth_study(np.linspace(0, 1, 100).repeat(3), GROWN, sd=100.0)
    assert draws.std() == pytest.approx(12**-0.5, rel=0.1)


def test_few_settings_of_several_parameters_are_enough():
    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.random((14, 4)).repeat(30, axis=0), columns=list("abcd"))
    outputs = rng.poisson(5 + 20 * design.to_numpy())
    draws = stochcal.run(
        simulator=(design, outputs), observations=np.array([8, 22, 15, 15]), **EXACT
    ).draws
    assert draws["a"].mean() < 0.4 < 0.6 < draws["b"].mean()
