"""Bayesian calibration of slow, stochastic, multi-state simulators."""

from typing import TYPE_CHECKING, Any

from stochcal.core.errors import StudyError

if TYPE_CHECKING:
    from stochcal.api import Hooks, Inaccurate, NotConverged, Result, Unreliable, load, rivals, run

__version__ = "0.1.0"
__all__ = [
    "Hooks",
    "Inaccurate",
    "NotConverged",
    "Result",
    "StudyError",
    "Unreliable",
    "load",
    "rivals",
    "run",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, as NumPy and its kin would slow every command's start."""
    if name not in __all__:
        raise AttributeError(f"module 'stochcal' has no attribute {name!r}")
    from stochcal import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
