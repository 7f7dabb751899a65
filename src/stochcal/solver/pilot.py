"""A pass with every draw at its mean, whose innovations show the scale and the grid's stability."""

from dataclasses import dataclass

import numpy as np

from stochcal.solver.gains import Gains
from stochcal.solver.problem import Discretisation, Pass

# An unstable scheme overflows within a dozen steps of its last change of sign.
SMOOTH_RUN_UP = 24
_UNUSED = np.random.default_rng(0)


@dataclass(frozen=True)
class Pilot:
    gains: Gains
    history: np.ndarray
    standardized: np.ndarray  # (component, knot)
    slopes: np.ndarray  # (component, knot)
    magnitude: np.ndarray  # (component,): a bound on the state's size

    @classmethod
    def run(cls, problem: Discretisation, gains: Gains) -> Pilot:
        history = problem.history_at(gains.grid.points)
        no_draws = np.zeros((gains.grid.knots, len(problem.initial)))
        result = problem.march(gains, history, no_draws, 1, _UNUSED)
        magnitude = np.abs(problem.initial) + gains.grid.step * np.abs(result.slopes).sum(axis=0)
        return cls(gains, history, result.innovations[:, :, 0], result.slopes.T, magnitude)

    @property
    def innovations(self) -> np.ndarray:
        """Each slope less its prediction, in the slope's units, from the second knot on."""
        return (self.standardized * self.gains.innovation_sd)[:, 1:]

    @property
    def variance_scale(self) -> np.ndarray:
        """1 / α for each component, by maximum likelihood."""
        return np.mean(self.standardized**2, axis=1)

    def is_stable(self) -> bool:
        """A stable scheme's innovations vary smoothly; an unstable one's alternate in sign."""
        if not np.isfinite(self.variance_scale).all():
            return False
        e = self.innovations[self._moving()]
        return bool((np.vecdot(e[:, 1:], e[:, :-1]) >= 0).all())

    def is_resolved(self) -> bool:
        """Whether earlier knots predict most of each slope, unlike in a fast oscillation."""
        moving = self._moving()
        e, slopes = self.innovations[moving], self.slopes[moving]
        return bool((np.vecdot(e, e) <= 0.25 * np.vecdot(slopes, slopes)).all())

    def blow_up_time(self) -> float | None:
        """When the solution left the finite numbers, if it did so with no sign of instability."""
        finite = np.isfinite(self.slopes)
        if finite.all():
            return None
        end = int(finite.all(axis=0).argmin())
        signs = np.sign(self.standardized[:, max(0, end - SMOOTH_RUN_UP) : end])
        flips = (signs[:, 1:] != signs[:, :-1]).sum(axis=1)
        smooth = end >= SMOOTH_RUN_UP and flips[~finite[:, end]].min() == 0 and flips.max() <= 3
        return end * self.gains.grid.step if smooth else None

    def admits(self, draws: Pass, draw_sd: np.ndarray) -> bool:
        """Whether no realization ran away: one step never corrects a state by its whole size."""
        limit = self.magnitude + 10 * draw_sd.max(axis=0)
        return bool((self.gains.grid.step * draws.peaks <= limit)[self._moving()].all())

    def _moving(self) -> np.ndarray:
        """The components whose innovations are more than rounding error."""
        correction = self.gains.grid.step * np.abs(self.innovations).max(axis=1)
        return correction > 1e-12 * self.magnitude
