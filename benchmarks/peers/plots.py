"""Where the comparisons' plots go."""

from matplotlib.figure import Figure

from benchmarks.problems import ROOT

FIGURES = ROOT / "docs" / "figures"


def save(figure: Figure, name: str) -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURES / f"{name}.png", dpi=110, metadata={"Software": None})
