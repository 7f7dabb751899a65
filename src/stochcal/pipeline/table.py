"""The table of stages, from which the rules, the reruns and the Python API's steps follow."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Literal

from stochcal.core.errors import StudyError
from stochcal.study.model import Study


@dataclass(frozen=True)
class Stage:
    entry: str
    """`module:function`. `Results` gives its arguments by name, and saves what it returns."""
    reads: tuple[str, ...] = ()
    """The stages whose files it reads."""
    writes: tuple[str, ...] = ()
    """An analysis writes its folder, and may put some of its tables beside the summary."""
    ignores: Set[str] = frozenset({"title"})
    """Keys of a study. A new key thus errs towards rerunning."""
    minutes: int = 60
    """To ask of a cluster. With none, it runs where the command was given."""
    threads: Literal["one", "fitting", "sampling", "analysis"] = "one"
    kind: Literal["wave", "fit", "analysis", "page"] = "fit"
    """A wave's stages only fetch or make what is kept, so no edit of data or code outdates them."""
    chart: str = ""
    """For an analysis with a figure: the module whose `chart` draws it."""


_SCENARIOS = {"scenarios", "scenario_runs"}
_LATE = {"title", "predict", "analyses", "validation"} | _SCENARIOS
_SAMPLING = _LATE | {"sampler", "hyperparameters", "derived"}
_METHOD = _SAMPLING | {"components", "closed_form"}
_DRAWS = ("emulate", "calibrate", "converge")
_OUTCOME = ("gather", "basis", *_DRAWS, "assess", "predict")


def analysis(
    entry: str, reads: tuple[str, ...], ignores: Set[str], chart: str = "", parallel: bool = False
) -> Stage:
    folder, threads = f"analyses/{entry.partition(':')[2]}", parallel and "analysis"
    return Stage(entry, reads, (folder,), ignores, 480, threads or "one", "analysis", chart)  # type: ignore[arg-type]


STAGES = {
    **{
        name: Stage(f"pipeline.stages:{name}", kind="wave")
        for name in ("verify", "probe", "simulate")
    },
    "design": Stage("pipeline.stages:design", threads="fitting", kind="wave"),
    "gather": Stage(
        "pipeline.stages:gather",
        writes=("ensemble.nc", "waves.nc"),
        ignores=_METHOD | {"discrepancy", "error", "transform", "method", "family", "observed"},
    ),
    "next": Stage("inference.next_wave:next_wave", ("gather",), ("next.csv",), _METHOD),
    "basis": Stage("surrogates.emulator.basis:basis", ("gather",), ("basis.nc",), _METHOD),
    "emulate": Stage(
        "pipeline.stages:emulate",
        ("gather", "basis"),
        ("emulator.nc", "cross_validation.nc"),
        _SAMPLING,
        minutes=120,
        threads="fitting",
    ),
    "calibrate": Stage(
        "pipeline.stages:calibrate",
        ("gather", "emulate"),
        ("posterior.nc", "summary.nc", "summary.csv", "study.nc"),
        _LATE,
        minutes=240,
        threads="sampling",
    ),
    # A stage of its own, since Snakemake would delete the draws of a `calibrate` that failed.
    "converge": Stage("pipeline.stages:converge", ("calibrate",), ("converged.txt",), _LATE, 0),
    "assess": Stage(
        "inference.accuracy:assess", ("gather", *_DRAWS), ("accuracy.nc",), _LATE, 240, "fitting"
    ),
    "predict": Stage(
        "inference.predict:predict",
        _DRAWS,
        ("predictions.csv", "predictions.nc"),
        _LATE - {"predict"},
    ),
    "holdout": analysis("analyses.holdout:holdout", _DRAWS, _LATE, "figures.analyses.holdout"),
    "scenario_batch": Stage(
        "pipeline.stages:scenario_batch", ("gather", *_DRAWS), ignores=_LATE - _SCENARIOS
    ),
    "scenarios": replace(
        analysis(
            "analyses.scenarios:scenarios",
            ("gather", *_DRAWS),
            _LATE - _SCENARIOS,
            "figures.analyses.scenarios",
            parallel=True,
        ),
        writes=("analyses/scenarios", "scenarios.csv", "scenario_differences.csv"),
    ),
    "history": analysis("analyses.history:history", _DRAWS, _LATE, "figures.analyses.history"),
    "measure": analysis(
        "analyses.measure:measure",
        ("gather", *_DRAWS),
        _LATE - {"predict"},
        "figures.analyses.measure",
    ),
    "record": analysis("builtin.river.record:record", _DRAWS, _LATE, "builtin.river.record"),
    "compare": analysis(
        "analyses.compare:compare",
        ("gather",),
        _LATE | {"method", "hyperparameters"},
        "figures.analyses.compare",
        parallel=True,
    ),
    "sweep": analysis(
        "analyses.sweep:sweep",
        ("gather", "emulate"),
        _LATE | {"hyperparameters"},
        "figures.analyses.sweep",
        parallel=True,
    ),
    "sensitivity": analysis(
        "analyses.sensitivity:sensitivity",
        ("gather",),
        _METHOD | {"method"},
        "figures.analyses.sensitivity",
    ),
    "validate": analysis(
        "analyses.validate:validate",
        (),
        _LATE - {"validation"} | {"sampler"},
        "figures.analyses.validate",
        parallel=True,
    ),
    # A stage of its own, so that a new look costs no sampling.
    "page": Stage("pipeline.stages:page", ignores=set(Study.model_fields), minutes=0, kind="page"),
    "figures": Stage(
        "pipeline.stages:figures", _OUTCOME, ("figures",), _LATE - {"predict"}, 0, "fitting"
    ),
    "report": Stage(
        "pipeline.stages:report",
        (*_OUTCOME, "figures"),
        ("report.html", "verdict.json"),
        {"validation"},
        minutes=0,
        kind="page",
    ),
}
PRODUCTIVE = [name for name, stage in STAGES.items() if stage.writes]
"""The stages that run once for a study."""
ANALYSES = [name for name, stage in STAGES.items() if stage.kind == "analysis"]


def outputs(name: str) -> list[str]:
    """The files and folders that the stage's rule declares."""
    return [path + "/section.json" * path.startswith("analyses/") for path in STAGES[name].writes]


def following(name: str) -> list[str]:
    """The stages that read its files, directly or not."""
    found = [name]
    for earlier in found:
        found += [n for n, stage in STAGES.items() if earlier in stage.reads and n not in found]
    return [later for later in STAGES if later in found[1:]]


def check_analyses(study: Study) -> None:
    if "scenarios" in study.analyses and not study.scenarios:
        raise StudyError("analyses: there are no `scenarios` to run")
    for name in set(study.analyses).difference(ANALYSES):
        raise StudyError(f"analyses: {name!r} is not one of {', '.join(ANALYSES)}")
