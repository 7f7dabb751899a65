"""Whole studies, from two columns to the scores in the report."""

import numpy as np
import pandas as pd
import pytest

import stochcal
from stochcal.builtin.river.synthetic import MARKOV_TRUTH, markov_record

pytestmark = pytest.mark.thorough

SOUTHERN_TROPICS = MARKOV_TRUTH | {"a1": 25, "a2": 1.5, "s0": 300}


def study(file):
    return {
        "simulator": {"builtin": "river", "air": {"file": file, "value": "air_c"}},
        "observations": {"file": file, "value": "water_c"},
        "sampler": {"ess": 200, "max_draws": 1500},
    }


@pytest.fixture(
    scope="module",
    params=[MARKOV_TRUTH, SOUTHERN_TROPICS],
    ids=["frozen", "tropical"],
)
def case(request, tmp_path_factory):
    """Two years are fitted, and three held out. The file is gone before any test looks."""
    folder, record = tmp_path_factory.mktemp("river"), markov_record(5, request.param)
    record.to_csv(folder / "river.csv", index=False)
    stochcal.run(**study(folder / "river.csv"), holdout="1992-01-01", results=folder)
    (folder / "river.csv").unlink()
    return request.param, record, folder / "study"


def test_k_and_the_gain_are_recovered(case):
    truth, _, folder = case
    summary = pd.read_csv(folder / "summary.csv", index_col="parameter")
    for name, value in {"K": truth["K"], "gain": truth["K"] / 0.3}.items():
        assert abs(summary["mean"][name] - value) < 3 * summary["sd"][name] < 0.25 * value


def test_the_scores_are_those_of_the_predictions_and_cover(case):
    _, record, folder = case
    predicted = pd.read_csv(folder / "predictions.csv", parse_dates=["date"])
    assert predicted.query("quantity == 'field'")["lower"].min() >= 0
    days = record.merge(predicted.query("quantity == 'observation'"), on="date")
    assert len(days) == len(record)
    later = days[730:].dropna()
    scores = pd.read_csv(folder / "analyses/holdout/scores.csv", index_col="period").loc["all"]
    assert scores["count"] == len(later)
    rmse = np.sqrt(np.mean((later["mean"] - later["water_c"]) ** 2))
    assert scores["rmse"] == pytest.approx(rmse, rel=0.02)
    assert 0.89 < scores["coverage"] < 0.99


def test_the_report_holds_the_gain_the_scores_and_residuals_that_suit_the_model(case):
    page = (case[2] / "report.html").read_text()
    assert all(text in page for text in (">gain<", "Held-out observations", "water, fitted"))
    residuals = pd.read_csv(case[2] / "analyses/record/residuals.csv")
    assert (residuals["outside"] == "yes").sum() <= 2


def test_results_predict_without_the_air_file(case):
    found = stochcal.load(case[2]).predict({"date": "1994-07-01"}).set_index("quantity")
    kept = pd.read_csv(case[2] / "predictions.csv").query("date == '1994-07-01'")
    np.testing.assert_allclose(found["mean"], kept["mean"], atol=0.15)


def test_any_study_with_dates_can_hold_out(tmp_path):
    dates, t = pd.date_range("2020-01-01", periods=400), np.arange(400) / 400
    values = 2 * t + np.random.default_rng(0).normal(0, 0.1, 400) + (t >= 0.75)
    result = stochcal.run(
        simulator=lambda p, rng: pd.DataFrame({"day": dates, "value": p["slope"] * t}),
        parameters={"slope": {"low": 0, "high": 5}},
        observations=pd.DataFrame({"day": dates, "value": values, "sd": 0.1}),
        design={"settings": 10},
        discrepancy="none",
        holdout=dates[300],
        results=tmp_path,
    )
    assert result.summary["mean"][0] == pytest.approx(2, abs=0.05)
    scores = pd.read_csv(tmp_path / "study/analyses/holdout/scores.csv").iloc[0]
    assert (scores["count"], scores["coverage"]) == (100, 0)
    assert scores["bias"] == pytest.approx(-1, abs=0.06)
