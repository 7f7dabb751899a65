"""The parameter values behind synthetic observations."""

import json

from stochcal.core.digest import digest
from stochcal.core.errors import StudyError
from stochcal.data.tables import read_observations
from stochcal.parameters.blocks import indexed
from stochcal.study.model import Study
from stochcal.study.parameters import Categorical
from stochcal.study.tables import Table

# The truths that come with stochcal get copied along with a study and left beside other data.
# So each is known by its digest, and holds only for states whose values have one of these.
_SHIPPED: dict[str, set[str]] = {
    "93e8329af38a": {"a6c1ee2184b0"},  # starter
    "4ab01dd01906": {"eae5db29ed6e", "52ccdb22e229"},  # epidemic
    "38003064f9b4": {"46164eb885c5"},  # outbreak
    "33b79002e1ea": {"519947b10bc4"},  # tracer
    "b5fe0c8d2518": {"8b05f40a2ffd"},  # wall
    "e5d3af66032c": {"ae59f83dea91"},  # counts
    "41c987ebf0c6": {"dcdf4e7bb453"},  # limit
    "329d98fefb4a": {"13987288184f"},  # subjects
    "f61bc0ac05ab": {"b9203ee08a8b"},  # the paper's synthetic record
}


def read_truth(study: Study) -> dict[str, float] | None:
    """From the `.truth.json` file beside the observations, unless it describes other data."""
    file = study.truth_file
    if file is None:
        return None
    try:
        truth = dict(_as_column(study, *each) for each in json.loads(file.read_bytes()).items())
    except ValueError, TypeError, AttributeError:
        raise StudyError(f"{file.name} must be JSON with a number per parameter") from None
    described = _SHIPPED.get(digest(sorted(truth.items()))[:12])
    if described and not _state_digests(study.observations, study.coordinates or []) <= described:
        return None
    return truth


def _as_column(study: Study, name: str, value: float | str) -> tuple[str, float]:
    is_choice = isinstance(study.parameters.get(name), Categorical)
    return (indexed(name, str(value)), 1.0) if is_choice else (name, float(value))


def _state_digests(table: Table, coordinates: list[str]) -> set[str]:
    """Of the values alone, so that they do not depend on how the file is laid out or saved."""
    rows = read_observations(table.model_copy(update={"units": None, "scale": 1.0}), coordinates)
    states = rows.dropna(subset="value").groupby("state")["value"]
    return {digest([f"{value + 0.0:.6g}" for value in sorted(values)])[:12] for _, values in states}
