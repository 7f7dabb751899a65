import numpy as np
import pandas as pd
import pytest
from outcomes import keys

from stochcal.api import make_ensemble
from stochcal.core.errors import StudyError
from stochcal.inference.next_wave import next_wave
from stochcal.problem import Problem
from stochcal.study.load import build_study

pytestmark = pytest.mark.slow


def counted(noise, design):
    given, calls = keys(noise=noise, design=design), []
    simulate = given["simulator"]["python"]

    def run(parameters, rng):
        calls.append(parameters)
        return simulate(parameters, rng if noise else np.random.default_rng(0))

    ensemble = make_ensemble(Problem(build_study(given | {"simulator": {"python": run}})))
    return ensemble, len(calls)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(
    "design",
    [
        {"runs": 61},
        {"runs": 61, "waves": 1},
        {"runs": 60, "settings": 20},
        {"runs": 61, "replicates": 3},
    ],
)
def test_the_simulator_is_called_no_more_than_runs_allows(noise, design):
    ensemble, calls = counted(noise, design)
    assert len(ensemble.values) <= calls <= design["runs"]
    assert calls >= (40 if noise or "settings" not in design else 20)


def test_a_raised_budget_keeps_every_run(tmp_path):
    def made(runs):
        problem = Problem(build_study(keys(noise=0.1, design={"runs": runs, "waves": 2})))
        return {row.tobytes() for row in make_ensemble(problem, tmp_path).values}

    assert made(100) < made(200)


def test_only_a_random_simulator_gets_replicates():
    assert counted(0, {"runs": 60})[0].replicates.max() == 1
    assert counted(0.1, {"runs": 60})[0].replicates.min() >= 2


def test_settings_and_replicates_must_fit_in_runs():
    with pytest.raises(StudyError, match="50 `runs` are too few"):
        build_study(keys(design={"runs": 50, "settings": 20, "replicates": 3}))


def test_next_proposes_replicates_within_the_runs_that_are_left():
    made, given = counted(0.1, {"settings": 15, "replicates": 4})[0], keys()
    design = made.settings.iloc[made.setting_of_run].assign(run=range(60))
    outputs = pd.concat(
        given["observations"][["time"]].assign(run=run, value=values)
        for run, values in enumerate(made.values)
    )

    def proposed(runs):
        simulator = {"ensemble": {"design": design, "outputs": outputs}}
        problem = Problem(build_study(given | {"simulator": simulator, "design": {"runs": runs}}))
        return next_wave(problem, problem.given_ensemble)

    rows = proposed(68)
    assert (len(rows), len(rows.drop_duplicates(["slope", "level"]))) == (8, 4)
    with pytest.raises(StudyError, match="has 60 runs already"):
        proposed(60)
