"""Studies in the shapes that people have, each against the closed-form posterior of a line."""

import html

import numpy as np
import pandas as pd
import pytest

import stochcal

T, SD = np.arange(1.0, 7.0), 0.1
DATA = 1 + 0.5 * T + np.random.default_rng(0).normal(0, SD, len(T))
OBSERVED = pd.DataFrame({"t": T, "value": DATA, "sd": SD})
DESIGN = pd.DataFrame(np.random.default_rng(1).uniform(0, [2, 1], (20, 2)), columns=["a", "b"])
DESIGN = DESIGN.assign(run=range(20))


def line(a, b, t="t"):
    return pd.DataFrame({t: T, "value": a + b * T})


def outputs(design=DESIGN):
    return pd.concat(line(row.a, row.b).assign(run=row.run) for row in design.itertuples())


def calibrate(simulator, names=None, **keys):
    if names:
        priors = dict(zip(names, ({"low": 0, "high": 2}, {"low": 0, "high": 1}), strict=True))
        keys |= {"parameters": priors, "design": {"settings": 20}}
    keys = {"observations": OBSERVED, "discrepancy": "none", "sampler": {"ess": 500}} | keys
    return stochcal.run(simulator=simulator, **keys)


def assert_exact(result, names=("a", "b")):
    inputs = np.c_[np.ones(len(T)), T]
    mean, sd = (
        np.linalg.lstsq(inputs, DATA)[0],
        SD * np.diag(np.linalg.inv(inputs.T @ inputs)) ** 0.5,
    )
    assert result.summary["parameter"].tolist() == list(names)
    assert (abs(result.summary["mean"] - mean) < 0.2 * sd).all()
    np.testing.assert_allclose(result.summary["sd"], sd, rtol=0.15)


@pytest.mark.parametrize("keys", [{}, {"parameters": {"fixed": {"low": 0, "high": 9}}}])
def test_a_constant_design_column_is_ignored(keys):
    assert_exact(calibrate((DESIGN.assign(fixed=7.0), outputs()), **keys))


def test_repeated_design_rows_in_any_order_change_nothing():
    design = pd.concat([DESIGN, DESIGN[:5]]).assign(run=range(25))
    assert_exact(calibrate((design[::-1], outputs(design).sample(frac=1, random_state=0))))


def test_one_failed_run_of_an_ensemble_costs_that_run_alone():
    table = outputs().reset_index(drop=True)
    table.loc[20, "value"] = np.nan
    result = calibrate((DESIGN, table))
    assert (len(result.ensemble.values), len(result.ensemble.failures)) == (19, 1)
    assert_exact(result)


def test_one_run_that_raises_costs_that_run_alone_and_no_run_is_repeated(tmp_path):
    calls = []

    def simulate(parameters, rng):
        calls.append(parameters)
        if len(calls) == 7:
            raise RuntimeError("the mesh tangled")
        return line(**parameters)

    result = calibrate(simulate, ["a", "b"])
    assert len(calls) == 21  # The first setting has a second seed, to see if it matters.
    assert_exact(result)
    assert "the mesh tangled" in result.write(tmp_path).read_text()


def test_a_controllable_input_in_the_design_is_not_calibrated():
    runs = DESIGN.merge(pd.DataFrame({"t": T}), how="cross").assign(run=range(120))
    values = pd.DataFrame({"run": runs["run"], "value": runs["a"] + runs["b"] * runs["t"]})
    assert_exact(calibrate((runs, values)))


@pytest.mark.parametrize(
    ("names", "coordinate", "headers"),
    [
        (["mean", "state"], "quantity", ["mean (parameter)", "state (parameter)", "quantity_"]),
        (["t", "sd"], "mean", ["t", "sd (parameter)", "mean_"]),
        (["t", "b"], "t", ["t (parameter)", "b", "t"]),
    ],
)
def test_names_may_be_those_of_our_own_columns(names, coordinate, headers):
    def simulate(parameters, rng):
        return line(*parameters.values(), coordinate)

    result = calibrate(simulate, names, observations=OBSERVED.rename(columns={"t": coordinate}))
    assert_exact(result, names)
    assert result.predictions.columns.is_unique
    table = result.simulator_at(dict(zip(names, (1.5, 0.2), strict=True)), {coordinate: 2.5})
    assert table[[*headers, "mean"]].iloc[0].tolist() == pytest.approx([1.5, 0.2, 2.5, 2], abs=0.01)


def test_hostile_names_stay_text(tmp_path):
    names = ["<script>$x_{$ a/b", "=1+1 \\frac"]

    def simulate(parameters, rng):
        return line(*parameters.values(), "lower").assign(state="@<i>$\\x$/..")

    result = calibrate(simulate, names, observations=OBSERVED.rename(columns={"t": "lower"}))
    page = result.write(tmp_path).read_text()
    assert names[0] not in page
    assert html.escape(names[0]) in page
    assert pd.read_csv(tmp_path / "summary.csv")["parameter"][1] == f"'{names[1]}"
    assert_exact(stochcal.load(tmp_path), names)
