"""Write docs/study.md from the study file's models. Run as `python docs/study_reference.py`."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from stochcal.builtin.jakstat import section as jakstat
from stochcal.builtin.river import section as river
from stochcal.study import model, observation, parameters, priors, simulators, tables

PAGE = Path(__file__).with_name("study.md")
OPENING = """# The study file

One YAML file is one study, named by its stem. Paths are relative to the file. Unknown and repeated
keys are errors. A key whose default is blank is required. A dash marks an optional key, whose
meaning says what happens without it. `python docs/study_reference.py` writes this page from the
models that validate a study.

```yaml
simulator: {python: model.py:simulate}
observations: observations.csv
parameters:
  beta: {prior: loguniform, low: 0.1, high: 2}
  k: {prior: chi2, df: 1, low: 0.05, high: 10}
discrepancy:
  cases: {kind: both, kappa: {prior: beta, a: 2, b: 2}, correlation: exponential}
  deaths: none
error: {precision: {prior: gamma, shape: 5, rate: 1}}
transform: sqrt
```

A file `NAME.truth.json` beside the observations `NAME.csv`, holding parameter values, marks them as
synthetic. Figures and the report then say so, and show the truth. The truths that come with
stochcal hold only for their own data.
"""
FAMILIES = get_args(get_args(priors.Prior)[0])
SECTIONS: dict[str, type[BaseModel]] = {
    "Top level": model.Study,
    "`design`": model.Design,
    "`discrepancy`, for every state or under a state's name": observation.Discrepancy,
    "`error`, for every state or under a state's name": observation.Error,
    "`sampler`": model.Sampler,
    "`validation`": model.Validation,
    "`simulator`: a Python function": simulators.PythonSimulator,
    "`simulator`: a program": simulators.CommandSimulator,
    "`simulator.resources`": simulators.Resources,
    "`simulator.ensemble`": simulators.EnsembleTables,
    "`simulator`: JAK-STAT": jakstat.Simulator,
    "`simulator`: a river": river.Simulator,
    "Any table": tables.Table,
    "Any prior": priors.PriorBase,
    "`prior: categorical`": parameters.Categorical,
    "`prior: share`": parameters.Share,
    "`prior: posterior`": parameters.Earlier,
}


def default(field: FieldInfo) -> str:
    if field.is_required():
        return ""
    value: Any = field.get_default(call_default_factory=True)
    if isinstance(value, priors.Normal):
        return f"N({value.mean:g}, {value.sd:g}²)"
    if isinstance(value, BaseModel) or value in (None, "", (), [], {}):
        return "–"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def choices(hint: Any) -> list[str]:
    if get_origin(hint) is Literal:
        return [f"`{choice}`" for choice in get_args(hint)]
    plain = get_origin(hint) is not dict
    return [choice for inner in get_args(hint) if plain for choice in choices(inner)]


def row(name: str, field: FieldInfo) -> str:
    options, text = choices(field.annotation), " ".join((field.description or "").split())
    listed = f" One of {', '.join(options)}." if len(options) > 1 else ""
    return f"| `{name}` | {default(field)} | {text}{listed} |"


def page() -> str:
    lines = [OPENING]
    for title, section in SECTIONS.items():
        section.model_rebuild()
        fields = {name: field for name, field in section.model_fields.items() if not field.exclude}
        fields.pop("prior", None)
        lines += [f"## {title}\n", "| key | default | meaning |", "|---|---|---|"]
        lines += [*(row(name, field) for name, field in fields.items()), ""]
    lines += [
        "## Families of priors\n",
        "Without `prior`, a prior is uniform. With `per: experiment` each experiment has a value "
        "of its own, and the numbers below may be priors themselves. [The other kinds of "
        "parameter](data.md#parameters).\n",
    ]
    lines += ["| `prior` | keys |", "|---|---|"]
    for family in FAMILIES:
        own = [
            f"`{name}`: {field.description}"
            for name, field in family.model_fields.items()
            if name != "prior"
            and (field.is_required() or name not in priors.PriorBase.model_fields)
        ]
        lines.append(f"| `{family.model_fields['prior'].default}` | {' '.join(own)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
