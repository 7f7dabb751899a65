"""A finished study's estimated distance from the exact posterior, and its evidence."""

import math

import numpy as np

from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.inference.assessor import Assessor, sampling_distance
from stochcal.inference.draws import Draws
from stochcal.inference.evidence import log_evidence
from stochcal.inference.posterior import Posterior
from stochcal.inference.survey import Survey
from stochcal.inference.visits import unvisited_modes
from stochcal.problem import Problem
from stochcal.surrogates.jackknife import gaussian_emulator
from stochcal.surrogates.protocol import Surrogate

_DRAWS = 600
# The distance falls as the runs to these powers: by averaging noise, and by interpolation.
_RATE_OF_NOISE, _RATE_OF_INTERPOLATION = 0.5, 2


@stored("accuracy", "runs terms sampling rate shares unvisited log_evidence log_evidence_sd")
class Accuracy:
    runs: int
    terms: dict[str, float]
    """The parts of the distance that more runs would lessen. They add in quadrature."""
    sampling: float
    """The part that longer chains would."""
    rate: float
    shares: dict[str, float]
    """For each parameter, the part of its posterior sd that is the emulator's variance."""
    unvisited: float
    """The share of the draws in modes with no run, where another mode has some."""
    log_evidence: float
    log_evidence_sd: float

    @property
    def distance(self) -> float:
        return math.hypot(self.of_the_runs, self.sampling)

    @property
    def of_the_runs(self) -> float:
        return math.hypot(*self.terms.values())

    def runs_to_reach(self, distance: float) -> int:
        """About how many more, to two digits."""
        excess = self.of_the_runs / distance
        more = max(self.runs * (min(excess, 1e3) ** (1 / self.rate) - 1), 10)
        return int(float(f"{more:.2g}"))


def assess(
    problem: Problem, ensemble: Ensemble, surrogate: Surrogate, draws: Draws, cores: int = 1
) -> Accuracy:
    posterior, rng = Posterior(problem, surrogate, cores), problem.random("assess")
    names, runs = problem.space.names, len(ensemble.values) + len(ensemble.failures)
    ess = draws.summary.set_index("parameter").loc[names, "ess_bulk"].fillna(1)
    sampling = float(np.mean([*map(sampling_distance, ess)]))
    if problem.study.traits.calls_simulator:
        evidence = log_evidence(problem, surrogate, draws)
        return Accuracy(runs, {}, sampling, _RATE_OF_NOISE, {}, 0, *evidence)
    points = rng.permutation(draws.table()[posterior.space.names].to_numpy())
    z = posterior.space.to_normal(points[: max(_DRAWS, 30 * posterior.dimension)], rng).clip(-8, 8)
    emulator = gaussian_emulator(surrogate)
    survey = (
        Survey.of(problem, emulator, posterior, rng) if emulator and ensemble.wave.any() else None
    )
    assessor = Assessor(problem, ensemble, surrogate, z, cores, survey)
    modes = [] if problem.experiments else unvisited_modes(z, assessor.settings, rng)
    unvisited = sum(mode.share for mode in modes)
    is_averaging = assessor.jackknife.is_noisy and not assessor.is_far
    return Accuracy(
        runs,
        assessor.terms(),
        sampling,
        _RATE_OF_NOISE if is_averaging else _RATE_OF_INTERPOLATION,
        dict(zip(names, np.maximum(1 - assessor.narrowed[1], 0).tolist(), strict=True)),
        unvisited if unvisited < 1 - 1e-6 else 0,
        *log_evidence(problem, surrogate, draws, *assessor.log_normaliser_change()),
    )
