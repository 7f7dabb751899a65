"""A study as it was run, so that its results can be used after its files have moved or changed."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from stochcal.core.digest import file_digest
from stochcal.core.storage import stored
from stochcal.parameters.earlier import EarlierDraws
from stochcal.problem import Problem
from stochcal.problem.experiments import spaces
from stochcal.study.base import Section
from stochcal.study.functions import UserFunction
from stochcal.study.model import Study
from stochcal.study.tables import Table


@stored("snapshot", "name keys observations truth emulator inputs earlier")
class Snapshot:
    name: str
    keys: str
    """The study as JSON, with every default and every prior filled in."""
    observations: pd.DataFrame
    truth: dict[str, float] | None
    emulator: str
    """The digest of the emulator's file from which the draws came."""
    inputs: pd.DataFrame | None = None
    earlier: dict[str, EarlierDraws] | None = None

    @classmethod
    def of(cls, problem: Problem, emulator: Path) -> Snapshot:
        # The draws already obey the constraint, and loading results must not run anyone's code.
        keys = dict(problem.study) | {"parameters": problem.space.priors, "constraint": None}
        text, name = json.dumps(_plain(keys)), problem.study.name
        known = problem.observations, problem.truth, file_digest(emulator)
        return cls(name, text, *known, problem.inputs, problem.earlier)

    def problem(self) -> Problem:
        context = {"name": self.name, "stored": True}
        problem = Problem(Study.model_validate(json.loads(self.keys), context=context))
        both = spaces(problem.study.parameters, self.inputs, self.earlier or {})
        vars(problem).update(
            observations=self.observations, truth=self.truth, inputs=self.inputs, spaces=both
        )
        return problem


def _plain(value: Any) -> Any:
    if isinstance(value, Table) and value.frame is not None:
        value = dict(value) | {"frame": None, "file": "a table in memory"}
    if isinstance(value, UserFunction):
        return str(value) if value.file else "a function in memory:function"
    if isinstance(value, Section | dict):
        return {key: _plain(inner) for key, inner in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return str(value) if isinstance(value, Path) else value
