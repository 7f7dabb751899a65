import shutil

import numpy as np
import pandas as pd
import pytest
from studies import PRIORS, TIMES, Tiny, decay

import stochcal

QUICK = {"discrepancy": "none", "sampler": {"ess": 400}}


def test_matrices_give_the_closed_form_posterior_of_a_line():
    rng = np.random.default_rng(0)
    features = np.vander(TIMES, 2)
    design, observed = rng.uniform(-2, 2, (30, 2)), features @ [0.5, -0.3] + rng.normal(0, 0.2, 8)
    simulator = (design, design @ features.T)
    summary = stochcal.run(simulator=simulator, observations=observed, sd=0.2, **QUICK).summary
    sd = 0.2 * np.sqrt(np.linalg.inv(features.T @ features).diagonal())
    assert summary["parameter"].tolist() == ["x1", "x2"]
    assert (abs(summary["mean"] - np.linalg.lstsq(features, observed)[0]) < 0.2 * sd).all()
    assert summary["sd"].to_numpy() == pytest.approx(sd, rel=0.15)


def test_a_callable_that_returns_an_array_is_calibrated_written_and_loaded(tmp_path):
    result = stochcal.run(
        simulator=lambda parameters, rng: decay(parameters["level"], parameters["decay rate"]),
        parameters=PRIORS,
        observations=decay(2, 0.3),
        grid=pd.DataFrame({"t": TIMES}),
        sd=0.05,
        design={"settings": 20},
        **QUICK,
    )
    assert result.draws.median().tolist() == pytest.approx([2, 0.3], rel=0.03)
    assert "decay rate" in result.write(tmp_path / "out").read_text()
    loaded = stochcal.load(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)
    pd.testing.assert_frame_equal(loaded.predict({"t": 2.5}), result.predict({"t": 2.5}))


def test_results_predict_after_the_study_has_gone(tmp_path):
    tiny = Tiny(tmp_path)
    stochcal.run(tiny.file, results=tmp_path / "results")
    shutil.rmtree(tiny.folder)
    loaded = stochcal.load(tmp_path / "results" / "my study")
    elsewhere = loaded.simulator_at({"level": 1.5, "decay rate": 0.2})
    assert elsewhere["mean"].to_numpy() == pytest.approx(decay(1.5, 0.2), abs=0.02)
    field = loaded.predict({"t": [2.5, 4.5]}).query("quantity == 'field'")
    assert field["mean"].to_numpy() == pytest.approx(decay(2, 0.3, np.array([2.5, 4.5])), abs=0.03)


def test_draws_that_have_not_converged_come_with_the_error(tmp_path):
    tiny = Tiny(tmp_path, sampler={"ess": 100_000, "max_draws": 50})
    with pytest.raises(stochcal.NotConverged, match="max_draws") as raised:
        stochcal.run(tiny.file)
    assert raised.value.result.summary["ess_bulk"].max() < 100_000


@pytest.mark.parametrize(
    ("outputs", "cause"), [(np.ones((9, 8)), "9 rows"), (np.ones((10, 7)), "7 outputs")]
)
def test_matrices_that_do_not_fit_are_refused(outputs, cause):
    with pytest.raises(stochcal.StudyError, match=cause):
        stochcal.run(simulator=(np.arange(10), outputs), observations=TIMES)
