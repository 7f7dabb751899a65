"""Error families, kinds of parameter and experiments, from the study to its report."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stochcal
from benchmarks import kinds, subjects
from benchmarks.kinds import RANGES, T, decay

QUICK = ("poisson+delta", "student_t", "censored", "categorical", "periodic", "shares")
NONE = {"discrepancy": "none"}
pytestmark = pytest.mark.slow


def checks(folder):
    findings = json.loads((folder / "study" / "verdict.json").read_text())["findings"]
    return {each["check"]: each for each in findings if each["level"] != "note"}


def table(model):
    return lambda p, _: pd.DataFrame({"t": T, "value": model(p)})


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.thorough] * (n not in QUICK)) for n in kinds.CASES]
)
def test_the_posterior_is_the_exact_one(name):
    case = kinds.case(name, 1)
    assert kinds.distance(case, stochcal.run(**case.study()).draws) < 0.1


def test_a_study_of_every_kind_reaches_its_report_and_loads_again(tmp_path):
    def model(p):
        assert (type(p["n"]), type(p["days"]), p["f"] + p["g"]) == (int, int, pytest.approx(1))
        wave = np.sin(T + 2 * np.pi * p["phase"]) * (0.3 if p["law"] == "strong" else 0.1)
        return special.expit(wave * p["n"] + p["f"] - 0.5)

    truth = {"n": 5, "days": 3, "f": 0.7, "g": 0.3, "phase": 0.99, "law": "strong"}
    counts = np.random.default_rng(0).binomial(200, model(truth))
    result = stochcal.run(
        simulator=table(model),
        observations=pd.DataFrame({"t": T, "value": [f"<{counts[0] + 9}", *map(str, counts[1:])]}),
        parameters={
            "days": 3,
            "law": {"prior": "categorical", "choices": ["weak", "strong"]},
            "n": {"prior": "integer", "low": 3, "high": 7},
            "phase": {"low": 0, "high": 1, "periodic": True},
            **{name: {"prior": "share"} for name in "fg"},
        },
        error={"family": "binomial", "trials": 200},
        design={"settings": 70, "wave_size": 20},
        results=tmp_path,
        **NONE,
    )
    summary = pd.read_csv(tmp_path / "study/summary.csv", index_col="parameter")
    assert summary.index.tolist() == ["law[weak]", "law[strong]", "n", "phase", "f", "g"]
    assert summary.loc[["law[weak]", "law[strong]"], "mean"].tolist() == pytest.approx(
        [0, 1], abs=0.01
    )
    assert summary.loc["phase", ["mean", "sd"]].tolist() == pytest.approx([0.99, 0.007], abs=0.012)
    assert result.draws["phase"].between(0, 1).all()
    assert checks(tmp_path).keys() <= {"distance"}
    loaded = stochcal.load(tmp_path / "study")
    predicted = loaded.predict({"t": T}).pivot(index="t", columns="quantity", values="mean")
    np.testing.assert_allclose(predicted["observation"] / 200, model(truth), atol=0.04)
    np.testing.assert_allclose(loaded.simulator_at(truth)["mean"], model(truth), atol=0.02)


def test_one_table_of_runs_of_one_number_takes_a_choice(tmp_path):
    runs = pd.DataFrame({"x": np.linspace(0, 1, 40), "law": ["once", "twice"] * 20})
    runs.assign(value=runs["x"] * np.tile([1, 2], 20)).to_csv(tmp_path / "runs.csv", index=False)
    keys = {
        "simulator": {"ensemble": tmp_path / "runs.csv"},
        "observations": pd.DataFrame({"value": [0.5], "sd": 0.05}),
    }
    law = {"prior": "categorical", "choices": ["once", "twice"]}
    draws = stochcal.run(**keys, parameters={"law": law}, **NONE).draws
    assert draws["law[once]"].mean() == pytest.approx(2 / 3, abs=0.04)
    with pytest.raises(stochcal.StudyError, match=r"runs.csv, row 3, .*'twice' is not one of"):
        stochcal.run(**keys, parameters={"law": law | {"choices": ["once", "thrice"]}})


def test_one_table_with_a_column_for_each_state_takes_no_parameter_for_a_state():
    x, y = np.random.default_rng(0).random((2, 30))
    result = stochcal.run(
        simulator={"ensemble": pd.DataFrame({"x": x, "y": y, "sum": x + y, "gap": x - y})},
        observations=pd.DataFrame({"state": ["sum", "gap"], "value": [1, 0.2], "sd": 0.02}),
        **NONE,
    )
    assert set(result.predictions["state"]) == {"sum", "gap"}
    np.testing.assert_allclose(result.draws.mean(), [0.6, 0.4], atol=0.003)


def test_an_earlier_posterior_as_the_prior_gives_that_of_all_the_data(tmp_path):
    y = np.random.default_rng(0).normal(decay({"a": 2, "k": 0.5}), 0.1)
    rows, keys = pd.DataFrame({"t": T, "value": y, "sd": 0.1}), NONE | {"sampler": {"ess": 4000}}
    stochcal.run(
        simulator=table(decay), observations=rows[::2], parameters=RANGES, results=tmp_path, **keys
    )
    earlier = {
        name: {"prior": "posterior", "file": tmp_path / "study/posterior.nc"} for name in RANGES
    }
    later = stochcal.run(
        simulator=table(decay), observations=rows[1::2], parameters=earlier, **keys
    )
    assert kinds.distance(kinds.Case(y, lambda m: kinds.normal(y, m), {}), later.draws) < 0.1


def test_a_funnel_is_sampled_into_its_neck():
    found = subjects.schools(1)
    assert max(found[key] for key in ("effect_mean", "effect_sd", "log sd")) < 0.1
    assert abs(found["evidence"]) < 0.2


@pytest.mark.parametrize("has_own", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_experiments_with_known_inputs_give_the_linear_models_posterior(tmp_path, has_own):
    inputs = pd.DataFrame(
        {"experiment": [3, 1, 2], "dose": [1, 2, 4], "route": ["oral", "iv", "iv"]}
    )
    rows = inputs.merge(pd.DataFrame({"t": T[:4]}), how="cross").drop([1, 6]).assign(sd=0.2)
    own = pd.get_dummies(rows["experiment"]).add_prefix("level[").add_suffix("]")
    columns = pd.DataFrame({"slope": rows["dose"] * rows["t"] / (1 + (rows["route"] == "oral"))})
    columns = columns.join(own if has_own else pd.Series(1, rows.index, name="level")).astype(float)
    rows["value"] = np.random.default_rng(0).normal(columns.sum(axis=1) / 2, 0.2)
    normal = {"prior": "normal", "mean": 0, "sd": 1}
    result = stochcal.run(
        simulator=table(
            lambda p: p["slope"] * p["dose"] * T / (1 + (p["route"] == "oral")) + p["level"]
        ),
        observations=rows.drop(columns=["dose", "route"]),
        experiments=inputs,
        parameters={"slope": normal, "level": normal | ({"per": "experiment"} if has_own else {})},
        results=tmp_path,
        **NONE,
    )
    covariance = np.linalg.inv(columns.T @ columns / 0.04 + np.eye(columns.shape[1]))
    mean, sd = covariance @ (columns.T @ rows["value"]) / 0.04, np.sqrt(covariance.diagonal())
    np.testing.assert_allclose((result.draws[columns.columns].mean() - mean) / sd, 0, atol=0.15)
    np.testing.assert_allclose(result.draws[columns.columns].std(), sd, rtol=0.1)
    evidence = stats.multivariate_normal.logpdf(
        rows["value"], cov=columns @ columns.T + 0.04 * np.eye(10)
    )
    assert result.log_evidence[0] == pytest.approx(evidence, abs=0.2)
    field = (
        stochcal.load(tmp_path / "study")
        .predict(rows[["experiment", "t"]])
        .query("quantity == 'field'")
    )
    np.testing.assert_allclose(field["mean"], columns @ mean, atol=0.02)
    assert not checks(tmp_path)


def test_experiments_with_a_discrepancy_give_the_posterior_of_quadrature():
    """Five are observed alike, one with other errors and one at other times."""
    rng, times = np.random.default_rng(0), [*[T[:6]] * 6, T[3:]]
    rows = pd.concat(
        pd.DataFrame({"experiment": index, "t": t, "sd": 0.3 if index == 5 else 0.1})
        for index, t in enumerate(times)
    )
    t, is_same = rows["t"].to_numpy(), np.equal.outer(*[rows["experiment"].to_numpy()] * 2)
    delta = is_same * np.exp(-np.abs(np.subtract.outer(t, t)))
    rest = np.outer(t, t) + is_same + np.diag(rows["sd"] ** 2)
    y = rng.multivariate_normal(0 * t, rest + 0.2**2 * delta)
    normal = {"prior": "normal", "mean": 0, "sd": 1}
    result = stochcal.run(
        simulator=table(lambda p: p["slope"] * T + p["level"]),
        observations=rows.assign(value=y),
        parameters={"slope": normal, "level": normal | {"per": "experiment"}},
        discrepancy={"correlation": "exponential", "length": 1, "sd": {"low": 0, "high": 1}},
        design={"settings": 20, "waves": 1},
    )
    sd = (np.arange(500) + 0.5) / 500
    covariances = rest + sd[:, None, None] ** 2 * delta
    logs = np.array([stats.multivariate_normal.logpdf(y, cov=own) for own in covariances])
    weights, solved = special.softmax(logs), np.linalg.solve(covariances, t)
    for name, means, variances in (
        ("discrepancy_sd_value", sd, 0),
        ("slope", solved @ y, 1 - solved @ t),
    ):
        mean = weights @ means
        spread = np.sqrt(weights @ ((means - mean) ** 2 + variances))
        assert result.draws[name].mean() == pytest.approx(mean, abs=0.12 * spread)
        assert result.draws[name].std() == pytest.approx(spread, rel=0.1)
    assert result.log_evidence[0] == pytest.approx(special.logsumexp(logs, b=1 / len(sd)), abs=0.2)


def studied(folder, y, model=decay, parameters=RANGES, **keys):
    rows = pd.DataFrame({"t": T, "value": y}).assign(**keys.pop("columns", {}))
    result = stochcal.run(
        simulator=table(model), observations=rows, parameters=parameters, results=folder, **keys
    )
    return result, checks(folder)


def test_a_wild_observation_is_named_and_the_simulator_is_not_blamed(tmp_path):
    y = np.random.default_rng(0).normal(decay({"a": 2, "k": 0.5}), 0.05) + 1.5 * (T == 1.5)
    found = studied(tmp_path, y, columns={"sd": 0.05})[1]
    assert "t 1.5" in found["outlier"]["text"]
    assert "student_t" in found["outlier"]["advice"]
    assert "discrepancy" not in found


@pytest.mark.thorough
def test_small_counts_under_a_normal_error_are_noticed(tmp_path):
    y = np.random.default_rng(0).poisson(4 * decay({"a": 2, "k": 0.5}))
    assert "counts" in studied(tmp_path, y, lambda p: 4 * decay(p), **NONE)[1]
    assert not studied(tmp_path, y, lambda p: 4 * decay(p), error="poisson", **NONE)[1].keys() & {
        "counts",
        "fit",
    }


@pytest.mark.thorough
def test_a_posterior_at_both_ends_of_a_range_is_said_to_be_in_groups(tmp_path):
    def model(p):
        return np.sin(T + 2 * np.pi * p["phase"])

    found = studied(
        tmp_path,
        model({"phase": 0.002}),
        model,
        {"phase": {"low": 0, "high": 1}},
        columns={"sd": 0.2},
        **NONE,
    )[1]
    assert "periodic: true" in found["groups"]["advice"]


@pytest.mark.thorough
def test_with_too_few_data_the_default_priors_are_said_to_set_the_width(tmp_path):
    y = np.where(np.isin(T, [1, 3]), decay({"a": 2, "k": 0.5}), np.nan)
    assert "few observations" in studied(tmp_path, y)[1]
