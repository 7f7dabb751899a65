"""A study's figures."""

from collections.abc import Callable
from pathlib import Path

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.core.parallel import in_parallel
from stochcal.figures import emulator, outputs, posterior, runs
from stochcal.figures.charts import Chart, save_chart, write_index
from stochcal.figures.style import styled
from stochcal.inference.outcome import Outcome

__all__ = ["Chart", "figures"]

_DRAWINGS = (
    posterior.marginals,
    posterior.pairs,
    outputs.predictions,
    outputs.residuals,
    outputs.ensemble,
    runs.waves,
    runs.failures,
    emulator.validation,
    emulator.basis,
    posterior.traces,
)


def figures(outcome: Outcome, folder: Path, cores: int = 1) -> list[Path]:
    """Write the PNG files that apply, which are returned, and `index.json` with their captions."""
    diagnostics, synthetic = Diagnostics(outcome), outcome.problem.truth is not None

    def saved(draw: Callable[[Diagnostics], Chart | None]) -> dict[str, str] | None:
        return save_chart(chart, folder, synthetic) if (chart := draw(diagnostics)) else None

    with styled():
        return write_index([*filter(None, in_parallel(saved, _DRAWINGS, cores))], folder)
