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
    if_scattered: str | None = None
    """The method that takes its place for an ensemble whose runs share no grid."""
    calls_simulator: bool = False
    """Whether the sampler calls the simulator or its closed form, so that no run guides it."""

    @property
    def reads_scattered(self) -> bool | None:
        """Whether an ensemble is read as scattered runs; None leaves that to its tables."""
        return None if self.if_scattered else self.is_scattered


METHODS = {
    "emulator": Method(
        "surrogates.density.fit:best_surrogate",
        ("hyperparameters", "family"),
        has_basis=True,
        has_waves=True,
        if_scattered="koh",
    ),
    "published": Method("surrogates.published:fit_published", ("hyperparameters", "components")),
    "koh": Method("surrogates.koh:fit_koh", is_scattered=True),
    "direct": Method("surrogates.direct:prepare_direct", ("closed_form",), calls_simulator=True),
    "deterministic": Method("surrogates.emulator.fit:noiseless_emulator", has_basis=True),
}
