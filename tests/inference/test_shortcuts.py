"""What is done for speed changes no result."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from outcomes import TIME, keys

import stochcal
from stochcal.api import make_ensemble
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.study.load import build_study
from stochcal.surrogates.emulator.fit import default_emulator


def wave(slope, level):
    return np.sin(9 * slope * TIME + 3 * level) + 2 * level


@pytest.mark.slow
def test_the_cores_change_no_wave_draw_or_figure(tmp_path):
    study = keys(wave) | {"design": {"settings": 30, "waves": 2, "replicates": 2}}
    one, two = (stochcal.run(**study, cores=cores) for cores in (1, 2))
    pd.testing.assert_frame_equal(one.draws, two.draws, check_exact=True)
    assert one.distance == two.distance
    for name, result in (("one", one), ("two", two)):
        result.write(tmp_path / name)
    files = sorted((tmp_path / "one" / "figures").iterdir())
    assert len(files) > 5
    for file in files:
        assert file.read_bytes() == (tmp_path / "two" / "figures" / file.name).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("observed", ["realization", "mean"])
def test_the_plug_in_is_the_emulator_without_its_variance(observed):
    design = {"settings": 25, "waves": 1, "replicates": 3}
    problem = Problem(build_study(keys(wave, noise=0.1) | {"design": design, "observed": observed}))
    emulator = replace(default_emulator(problem, make_ensemble(problem)), variance_limit=np.inf)
    assert emulator.plug_in() is not emulator
    posterior = Posterior(problem, emulator)
    z = np.random.default_rng(0).normal(size=(21, posterior.dimension))
    quick, plain = (
        posterior.under(each.without_emulator_variance())(z)
        for each in (posterior.likelihood, replace(posterior.likelihood, plug_in_at=None))
    )
    np.testing.assert_allclose(quick, plain, rtol=1e-6)
    assert not np.allclose(quick, posterior(z))
