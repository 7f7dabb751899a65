"""What `stochcal check` makes of an ensemble's files."""

import json

import h5netcdf
import numpy as np
import pandas as pd
import pytest

from stochcal.cli import main
from stochcal.core.limits import LIMITS
from stochcal.data.grid import locate
from stochcal.data.tables import read_table
from stochcal.inference.next_wave import next_wave
from stochcal.problem import Problem
from stochcal.study.load import load_study
from stochcal.study.tables import Table

RUNS = range(1, 9)


def rows(header, row):
    return (
        "\n".join([header, *(row.format(run=run, a=run / 4, odd=run % 2) for run in RUNS)]) + "\n"
    )


DESIGN = rows("run,a", "{run},{a}")
WIDE = rows("run,1,2,3", "{run},{a},1{a},2{a}")
LONG = rows("run,t,value", "{run},1,{a}\n{run},2,1{a}")
SCALAR = rows("run,value", "{run},{a}")
MONTHLY = WIDE.replace("1,2,3", "2024-01,2024-02,2024-03", 1)
OBSERVED = "t,value,sd\n1,1,0.1\n2,11,0.1\n"


@pytest.fixture
def study(tmp_path):
    def write(table=DESIGN, outputs=WIDE, observed=OBSERVED, **keys):
        for name, text in {"d.csv": table, "o.csv": outputs, "y.csv": observed}.items():
            (tmp_path / name).write_text(text)
        ensemble = {"design": "d.csv", "outputs": "o.csv"}
        keys = {"simulator": {"ensemble": ensemble}, "observations": "y.csv"} | keys
        (tmp_path / "s.yaml").write_text(json.dumps(keys))
        return tmp_path / "s.yaml"

    return write


@pytest.fixture
def refusal(capsys):
    def of(file):
        assert main(["check", str(file), "--try", "--results", str(file.parent)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return of


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"observed": OBSERVED + "Total,12,\n"}, "y.csv, row 4, column 't': 'Total' looks like"),
        ({"observed": "t,value\n1,1\n2,11\nSum,12\n"}, "y.csv: 'Sum' in the column 't' looks like"),
        ({"observed": "jar,value\nA,1\nB,2\nMean,1.5\n", "outputs": SCALAR}, "row of totals"),
        ({"table": DESIGN + "Mean,1\n", "outputs": SCALAR + "Mean,1\n"}, "row 10, column 'run'"),
        (
            {
                "observed": "t,value\n45292,1\n",
                "outputs": "run,t,value\n" + rows("", "{run},2024-01-01,{a}"),
            },
            "serial days",
        ),
        (
            {"observed": OBSERVED.replace("sd", "sdd")},
            "with `wide`; the observations have 't', 'sdd'",
        ),
        (
            {"outputs": LONG, "observed": OBSERVED.replace("sd", "sdd")},
            "if 'sdd' holds the standard deviations",
        ),
        (
            {"outputs": LONG, "observed": OBSERVED.replace("sd", "Std. error")},
            "holds the standard deviations",
        ),
        ({"observed": OBSERVED + "4,1,0.1\n"}, "y.csv: state 'value', t 4 lies outside"),
        ({"observed": "t,S,\n1,1,4\n2,2,9\n"}, "unnamed column 3 holds numbers"),
        ({"observed": "t,S,I\n1,1,~5\n2,2,~5\n3,3,7\n"}, "row 2, column 'I': '~5'"),
        ({"outputs": WIDE.replace(",3\n", ",oops\n", 1)}, "'oops' in the header"),
        ({"outputs": WIDE.replace("run,1,", "run,l.0,", 1)}, "'l.0' in the header"),
        ({"outputs": WIDE.replace("run,1,", "run,1x,", 1)}, "'1x' in the header"),
        ({"outputs": WIDE.replace(",3\n", ",\n", 1)}, "unnamed column 4 holds numbers"),
        (
            {"outputs": rows("run,time,value", "{run},1,{a}")},
            "'time' where the observations have 't'",
        ),
        ({"table": rows("run,a,scheme", "{run},{a},kind {odd}")}, "the runs differ in 'scheme'"),
        ({"table": DESIGN.replace("run,a", "run,chain")}, "cannot be named 'chain'"),
        ({"table": rows("run,a,t", "{run},{a},{run}"), "outputs": SCALAR}, "controllable input"),
        (
            {"table": DESIGN.replace("run", "no."), "outputs": SCALAR.replace("run", "no.")},
            "number the runs",
        ),
        ({"table": rows("run,a,rng seed", "{run},{a},{run}7")}, "'rng seed' seems to number"),
        (
            {"outputs": MONTHLY, "observed": "t,value\n2024-01,1\n2024-13,1\n"},
            "'2024-13' in the column",
        ),
        ({"outputs": MONTHLY, "observed": "t,value\n2024-01,1\nTotal,1\n"}, "row of totals"),
        (
            {"outputs": LONG, "observed": "t,parameter_code,value\n1,00010,1\n1,00300,9\n"},
            "of several quantities",
        ),
        ({"observed": "t,value\n1,1e300\n"}, "is too large"),
        ({"parameters": {"a": {"low": 0, "high": 20}}}, "lies well outside the runs"),
    ],
)
def test_what_would_be_a_silent_error_is_one_line(study, refusal, files, cause):
    assert cause in refusal(study(**files))


