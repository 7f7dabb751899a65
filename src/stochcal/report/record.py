"""The model as it was run, and where the result came from."""

import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

import numpy as np

from stochcal.analyses.checks.runs import without_folders
from stochcal.inference.outcome import Outcome
from stochcal.likelihood.nuisance import Nuisance
from stochcal.likelihood.observation import ObservationModel
from stochcal.report.tables import PageTable, significant
from stochcal.study.base import Section
from stochcal.study.functions import UserFunction
from stochcal.study.model import Study
from stochcal.study.parameters import Parameter, PerExperiment
from stochcal.study.priors import Prior, PriorBase

_PACKAGES = ("stochcal", "numpy", "scipy", "pandas", "numba", "emcee", "matplotlib", "snakemake")


def describe_prior(prior: Parameter) -> str:
    match prior:
        case int() | float() | str():
            return f"fixed at {prior:{'.6g' if type(prior) is float else ''}}"
        case PerExperiment():
            numbers = (
                f"; its {key} is {describe_prior(own)}" for key, own in prior.hyperpriors.items()
            )
            return (
                f"{_family(prior.family, *prior.hyperpriors)}, for each "
                f"experiment{''.join(numbers)}"
            )
        case PriorBase():
            return _family(prior)
    return f"{prior.prior}{_setting(prior.model_dump(exclude_defaults=True))}".removesuffix("{}")


def _family(prior: Prior, *left_out: str) -> str:
    keys = prior.model_dump(
        exclude_defaults=True, exclude={"prior", "low", "high", "log", *left_out}
    )
    shape = ", ".join(
        f"{k} {v:.6g}" if type(v) is float else f"{k} {_setting(v)}" for k, v in keys.items()
    )
    ends = (("from", prior.low), ("up to", prior.high))
    bounds = [f"{word} {end:.6g}" for word, end in ends if end is not None]
    return " ".join([f"{prior.prior}({shape})" if shape else prior.prior, *bounds])


def model_tables(outcome: Outcome, model: ObservationModel) -> list[PageTable]:
    study = outcome.problem.study
    keys = (
        "simulator",
        "observations",
        "method",
        "observed",
        "experiments",
        "constraint",
        "predict",
    )
    settings = [[key, _setting(getattr(study, key))] for key in keys if getattr(study, key)]
    if (method := outcome.problem.method_for(outcome.ensemble)) != study.method:
        settings[keys.index("method")][1] = f"{method}, since the runs share no grid"
    scales = outcome.problem.spaces.run.marginals
    priors = [
        [
            name,
            describe_prior(prior),
            "–" if name not in scales else "log" if scales[name].logged else "linear",
        ]
        for name, prior in outcome.problem.space.priors.items()
    ]
    states = [_state(study, model, state) for state in outcome.ensemble.grid["state"].unique()]
    nuisances = [
        [each.name, describe_prior(each.setting)]
        for state in model.states
        for each in _nuisances(model, state)
    ]
    return [
        PageTable("Study", ["Key", "Setting"], settings),
        PageTable("Priors of the parameters", ["Parameter", "Prior", "Design scale"], priors),
        PageTable("States", ["State", "Observations", "Transform", "Discrepancy", "Error"], states),
        PageTable(
            "Priors of κ, δ and the errors, defaults included", ["Parameter", "Prior"], nuisances
        ),
    ]


def _setting(value: object) -> str:
    match value:
        case Path():
            return value.name
        case UserFunction():
            return f"{value.file.name}:{value.name}" if value.file else value.name
        case Section():
            fields = type(value).model_fields
            given = {
                key: "a table in memory" if key == "frame" else item
                for key, item in value
                if item is not None and (key in value.model_fields_set or isinstance(item, str))
                if key != "encoding" and key in fields
            }
            return _setting(given)
        case dict():
            return "{" + ", ".join(f"{key}: {_setting(item)}" for key, item in value.items()) + "}"
        case tuple() | list():
            return "[" + ", ".join(map(_setting, value)) + "]"
    return without_folders(str(value))


def _state(study: Study, model: ObservationModel, name: str) -> list[str]:
    if name not in model.states:
        return [name, "0", study.transform_of(name), "–", "–"]
    state, discrepancy = model.states[name], study.discrepancy_of(name)
    terms = ["factor κ"] if discrepancy.multiplicative else []
    if discrepancy.additive:
        terms.append(f"δ with {discrepancy.correlation} correlation and mean {discrepancy.mean:g}")
    if discrepancy.period:
        size = ", which also sets its size" if discrepancy.seasonal else ""
        terms.append(f"a part of δ with period {discrepancy.period:g}{size}")
    error = "from the error model below" if state.nuisances.error else "sd given with the data"
    if (family := state.nuisances.spec.family) != "normal":
        error = family if state.is_of_counts or family == "none" else f"{family}, {error}"
    error += f"; {np.count_nonzero(state.sides):,} censored" * bool(state.sides.any())
    count = f"{len(state.sd):,}"
    return [name, count, study.transform_of(name), " and ".join(terms) or "none", error]


def _nuisances(model: ObservationModel, state: str) -> list[Nuisance]:
    own = model.states[state].nuisances
    idle = [own.kappa] * (not own.discrepancy.multiplicative) + [own.error] * own.is_exact
    return [each for each in own.every if each not in idle]


def provenance(outcome: Outcome, timings: dict[str, float]) -> list[PageTable]:
    study, ensemble = outcome.problem.study, outcome.ensemble
    fewest, most = ensemble.replicates.min(), ensemble.replicates.max()
    counts = {
        "Seed": str(study.seed),
        "Waves": str(max(len(outcome.waves), 1)),
        "Settings with a finished run": f"{len(ensemble.settings):,}",
        "Runs per setting": str(most) if fewest == most else f"{fewest} to {most}",
        "Finished runs": f"{len(ensemble.values):,}",
        "Failed runs": f"{len(ensemble.failures):,}",
        "Sites of runs and data"
        if ensemble.is_scattered
        else "Outputs per run": f"{len(ensemble.grid):,}",
        "Observations": f"{len(outcome.problem.observations):,}",
        "Chains × draws": "{:,} × {:,}".format(*outcome.draws.values.shape),
        "ESS required": f"{study.sampler.ess:,}",
    }
    times = [[stage, significant(seconds, 3)] for stage, seconds in timings.items()]
    versions = [["Python", platform.python_version()], *([p, version(p)] for p in _PACKAGES)]
    return [
        PageTable(
            "Runs and draws", ["Item", "Value"], [list(item) for item in counts.items()], True
        ),
        PageTable("Time per stage", ["Stage", "Seconds"], times, True),
        PageTable("Versions", ["Software", "Version"], versions, True),
        PageTable(
            "Input files", ["File", "SHA-256"], [[f.name, _digest(f)] for f in _inputs(study)]
        ),
    ]


def _inputs(study: Study) -> list[Path]:
    sources = [value for _, value in study] + list(study.parameters.values())
    files = [
        f for source in sources if hasattr(source, "input_files") for f in source.input_files()
    ]
    files += [study.truth_file] if study.truth_file else []
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
