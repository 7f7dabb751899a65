"""A study's jobs, and the settings on which each depends. Nothing here imports NumPy."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stochcal.core.digest import digest
from stochcal.core.installed import users_file
from stochcal.core.library import CodeDigests
from stochcal.pipeline.table import STAGES
from stochcal.study.base import Section
from stochcal.study.functions import UserFunction
from stochcal.study.model import Study
from stochcal.study.simulators import Resources, UserSimulator
from stochcal.study.tables import Table


def sections(value: Any) -> Iterator[Any]:
    """A section and everything in it."""
    yield value
    if isinstance(value, Section | dict):
        for inner in dict(value).values():
            yield from sections(inner)


def user_files(study: Study) -> list[Path]:
    parts = (part for part in sections(study) if hasattr(part, "input_files"))
    return list(dict.fromkeys(file for part in parts for file in part.input_files()))


def study_files(study: Study) -> list[Path]:
    """The study, all that it names, its truth, and the script that holds a study in code."""
    script = users_file(sys.modules["__main__"])
    folder = getattr(study.simulator, "folder", Path())
    itself = [folder / f"{study.name}{suffix}" for suffix in (".yaml", ".yml")]
    return [
        *itself,
        *user_files(study),
        *filter(None, [study.truth_file, script and script.absolute()]),
    ]


@dataclass(frozen=True)
class Plan:
    file: Path
    study: Study
    digests: CodeDigests

    def user_files(self) -> list[Path]:
        return user_files(self.study)

    @property
    def resources(self) -> Resources:
        return getattr(self.study.simulator, "resources", Resources())

    def settings(self, stage: str, wave: int = 0) -> dict[str, Any]:
        """What the study and its files contribute to a stage."""
        study = self.study
        if STAGES[stage].kind != "wave":
            return self._keys(stage)
        budget, simulator = study.budget, self._content(study.simulator)
        timeout, sizes = simulator.pop("timeout", None), budget.wave_sizes()
        keys = {
            "simulator": simulator,
            "seed": study.seed,
            "names": self._arguments(),
            "one_shot": study.design.waves == 1,
            "rows": self._limits() if budget.counts_runs else sizes[: wave + 1],
            "tolerance": budget.tolerance,
        }
        running = {
            "replicates": study.design.replicates,
            "runs": not budget.counts_runs and study.design.runs,
            "timeout": timeout,
        }
        return keys if stage == "design" else keys | running

    def _arguments(self) -> list[Any]:
        """The parameters' names, and whatever makes them more than real numbers."""

        def kind(prior: Any) -> Any:
            if not isinstance(prior, Section):
                return prior
            keys = dict(getattr(prior, "family", prior))
            return [
                keys.get("choices"),
                keys.get("of"),
                keys["prior"] == "integer",
                "per" in dict(prior),
            ]

        parameters = sorted(self.study.parameters.items())
        return [
            [(name, kind(prior)) for name, prior in parameters],
            self._content(self.study.experiments),
        ]

    def _keys(self, stage: str) -> dict[str, Any]:
        study = self.study
        keys = {k: self._content(v) for k, v in study if k not in STAGES[stage].ignores}
        if (STAGES[stage].kind != "fit" or stage == "figures") and study.truth_file:
            keys["truth"] = self.digests.file(study.truth_file)
        if stage == "report":
            keys["failures"] = getattr(study.simulator, "failures", None)
        if not study.runnable:
            keys["reads_controls"] = study.traits.reads_scattered
        if "design" in keys and stage != "next":
            keys["design"] = self._limits() if study.runnable else None
            # The networks are spared only where the budget is not given in runs.
            keys["runs"] = (
                bool(study.design.runs) and study.budget.counts_runs and stage != "gather"
            )
        return keys | {"order": list(study.parameters)}

    def _limits(self) -> list[Any]:
        """Other numbers that give the same waves change nothing."""
        design, budget = self.study.design, self.study.budget
        sizes = [design.waves, design.wave_size] if budget.counts_runs else budget.wave_sizes()
        others = [design.replicates, design.waves == 1, design.runs, budget.tolerance]
        return [budget.counts_runs, sizes, *others, self._content(design.start)]

    def _content(self, value: Any) -> Any:
        """As JSON, with each file's digest in place of where it lies."""
        if isinstance(value, Table) and value.python:
            return _returned(value)
        if isinstance(value, UserFunction):
            return [value.name, *map(self.digests.file, value.input_files())]
        if isinstance(value, UserSimulator):
            keys = {k: v for k, v in value if k not in ("resources", "batch", "files", "failures")}
            files = [(file.name, file) for file in self.study.simulator.input_files()]
            return self._content(keys | {"files": files})
        if isinstance(value, Section | dict):
            return {key: self._content(inner) for key, inner in dict(value).items()}
        if isinstance(value, list | tuple):
            return [self._content(inner) for inner in value]
        return self.digests.file(value) if isinstance(value, Path) else value


def _returned(table: Table) -> str:
    """A function may read any file, so only what it returns can tell whether it has changed."""
    from pandas.util import hash_pandas_object

    from stochcal.data.tables import read_table

    frame = read_table(table)
    return digest([list(frame.columns), hash_pandas_object(frame).tolist()])
