import numpy as np
import pytest

from stochcal import StudyError
from stochcal.problem import Problem
from stochcal.problem.suitability import check_inputs
from stochcal.study.load import build_study

BINOMIAL = {"error": {"family": "binomial", "trials": "n"}}
DOSES = {"experiments": "doses.csv"}


def problem(folder, text, table=None, doses="experiment,dose\nA,1\nB,2\n", **keys):
    (folder / "y.csv").write_text(text)
    (folder / "doses.csv").write_text(doses)
    keys |= {"simulator": len, "observations": {"file": "y.csv", **(table or {})}}
    return Problem(build_study({"parameters": {"a": {"low": 0, "high": 1}}} | keys, folder))


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("t,value\n1,<0.1\n2,0.5\n3,> 2.5\n", {}),
        ("t;value\n1;<0,1\n2;0,5\n3;≥2,5\n", {}),
        ("t,lead\n1,<=0.1\n2,0.5\n3,>2.5\n4,\n", {}),
        ("t,Pb,note\n1,<1,<5 min\n2,5,\n3,>25,\n", {"value": "Pb", "scale": 0.1}),
    ],
)
def test_limits_are_read_as_censored_values(tmp_path, text, table):
    rows = problem(tmp_path, text, table).observations
    np.testing.assert_allclose(rows[["value", "(censored)"]], [[0.1, -1], [0.5, 0], [2.5, 1]])


def test_a_label_that_looks_like_a_limit_stays_a_label(tmp_path):
    rows = problem(tmp_path, "age,value\n<5,3\n>65,<2\n").observations
    assert rows[["age", "value", "(censored)"]].to_numpy().tolist() == [
        ["<5", 3, 0],
        [">65", 2, -1],
    ]


def test_a_limit_on_a_count_is_the_last_count_that_it_allows(tmp_path):
    rows = problem(tmp_path, "t,value\n1,<5\n2,<=5\n3,>5\n4,>=5\n", error="poisson").observations
    assert rows["value"].tolist() == [4, 5, 6, 5]


def test_a_column_of_trials_is_no_state(tmp_path):
    rows = problem(tmp_path, "day,positive,n\n1,3,10\n2,0,0\n3,4,8\n", **BINOMIAL).observations
    assert rows[["state", "(trials)"]].to_numpy().tolist() == [["positive", 10], ["positive", 8]]


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("t,value\n1,3\n2,-1\n", {"error": "poisson"}, "y.csv, row 3, .*'-1' is negative"),
        ("t,value\n1,2.5\n", {"error": "negative_binomial"}, "row 2, .*not a whole number"),
        ("t,value,n\n1,3,5\n2,6,5\n", BINOMIAL, "row 3, .*more successes"),
        ("t,value,n\n1,3,\n", BINOMIAL, "row 2, column 'n': a blank is not a number of trials"),
        ("experiment,value\nA,1\nC,2\n", DOSES, "row 3, .*'C' has no inputs in doses.csv"),
        (
            "experiment,value\nA,1\n",
            DOSES | {"doses": "experiment,dose\nA,\nB,2\n"},
            "doses.csv, row 2",
        ),
        (
            "experiment,value\nA,1\n",
            DOSES | {"doses": "experiment,dose\nA,1\nB,about 2\nC,2\n"},
            "doses.csv, row 3, .*is not a number",
        ),
        ("t,value\n1,2\n", DOSES, "no column 'experiment'"),
    ],
)
def test_bad_rows_are_named_before_any_run(tmp_path, text, keys, words):
    with pytest.raises(StudyError, match=words):
        check_inputs(problem(tmp_path, text, **keys))