def test_listed_coordinates_tell_a_wide_tables_states(study):
    outputs = rows("run,x,S,I", "{run},1,{a},2\n{run},2,1{a},3")
    file = study(outputs=outputs, observed="x,S,I\n1,1,2\n", coordinates=["x", "x", "state"])
    assert main(["check", str(file)]) == 0
    assert Problem(load_study(file)).observations["state"].tolist() == ["S", "I"]


def test_months_match_labels_that_are_not_all_months():
    grid = pd.DataFrame({"state": "u", "period": ["2024-01", "2024-02", "all"]})
    assert locate(grid, pd.DataFrame({"period": ["2024-02"]})).nearest.tolist() == [1]


def test_a_blank_wave_is_the_first(study):
    design = DESIGN.replace("run,a", "run,a,wave").replace("8,2.0", "8,2.0,1")
    assert Problem(load_study(study(design))).given_ensemble.wave.tolist() == [0] * 7 + [1]


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B-%Y"])
def test_a_month_is_its_first_day(study, form):
    months = pd.date_range("2024-01-01", periods=3, freq="MS")
    observed = "t,value\n" + "".join(f"{month.strftime(form)},1\n" for month in months)
    problem = Problem(load_study(study(outputs=MONTHLY, observed=observed)))
    assert list(problem.observations["t"]) == list(problem.given_ensemble.grid["t"]) == list(months)


@pytest.mark.parametrize("seasons", [["2010-11", "2011-12"], ["2011-12", "2012-13"]])
def test_seasons_are_labels(seasons):
    assert read_table(Table(frame=pd.DataFrame({"season": seasons})))["season"].tolist() == seasons


@pytest.mark.parametrize("one_file", [False, True])
def test_runs_at_each_controllable_input_are_joined_and_so_are_the_next(study, one_file):
    runs = pd.DataFrame({"a": np.repeat(RUNS, 2) / 4, "load": ["light", "heavy"] * 8})
    runs["value"] = runs["a"] * np.tile([1, 3], 8)
    tables = (runs[["a", "load"]], runs[["value"]])
    keys = {"simulator": {"ensemble": {"design": "d.csv", "outputs": "d.csv"}}} if one_file else {}
    design, outputs = (table.to_csv(index=False) for table in ([runs] * 2 if one_file else tables))
    problem = Problem(load_study(study(design, outputs, "load,value,sd\nheavy,3,0.1\n", **keys)))
    ensemble = problem.given_ensemble
    assert ensemble.grid["load"].tolist() == ["heavy", "light"]
    np.testing.assert_allclose(ensemble.values, ensemble.settings[["a"]].to_numpy() * [3, 1])
    assert next_wave(problem, ensemble).groupby("a")["load"].nunique().tolist() == [2] * 10


@pytest.mark.parametrize("outputs", [LONG, WIDE])
def test_a_parameter_may_share_its_name_with_a_coordinate(study, outputs):
    ensemble = Problem(load_study(study(DESIGN.replace(",a", ",t"), outputs))).given_ensemble
    assert (list(ensemble.settings), ensemble.grid["t"].tolist()[:2]) == (["t"], [1, 2])


@pytest.mark.parametrize("what", sorted(LIMITS.keys() - {"bytes of xlsx"}))
def test_each_limit_is_enforced(study, refusal, monkeypatch, what):
    monkeypatch.setitem(LIMITS, what, 0)
    assert f"{what} are past the limit" in refusal(study())


def test_a_vast_netcdf_file_is_refused_before_it_is_read(study, refusal, tmp_path):
    with h5netcdf.File(tmp_path / "o.nc", "w") as file:
        file.dimensions = {"run": 100_000, "t": 1_000_000}
        file.create_variable("value", ("run", "t"), float, chunks=(1, 1000))
    line = refusal(study(simulator={"ensemble": {"design": "d.csv", "outputs": "o.nc"}}))
    assert "100,000,000,000 values" in line


def test_the_limits_leave_room_for_large_fields():
    assert LIMITS["values (outputs × runs)"] > 100_000 * 1_000
    assert min(LIMITS["outputs in a run"] / 100_000, LIMITS["observations"] / 10_000) > 1


@pytest.mark.parametrize(
    ("size", "keys", "cause"),
    [
        (60_000, {"design": {"settings": 10_000}}, "past the limit"),
    ],
)
def test_the_first_run_gives_away_what_would_stop_the_last(study, refusal, size, keys, cause):
    file = study(simulator={"python": "m.py:f"}, parameters={"a": {"low": 0, "high": 1}}, **keys)
    table = f"pd.DataFrame(dict(t=range({size}), value=range({size})))"
    file.with_name("m.py").write_text(f"import pandas as pd\ndef f(p, rng): return {table}\n")
    assert cause in refusal(file)


def test_a_damaged_truth_file_is_named(study, refusal):
    file = study()
    file.with_name("y.truth.json").write_text("{a")
    assert "y.truth.json must be JSON" in refusal(file)
