import pytest

from stochcal.core.errors import StudyError
from stochcal.study.design import Budget, Design
from stochcal.study.load import load_study

BASE = "simulator: {python: model.py:simulate}\nobservations: data.csv\n"
PRIOR = "parameters: {k: {low: 0, high: 1}}\n"


@pytest.fixture
def study(tmp_path):
    (tmp_path / "model.py").write_text("def simulate(parameters, rng): ...")
    (tmp_path / "data.csv").write_text("value\n1\n")

    def load(text):
        (tmp_path / "my study.yaml").write_text(BASE + text, encoding="utf-8-sig")
        return load_study(tmp_path / "my study.yaml")

    return load


def test_a_study_is_named_by_its_stem_and_reads_yaml_as_people_mean_it(study):
    loaded = study("parameters: {no: {prior: loguniform, low: 1e-6, high: 1}}\ndiscrepancy: none")
    assert loaded.name == "my study"
    assert loaded.parameters["no"].low == 1e-6
    assert loaded.discrepancy_of("any").kind == "none"


def test_states_left_out_of_a_mapping_keep_the_default(study):
    loaded = study(PRIOR + "discrepancy: {a: multiplicative}")
    assert [loaded.discrepancy_of(state).kind for state in "ab"] == ["multiplicative", "additive"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PRIOR + "desing: {}", "unknown key 'desing'; did you mean 'design'"),
        (PRIOR + "design: {setings: 5}", "design: unknown key 'setings'; did you mean 'settings'"),
        (PRIOR + PRIOR, r"line 4: .*duplicate key"),
        ("", "`parameters` must give a prior"),
        ("parameters: {k: {prior: normall}}", "parameters.k: unknown prior 'normall'"),
        ("parameters: {k: {prior: normal, mean: 0}}", "parameters.k: the key 'sd' is missing"),
        ("parameters: {k: {prior: normal, mean: 0, sd: 0}}", r"k\.sd: .*greater than 0"),
        ("parameters: {k: {low: 2, high: 1}}", "parameters.k: the prior allows no value"),
        ("parameters: {k: {low: -1, high: 1, log: true}}", "without negative values"),
        ("parameters: {seed: {low: 0, high: 1}}", "cannot be named 'seed'"),
        (PRIOR + "discrepancy: aditive", "discrepancy: 'aditive' is not one of"),
        (PRIOR + "discrepancy: {kappa: 2}", "`kappa` has no effect"),
        (PRIOR + "discrepancy: {corelation: gaussian}", "corelation"),
        (PRIOR + "error: {sd: {prior: normal, mean: 1, sd: 1}}", "`sd` must be positive"),
        (PRIOR + "design: {settings: 1000000}", r"design\.settings: .*10000"),
        (PRIOR + "design: [", "line"),
    ],
)
def test_a_mistake_is_named_in_one_line(study, text, message):
    with pytest.raises(StudyError, match=message) as error:
        study(text)
    assert "\n" not in str(error.value) and str(error.value).startswith("my study.yaml")


def test_a_larger_budget_only_appends_waves():
    assert Budget(Design(settings=50), 6).wave_sizes() == [30, 10, 10]
    assert Budget(Design(settings=75), 6).wave_sizes() == [30, 10, 10, 10, 10, 5]
    assert Budget(Design(settings=75, waves=1), 6).wave_sizes() == [75]
    assert Budget(Design(settings=75, waves=3), 6).wave_sizes() == [30, 23, 22]


def nested(first, later, levels=30):
    lines = (f"  a{n + 1}: &a{n + 1} {later.replace('@', f'*a{n}')}" for n in range(levels))
    return "\n".join(["design:", f"  a0: &a0 {first}", *lines, f"seed: *a{levels}\n"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("holdout: 2001-02-30", "holdout: '2001-02-30' is not a date"),
        ("holdout: 2001-02-03 25:00:00", "is not a date"),
        ("seed: !!int many", "line 4: 'many' is not a valid int"),
        ("seed: !!bool maybe", "line 4: 'maybe' is not a valid bool"),
        ("design: &d [{settings: 5}]\n*d : 1", "a key must be a name"),
        ("design: {{settings: 5}}", "a key must be a name"),
        ("design: &d {settings: *d}", "within its own anchor"),
        ("design: " + "[" * 600 + "]" * 600, "nested too deeply"),
        (nested("[x]", "[@, @, @, @]", 10), "aliases written out"),
        (nested("{k: 1}", "{<<: [@, @]}", 18), "aliases written out"),
        (
            "holdout: [&a [x, x, x, x], &b [*a, *a, *a, *a], &c [*b, *b, *b, *b], *c, *c]",
            "not a date",
        ),
        ("predict: {file: data.csv, timezone: Mars}", "'Mars' is not a time zone"),
    ],
    ids=lambda text: text[:30],
)
def test_faulty_yaml_gets_one_short_line(study, text, cause):
    with pytest.raises(StudyError, match=cause) as error:
        study(PRIOR + text)
    assert "\n" not in str(error.value) and len(str(error.value)) < 600


def test_aliases_and_merges_share_a_prior(study):
    loaded = study("parameters: {a: &p {low: 0, high: 1}, b: *p, c: {<<: *p, high: 2}}")
    assert [prior.high for prior in loaded.parameters.values()] == [1, 1, 2]
