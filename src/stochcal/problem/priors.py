"""The priors that a study leaves to its simulator."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from stochcal.core.errors import StudyError
from stochcal.data.tables.names import suggest
from stochcal.study.parameters import Parameter
from stochcal.study.priors import PriorBase, Uniform


def over_ranges(
    given: dict[str, Any], settings: pd.DataFrame, named: Collection[str]
) -> dict[str, Any]:
    """For runs made elsewhere: uniform over the range of each varying column not `named`."""
    ranges = settings.agg(["min", "max"]).items()
    found = {str(name): Uniform(low=low, high=high) for name, (low, high) in ranges if low < high}
    if not found:
        raise StudyError("no column of the design varies, so there is nothing to calibrate")
    constant = {n for n, p in given.items() if isinstance(p, PriorBase) and n not in found}
    kept = {name: prior for name, prior in given.items() if name not in constant}
    return kept | {name: prior for name, prior in found.items() if name not in named}


def over_defaults(given: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    if not (given or defaults):
        raise StudyError("`parameters` must give a prior for each of the simulator's parameters")
    if not defaults:
        return given
    for name in given.keys() - defaults.keys():
        hint = suggest(name, defaults)
        raise StudyError(f"parameters: the simulator has no parameter {name!r}; {hint}")
    try:
        return TypeAdapter(dict[str, Parameter]).validate_python(defaults) | given
    except ValidationError as error:
        raise StudyError(f"the hooks' priors: {' '.join(str(error).split())}") from None
