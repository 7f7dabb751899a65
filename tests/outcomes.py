"""Small finished studies of synthetic data, for the tests of findings, figures and the report."""

from functools import cache

import numpy as np
import pandas as pd

from stochcal.inference.accuracy import assess
from stochcal.inference.calibrate import calibrate
from stochcal.inference.design import design
from stochcal.inference.outcome import Outcome
from stochcal.inference.predict import predict
from stochcal.problem import Problem
from stochcal.simulators.simulation import gather, simulate
from stochcal.study.load import build_study
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.emulator.basis import basis

TIME = np.linspace(0, 1, 20)
LINE = pd.DataFrame({"time": TIME})
HOSTILE = (r"$\frac$", "_<b>x</b>", "東京 " + "long " * 30 + "name")


def line(slope, level, *idle):
    return 4 * slope * TIME + level


def keys(model=line, truth=None, grid=LINE, sd=0.05, noise=0.0, bias=0.0, seed=0, **changes):
    """A study of `model` with priors on [0, 1], and data from `truth`, plus `bias`."""
    truth = truth or {"slope": 0.4, "level": 0.6}

    def run(parameters, rng):
        return grid.assign(value=rng.normal(model(*parameters.values()), noise))

    rng = np.random.default_rng(seed)
    values = rng.normal(run(truth, rng)["value"] + bias, sd)
    return {
        "simulator": {"python": run},
        "observations": grid.assign(value=values, sd=sd),
        "parameters": {name: {"low": 0, "high": 1} for name in truth},
        "design": {"settings": 30, "replicates": 5 if noise else 1},
        "discrepancy": "none",
        "sampler": {"ess": 400},
    } | changes


def finish(given):
    study = build_study(given)
    problem, waves, runs, tried, ensemble = Problem(study), [], [], None, None
    for count in study.budget.wave_sizes():
        waves.append(design(problem, count, tried, ensemble))
        settings, replicates = waves[-1].settings, study.design.replicates
        runs.append(
            simulate(study.simulator, settings, seed=study.seed, replicates=replicates, store=None)
        )
        tried = pd.concat([tried, settings])
        ensemble = gather(runs, problem.observations, study.coordinates)
    bases = basis(problem, ensemble)
    emulator = emulate(problem, ensemble, bases)
    draws = calibrate(problem, emulator)
    return Outcome(
        problem,
        tuple(waves),
        ensemble,
        bases,
        emulator,
        emulator.cross_validate(problem, ensemble),
        draws,
        assess(problem, ensemble, emulator, draws),
        predict(problem, emulator, draws),
    )


@cache
def healthy():
    return finish(keys())


@cache
def hostile():
    """Awkward names throughout, with waves, failed runs, a transform and an idle parameter."""
    grid = pd.DataFrame({"state": np.repeat(HOSTILE[:2], len(TIME)), "$t_{$": np.tile(TIME, 2)})

    def model(slope, level, idle):
        if slope > 0.75:
            raise ValueError("<script>no</script> in /home/someone/mesh.dat")
        return np.tile(np.exp(line(slope, level) / 4), 2)

    return finish(
        keys(
            model,
            dict.fromkeys(HOSTILE, 0.4),
            grid,
            title="<i>Study</i>",
            design={"settings": 40, "replicates": 1},
            transform={HOSTILE[1]: "log"},
            discrepancy={HOSTILE[0]: "both", HOSTILE[1]: "none"},
        )
    )
