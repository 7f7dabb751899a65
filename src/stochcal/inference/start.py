"""Runs made elsewhere, from which a study's own waves begin."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.alignment import Alignment
from stochcal.data.ensemble import Ensemble
from stochcal.parameters.coverage import check_logs
from stochcal.problem import Problem
from stochcal.simulators.run import Run, show

# A repeated run may differ by this share of the spread between runs, for a file's rounding.
_ROUNDING = 0.01
# A random one may be this many times as far from the given runs as its replicates are apart.
_BEYOND_ITS_SCATTER = 10


@dataclass(frozen=True)
class Start:
    problem: Problem
    ensemble: Ensemble

    @classmethod
    def of(cls, problem: Problem) -> Start | None:
        if not (tables := problem.study.design.start):
            return None
        given = problem.read_runs(tables, problem.space.arguments)
        check_logs(problem.space, given.settings)
        return cls(problem, given)

    def repeated(self) -> pd.DataFrame:
        """The setting nearest the middle of the priors. Running it shows the simulator's noise."""
        space = self.problem.space
        theta = self.ensemble.settings[space.names].to_numpy(float)
        distance = np.linalg.norm(space.to_normal(theta).clip(-9, 9), axis=1)
        return space.table(theta[[np.where(space.allows(theta), distance, np.inf).argmin()]])

    def beside(self, own: list[Run], is_random: bool) -> list[Run]:
        """As runs, once the simulator's `own` have shown that it is the one that made them."""
        given, rows = self.ensemble, self.ensemble.settings[self.problem.space.names]
        settings, kept = rows.to_dict("records"), np.ones(len(given.values), bool)
        for number, setting in enumerate(settings):
            outputs = [r.output for r in own if r.parameters == setting and r.output is not None]
            if outputs:
                self._compare(number, outputs, is_random)
                kept &= is_random | (given.setting_of_run != number)
        # No run of the simulator's own has a seed below 1.
        runs = [
            Run(
                settings[given.setting_of_run[at]],
                -int(at),
                given.grid.assign(value=given.values[at]),
            )
            for at in np.flatnonzero(kept)
        ]
        return runs + [
            Run(f.parameters, -len(kept) - at, failure=f) for at, f in enumerate(given.failures)
        ]

    def _compare(self, setting: int, outputs: list[pd.DataFrame], is_random: bool) -> None:
        given = self.ensemble
        try:
            ours = np.array(
                [*map(Alignment(given.grid, self.problem.observations).values, outputs)]
            )
        except StudyError as error:
            raise StudyError(f"design.start: {error}") from None
        shared = np.isfinite(ours).all(axis=0)
        every, ours = given.values[:, shared], ours[:, shared]
        gap = np.linalg.norm(every[given.setting_of_run == setting] - ours[0], axis=1).min()
        spread = np.median(np.linalg.norm(every - ours[0], axis=1))
        allowed = _ROUNDING * spread + 1e-6 * np.linalg.norm(ours[0])
        if is_random:
            scatter = np.linalg.norm(ours - ours[0], axis=1).max()
            # Two epidemics that both die out agree far better than either does with a third.
            allowed = (
                max(_BEYOND_ITS_SCATTER * scatter, spread)
                if (np.ptp(ours, axis=0) > 0).mean() > 0.9
                else np.inf
            )
        if gap > allowed:
            where = show(given.settings.iloc[setting].to_dict())
            raise StudyError(
                f"design.start: at {where} the simulator's output is not that of the given run, so "
                "the runs would mix two models: check their units and the simulator's version"
            )
