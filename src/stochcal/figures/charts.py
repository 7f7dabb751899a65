"""Figures with their captions, as PNG files and an index."""

import json
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from stochcal.core.atomic import atomic, replace_text
from stochcal.figures.style import RED, styled

INDEX = "index.json"


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its file."""
    title: str
    caption: str
    figure: Figure


def save_chart(chart: Chart, folder: Path, synthetic: bool = False) -> dict[str, str]:
    """Write the PNG file, and return its `file`, `title` and `caption`."""
    file = f"{chart.name}.png"
    with styled(), atomic(folder / file) as temporary:
        if synthetic:
            top = 1 - 0.1 / chart.figure.get_figheight()
            chart.figure.text(
                0.99, top, "Synthetic data", ha="right", va="top", color=RED, weight="bold"
            )
        chart.figure.savefig(temporary, metadata={"Software": None})
    caption = f"Synthetic data. {chart.caption}" if synthetic else chart.caption
    return {"file": file, "title": chart.title, "caption": caption}


def write_index(entries: list[dict[str, str]], folder: Path) -> list[Path]:
    """Of the saved charts. Files that only an earlier index named are removed."""
    earlier = read_index(folder) if (folder / INDEX).exists() else []
    write_json(entries, folder / INDEX)
    for file in {entry["file"] for entry in earlier} - {entry["file"] for entry in entries}:
        (folder / Path(file).name).unlink(missing_ok=True)
    return [folder / entry["file"] for entry in entries]


def read_index(folder: Path) -> list[dict[str, str]]:
    return json.loads((folder / INDEX).read_bytes())


def write_json(content: object, path: Path) -> None:
    replace_text(path, json.dumps(content, indent=1) + "\n")
