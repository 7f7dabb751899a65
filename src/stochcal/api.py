"""The workflow's stages as one call, for notebooks and scripts."""

from pathlib import Path

import pandas as pd

from stochcal.design import design
from stochcal.ensemble import Ensemble
from stochcal.problem import Problem
from stochcal.simulate import count_replicates, gather, simulate


def make_ensemble(problem: Problem, store: Path | None = None, cores: int = 1) -> Ensemble:
    if problem.given_ensemble:
        return problem.given_ensemble
    study, tried, ensemble, waves = problem.study, None, None, []
    replicates = study.design.replicates
    for count in study.design.wave_sizes(len(problem.space.names)):
        settings = design(problem, count, tried, ensemble).settings
        replicates = replicates or count_replicates(
            study.simulator, settings, seed=study.seed, store=store
        )
        waves.append(
            simulate(
                study.simulator,
                settings,
                seed=study.seed,
                replicates=replicates,
                store=store,
                cores=cores,
            )
        )
        tried = pd.concat([tried, settings])
        ensemble = gather(waves, problem.observations, study.coordinates)
    return ensemble
