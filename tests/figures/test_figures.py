from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from outcomes import HOSTILE, TIME, finish, healthy, hostile, keys

from stochcal.analyses.checks import findings
from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.figures import figures, outputs, posterior, runs
from stochcal.figures.charts import read_index
from stochcal.figures.slices import slices
from stochcal.figures.style import label

ALWAYS = {"marginals", "predictions", "residuals", "ensemble", "traces"}


def drawn(outcome, folder):
    paths = figures(outcome, folder)
    assert [path.name for path in paths] == [entry["file"] for entry in read_index(folder)]
    assert sorted(paths) == sorted(folder.glob("*.png"))
    return {path.stem for path in paths}


def lines(axes):
    return {line.get_label(): line for line in axes.lines}


@pytest.mark.slow
def test_every_figure_is_drawn_whatever_the_names_and_stale_ones_go(tmp_path):
    with matplotlib.rc_context({"text.usetex": True}):
        names = drawn(hostile(), tmp_path)
    assert names == ALWAYS | {"pairs", "waves", "failures", "validation", "basis"}
    assert {finding.figure for finding in findings(hostile())} <= names

    other = SimpleNamespace(
        grid=healthy().surrogate.grid, likelihood=healthy().surrogate.likelihood
    )
    direct = replace(healthy(), surrogate=other, bases=None, validation=None)
    assert drawn(direct, tmp_path) == ALWAYS | {"pairs"}


def test_a_name_is_never_read_as_mathematics():
    assert label(HOSTILE[0]) == r"\$\frac\$"
    assert len(label(HOSTILE[2], 20)) == 20


@pytest.mark.parametrize(
    "grid",
    [
        pd.DataFrame({"state": ["y"]}),
        pd.DataFrame({"site": HOSTILE}),
        pd.DataFrame({"date": pd.date_range("2020-01-01", periods=3)}),
        pd.DataFrame({"x": np.sin(40 * TIME), "y": TIME}),
    ],
    ids=["scalar", "labels", "dates", "scattered"],
)
@pytest.mark.slow
def test_one_parameter_is_drawn_on_any_grid(grid, tmp_path):
    outcome = finish(keys(lambda a: a * np.arange(1, len(grid) + 1), {"a": 0.5}, grid))
    assert drawn(outcome, tmp_path) == ALWAYS | {"validation", "basis"}


def test_a_field_is_cut_into_a_few_series_with_the_observed_ones_first():
    grid = pd.MultiIndex.from_product([np.arange(15.0), TIME], names=["x", "time"]).to_frame(False)
    given = keys(lambda a, b: a * grid["x"] + b * grid["time"], grid=grid)
    given["observations"] = given["observations"].query("x == 11")
    chosen, note = slices(Diagnostics(finish(given)), 4)
    assert [len(each.observed) for each in chosen] == [len(TIME), 0, 0, 0]
    assert chosen[0].title == "x = 11"
    assert "4 of 15" in note


def test_the_predictions_drawn_are_those_of_the_table():
    outcome = hostile()
    axes = outputs.predictions(Diagnostics(outcome)).figure.axes[6]
    table = outcome.predictions
    expected = table[(table["state"] == HOSTILE[1]) & (table["quantity"] == "field")]
    assert axes.get_title() == "field"
    assert lines(axes)["mean and 95% interval"].get_ydata() == pytest.approx(expected["mean"])


def test_the_ensemble_is_drawn_on_the_scale_of_the_data():
    given = keys(discrepancy={"kind": "multiplicative", "kappa": 100})
    given["observations"][["value", "sd"]] *= 100
    outcome = finish(given)
    axes = outputs.ensemble(Diagnostics(outcome)).figure.axes[0]
    highest = max(np.max(line.get_ydata(), initial=0) for line in axes.lines)
    assert highest == pytest.approx(100 * outcome.ensemble.values.max())


def test_the_prior_is_drawn_on_the_scale_of_the_posterior():
    axes = posterior.marginals(Diagnostics(healthy())).figure.axes[0]
    bars = axes.patches[0].get_data()
    assert lines(axes)["prior"].get_ydata() == pytest.approx(np.diff(bars.edges))
    assert bars.values.sum() == pytest.approx(1, abs=0.01)


def test_each_waves_posterior_stands_at_the_runs_that_it_knew():
    outcome = hostile()
    line = runs.waves(Diagnostics(outcome)).figure.axes[0].lines[0]
    medians = [
        each[HOSTILE[0]].median() for each in (outcome.waves[1].posterior, outcome.draws.table())
    ]
    assert list(line.get_xdata()) == [30, 40]
    assert line.get_ydata() == pytest.approx(medians, abs=2e-3)
