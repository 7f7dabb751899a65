"""Hand a study's runs to surmise, and take its draws back in the study's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.peers import ask
from stochcal.data.ensemble import Ensemble
from stochcal.inference.draws import Draws
from stochcal.problem import Problem


@dataclass(frozen=True)
class Runs:
    """A row per finished run: its parameters, and its output at each observation."""

    settings: np.ndarray
    outputs: np.ndarray

    @classmethod
    def of(cls, problem: Problem, ensemble: Ensemble) -> Runs:
        grid = ensemble.grid
        keys = [name for name in grid if name in problem.observations]
        rows = problem.observations.merge(grid.reset_index(names="output"), "left", on=keys)
        settings = ensemble.settings[problem.space.names].to_numpy()
        return cls(settings, ensemble.means[:, rows["output"].to_numpy()])


@dataclass(frozen=True)
class Calibration:
    chains: Draws
    seconds: dict[str, float]
    """CPU time of `fit`, `warm_up` and `sampling`."""
    points: pd.DataFrame
    """An importance sample of the same posterior, which its chains' noise does not blur."""
    log_density: np.ndarray
    log_volume: np.ndarray

    def weights(self, power: float = 1) -> np.ndarray:
        """Of the points, under the posterior with its likelihood raised to this power."""
        return special.softmax(power * self.log_density + self.log_volume)

    @property
    def weights_ess(self) -> float:
        return 1 / (self.weights() ** 2).sum()

    def resampled(self, count: int = 100_000) -> pd.DataFrame:
        levels = (np.arange(count) + 0.5) / count
        return self.points.iloc[np.searchsorted(self.weights().cumsum(), levels)]


def surmise(problem: Problem, runs: Runs, length: int) -> Calibration:
    """With 16 chains of this length."""
    space = problem.space
    answer = ask(
        "surmise",
        settings=special.ndtr(space.to_normal(runs.settings)),
        outputs=runs.outputs,
        value=problem.observations["value"].to_numpy(float),
        sd=problem.observations["sd"].to_numpy(float),
        length=length,
        seed=problem.study.seed,
    )

    def theta(cube: np.ndarray) -> np.ndarray:
        z = special.ndtri(cube.reshape(-1, len(space.names)))
        return space.from_normal(z).reshape(cube.shape)

    return Calibration(
        Draws(space.names, theta(answer["draws"])),
        {phase: float(answer[phase]) for phase in ("fit", "warm_up", "sampling")},
        space.table(theta(answer["points"])),
        answer["log_density"],
        answer["log_volume"],
    )
