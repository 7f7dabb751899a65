"""A study's report, and one page over several studies."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stochcal.analyses.checks import Finding, findings
from stochcal.analyses.checks.accuracy import headline, more_runs
from stochcal.analyses.checks.finding import counted
from stochcal.core.errors import StudyError
from stochcal.core.storage import FORMAT_VERSION, check_version
from stochcal.figures.charts import read_index, write_json
from stochcal.inference.outcome import Outcome
from stochcal.report.families import family_tables
from stochcal.report.page import embedded, render
from stochcal.report.record import model_tables, provenance
from stochcal.report.sections import read_sections, section_page, write_section
from stochcal.report.tables import estimates

__all__ = ["overview", "report", "section_page", "write_section"]

VERDICT = "verdict.json"
_MAIN_FIGURE = "predictions.png"


def report(outcome: Outcome, figures_folder: Path, path: Path, timings: dict[str, float]) -> None:
    """Write the page, with the study's analyses from beside it, and `verdict.json`."""
    problem, accuracy, index = outcome.problem, outcome.accuracy, read_index(figures_folder)
    model, found = problem.observation_model(outcome.ensemble.grid), findings(outcome)
    main = next(entry for entry in index if entry["file"] == _MAIN_FIGURE)
    study = {
        "format_version": FORMAT_VERSION,
        "title": problem.study.title or problem.study.name,
        "name": problem.study.name,
        "synthetic": problem.truth is not None,
        **_verdict(found),
        "runs": accuracy.runs,
        "distance": _finite(accuracy.distance),
        "log_evidence": _finite(accuracy.log_evidence),
        "log_evidence_sd": _finite(accuracy.log_evidence_sd),
        "headline": headline(accuracy),
        "findings": [asdict(finding) for finding in found],
        "more_runs": more_runs(accuracy),
        "estimates": asdict(estimates(outcome, outcome.reported, "Calibration parameters")),
        "surrogate": [asdict(table) for table in family_tables(outcome.surrogate)],
        "figure": main | {"file": _relative(figures_folder / _MAIN_FIGURE, path.parent)},
        "report": path.name,
        "sections": problem.study.sections,
    }
    nuisances = list(model.priors)
    render(
        "report.html",
        path,
        study=study,
        nuisances=nuisances and estimates(outcome, nuisances, "κ, discrepancy and error"),
        figures=[embedded(entry, figures_folder) for entry in index],
        sections=read_sections(path.parent, problem.study.sections),
        model=model_tables(outcome, model),
        provenance=provenance(outcome, timings),
    )
    write_json(study, path.with_name(VERDICT))


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _verdict(found: list[Finding]) -> dict[str, str]:
    levels = [finding.level for finding in found]
    if "failure" in levels:
        cause = "Not converged" if found[0].check == "convergence" else found[0].title
        return {"status": "failure", "verdict": f"{cause}: do not use these estimates."}
    widened = "".join(
        f" {each.title}, so that they cover." for each in found if each.check == "widened"
    )
    if count := levels.count("warning"):
        verdict = f"Converged, with {counted(count, 'warning')} to read before using the estimates."
        return {"status": "warning", "verdict": verdict + widened}
    return {"status": "passed", "verdict": f"Converged, and no check raised a warning.{widened}"}


def overview(folders: Sequence[Path], path: Path) -> None:
    """One page over the studies whose results are in `folders`, with a link to each report."""
    studies = [_summary(folder, path.parent) for folder in folders]
    drawn = sorted(folder.name for folder in path.parent.glob("analyses/*"))
    render("overview.html", path, studies=studies, illustrations=read_sections(path.parent, drawn))


def _summary(folder: Path, origin: Path) -> dict[str, Any]:
    file = folder / VERDICT
    if not file.is_file():
        raise StudyError(f"{folder} has no {VERDICT}: run that study as far as its report")
    study = json.loads(file.read_bytes())
    check_version(study["format_version"], file)
    return study | {
        "figure": embedded(study["figure"], folder),
        "link": _relative(folder / study["report"], origin),
        "sections": read_sections(folder, study["sections"]),
    }


def _relative(path: Path, origin: Path) -> str:
    return Path(os.path.relpath(path, origin)).as_posix()
