"""Read and validate a study, with one-line errors."""

import difflib
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stochcal.core.errors import StudyError
from stochcal.study.base import Section
from stochcal.study.model import Study
from stochcal.study.observation import EVERY_STATE
from stochcal.study.yaml_file import one_line, read_yaml


def load_study(path: Path | str) -> Study:
    """The study in a YAML file, named by the file's stem."""
    path = Path(path).absolute()
    keys = read_yaml(path)
    if not isinstance(keys, dict):
        raise StudyError(f"{path.name} must hold keys such as `simulator` and `observations`")
    try:
        return build_study(keys, folder=path.parent, name=path.stem)
    except StudyError as error:
        raise StudyError(f"{path.name}: {error}") from None


def build_study(keys: Mapping[str, Any], folder: Path = Path(), name: str = "study") -> Study:
    """The study with these keys, whose paths are relative to `folder`."""
    try:
        return Study.model_validate(keys, context={"folder": folder, "name": name})
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise StudyError(one_line(_explain(first, keys))) from None


def _explain(error: ErrorDetails, keys: Any) -> str:
    path = []
    for part in error["loc"]:
        # The location also holds the names of union members, which the user did not write.
        if isinstance(keys, Mapping) and part in keys:
            path.append(str(part))
            keys = keys[part]
    last = str(error["loc"][-1]) if error["loc"] else ""
    match error["type"]:
        case "extra_forbidden":
            known = {name for section in _sections(Section) for name in section.model_fields}
            close = difflib.get_close_matches(last.lower(), known - {last}, 1, 0.7)
            path = path[:-1]
            problem = f"unknown key {last!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        case "missing":
            problem = f"the key {last!r} is missing"
        case "union_tag_invalid":
            problem = "unknown prior {tag!r}; choose from {expected_tags}".format(**error["ctx"])
            problem += ", 'categorical', 'share', 'posterior'" * (path[:1] == ["parameters"])
        case "model_attributes_type" | "model_type" | "dict_type":
            problem = f"expected a mapping of keys and values, not {reprlib.repr(error['input'])}"
        case "literal_error" if last == "kind" and path[-1:] != ["kind"]:
            problem = f"{error['input']!r} is not one of {error['ctx']['expected']}"
        case _:
            problem = error["msg"].removeprefix("Value error, ")
    where = ".".join(part for part in path if part != EVERY_STATE)
    return f"{where}: {problem}" if where else problem


def _sections(base: type[Section]) -> list[type[Section]]:
    return [base, *(section for child in base.__subclasses__() for section in _sections(child))]
