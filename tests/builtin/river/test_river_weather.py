import numpy as np
import pandas as pd

from stochcal.builtin.river.model import RiverModel, gain
from stochcal.builtin.river.season import seasonal_fit
from stochcal.builtin.river.synthetic import MARKOV_TRUTH, markov_record
from stochcal.builtin.river.weather import frost_degree_days, weather

AIR = markov_record(4).rename(columns={"air_c": "value"})[["date", "value"]]


def test_frost_builds_up_and_thaws_four_times_as_fast():
    assert frost_degree_days(np.array([3, -5, -7, 1, 0, 9, -1])).tolist() == [0, 5, 12, 8, 8, 0, 1]


def test_a_mild_climate_has_no_frost_terms():
    assert list(weather(AIR.assign(value=AIR["value"] + 15))) == ["K_next", "K_week"]


def test_the_next_day_is_the_calendars_and_not_the_next_row():
    air = AIR.drop(range(100, 130)).reset_index(drop=True)
    anomaly = pd.Series(seasonal_fit(air["date"], air["value"].to_numpy())[1], air["date"])
    following = anomaly.reindex(air["date"] + pd.Timedelta(days=1), fill_value=0)
    np.testing.assert_allclose(weather(air)["K_next"], following)


def test_a_hard_winter_cools_the_spring_that_follows():
    air = AIR.assign(value=AIR["value"] - 6 * AIR["date"].between("1992-01-01", "1992-02-28"))
    spring = air["date"].dt.strftime("%m-%d") == "04-05"
    assert weather(air)["K_thaw"][spring].argmin() == 2


def test_the_gain_is_the_settled_response_to_a_lasting_degree():
    p = MARKOV_TRUTH | {"K_next": 0.05, "K_week": 0.1}
    mild = AIR.assign(value=30.0)
    warmer = mild.assign(value=30 + 1.0 * (mild.index >= 730))
    usual, later = (
        RiverModel(air, markov=True, has_weather=True).unfloored_mean(p) for air in (mild, warmer)
    )
    change = (later - usual)[:, 0]
    np.testing.assert_allclose(change[1200] - change[1200 - 730], gain(p), rtol=0.01)
