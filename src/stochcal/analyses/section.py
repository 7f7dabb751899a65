"""What an analysis gives."""

from dataclasses import dataclass

import pandas as pd

from stochcal.figures.charts import Chart


@dataclass(frozen=True)
class Section:
    title: str
    text: list[str]
    tables: dict[str, pd.DataFrame]
    """By the stem of each one's CSV file."""
    charts: list[Chart]
