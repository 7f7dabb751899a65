"""What a released version stored must open, whole. These synthetic files are never rewritten."""

import shutil
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

import stochcal
from stochcal.api import make_ensemble
from stochcal.core import storage
from stochcal.core.library import resolve
from stochcal.data.grid import locate
from stochcal.likelihood.layout import Layout
from stochcal.problem import Problem
from stochcal.report.koh_weights import koh_problem
from stochcal.simulators.runner import Runner
from stochcal.study.load import load_study
from stochcal.study.methods import METHODS


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "study"))


def test_version_1_runs_and_designs_are_reused_after_one_run_is_repeated(stored):
    problem = Problem(load_study(stored / "decay.yaml"))
    with mock.patch.object(Runner, "runs", autospec=True, side_effect=Runner.runs) as runs:
        for _ in range(2):
            ensemble = make_ensemble(problem, stored / "results/decay")
    assert [len(call.args[1]) for call in runs.call_args_list] == [1]
    assert ensemble.values.shape == (15, 8) and len(ensemble.failures) == 3
    np.testing.assert_array_equal(
        ensemble.values, stochcal.load(stored / "results/decay").ensemble.values
    )


def test_version_1_results_load_and_predict(stored):
    result = stochcal.load(stored / "results/decay")
    assert result.ensemble.values.sum() == pytest.approx(86.635375)
    assert result.draws["level"].mean() == pytest.approx(2.058435)
    at = result.simulator_at({"level": 2, "decay rate": 0.3}, {"t": 1.0})
    assert at.loc[0, "mean"] == pytest.approx(1.486584, rel=1e-5)
    assert len(result.predict({"t": 2.5})) == 4


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("koh", lambda koh: koh.processes),
        ("published", lambda published: published.weights.subsets),
        ("markov", lambda direct: direct.closed_form.river.floored),
        (
            "subsets",
            lambda emulator: [*filter(None, storage_fields(emulator)["global"].weights.subsets)],
        ),
    ],
)
def test_each_surrogate_of_version_1_opens_whole(stored, name, renamed):
    import_all()
    surrogate = storage.load(stored / f"surrogates/{name}.nc")
    storage.save(surrogate, stored / "again.nc")
    before, after = (numbers_in(stored / file) for file in (f"surrogates/{name}.nc", "again.nc"))
    np.testing.assert_array_equal(before, after)
    assert renamed(surrogate)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("version_1/surrogates/koh.nc", [0.98423757, 0.00127962, 0.00296555]),
        ("version_2/koh.nc", [0.89824696, 0.00424944, 0.00040897]),
    ],
)
def test_a_stored_koh_predicts_what_it_did(file, expected):
    """Its mean, its sd and a replicate's, which for these is the nugget's."""
    study, koh = koh_problem().study, storage.load(Path(__file__).parent / file)
    layout = Layout.of(koh.grid, locate(koh.grid, koh.grid[1:2]))
    found = koh.summarise(study, layout, koh.settings.mean().to_numpy()[None])
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-3)


def test_the_page_of_formats_lists_every_stored_name():
    """A change here changes the format: it needs a new version and a migration."""
    import_all()
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text().partition("| tag |")[2]
    records = sorted(storage.RECORDS.items())
    ours = ((tag, names) for tag, (cls, names) in records if cls.__module__.startswith("stochcal"))
    assert page.splitlines()[2:] == [f"| `{tag}` | {', '.join(names)} |" for tag, names in ours]


def import_all():
    for method in METHODS.values():
        resolve(method.fit)
    resolve("builtin.river.hooks:SimulatorHooks")


def storage_fields(record):
    names = next(names for cls, names in storage.RECORDS.values() if cls is type(record))
    return {name: getattr(record, attribute) for name, attribute in names.items()}


def numbers_in(path):
    with h5py.File(path) as file:
        arrays = (array for array in file.values() if not array.is_scale)
        return np.sort(np.concatenate([np.ravel(array[...]).astype(float) for array in arrays]))
