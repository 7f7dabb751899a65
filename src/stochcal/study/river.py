"""The built-in river simulator's section of a study."""

from pathlib import Path
from typing import Literal

from stochcal.study.base import Section
from stochcal.study.tables import Table


class RiverSimulator(Section):
    """Daily water temperature from air temperature."""

    builtin: Literal["river"]
    """Selects the river model."""
    air: Table
    """Daily air temperature."""
    model: Literal["lecture"] = "lecture"
    """The form of the model."""

    def input_files(self) -> list[Path]:
        return self.air.input_files()
