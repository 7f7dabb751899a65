"""Make what stands for the simulator in the likelihood, by the study's method."""

from dataclasses import replace

from stochcal.basis import Bases, default_bases
from stochcal.emulator.default import Emulator
from stochcal.emulator.fit import default_emulator
from stochcal.emulator.validation import CrossValidation, cross_validate
from stochcal.ensemble import Ensemble
from stochcal.methods.direct import Direct, prepare_direct
from stochcal.methods.koh import KennedyOHagan, fit_koh
from stochcal.methods.published import Published, fit_published
from stochcal.problem import Problem

__all__ = ["CrossValidation", "cross_validate", "emulate"]


def emulate(
    problem: Problem, ensemble: Ensemble, bases: Bases | None
) -> Emulator | Published | KennedyOHagan | Direct:
    match problem.study.method:
        case "published":
            return fit_published(problem, ensemble)
        case "koh":
            return fit_koh(problem, ensemble)
        case "direct":
            return prepare_direct(problem, ensemble)
    emulator = default_emulator(problem, ensemble, bases or default_bases(problem, ensemble))
    # Higdon's treatment takes the replicate mean for the simulator.
    return replace(emulator, noise=None) if problem.study.method == "deterministic" else emulator
