"""The table of methods: what may stand for the simulator, and what each asks of a study."""

from dataclasses import dataclass
from typing import Literal

FamilyName = Literal["gaussian", "regression", "mixture", "network", "series", "guided"]


@dataclass(frozen=True)
class Method:
    fit: str
    """`module:function`, from the problem and the ensemble to a surrogate."""
    keys: tuple[str, ...] = ("hyperparameters",)
    """Those of a study that only some methods use."""
    has_basis: bool = False
    """Whether `fit` also takes the output of the `basis` stage."""
    has_waves: bool = False
    is_scattered: bool = False
    """Whether each run may have points of its own."""
    calls_simulator: bool = False
    """Whether the sampler calls the simulator or its closed form, so that no run guides it."""


METHODS = {
    "emulator": Method(
        "surrogates.density.fit:best_surrogate",
        ("hyperparameters", "family"),
        has_basis=True,
        has_waves=True,
    ),
    "published": Method("surrogates.published:fit_published", ("hyperparameters", "components")),
    "koh": Method("surrogates.koh:fit_koh", is_scattered=True),
    "direct": Method("surrogates.direct:prepare_direct", ("closed_form",), calls_simulator=True),
    "deterministic": Method("surrogates.emulator.fit:noiseless_emulator", has_basis=True),
}
