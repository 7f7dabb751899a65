"""Write a benchmark's table into the docs, between the comments that bear its name."""

import re

import pandas as pd

from benchmarks.problems import ROOT


def show(table: pd.DataFrame, name: str) -> None:
    table = table.reset_index()
    rows = [table.columns, ["---"] * table.shape[1], *table.map(_cell).to_numpy()]
    lines = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    place = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    (page,) = (file for file in (ROOT / "docs").glob("*.md") if place.search(file.read_text()))
    page.write_text(place.sub(lambda found: f"{found[1]}\n{lines}\n{found[2]}", page.read_text()))


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
