"""Cut a grid of any shape into a few panels, each with one horizontal axis."""

from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from stochcal.analyses.checks.diagnostics import Diagnostics, evenly_spaced
from stochcal.core.arrays import Integers
from stochcal.data import grid as grids
from stochcal.data.tables import DEFAULT_STATE
from stochcal.data.tables.keys import shown
from stochcal.data.tables.names import CENSORED, TRIALS
from stochcal.figures.style import INK, label, name_ticks

_MOST_POINTS = 1500
_OBSERVED = ["value", "sd", CENSORED, TRIALS]


@dataclass(frozen=True)
class Slice:
    state: str
    title: str
    rows: Integers
    """Of the grid, thinned if they are many."""
    x: np.ndarray
    axis: str
    names: list[str] | None
    """Of the points, if they lie along no numeric axis."""
    observed: pd.DataFrame
    """`x`, `value`, `sd`, the side of a limit and the trials, in the user's units."""
    is_projected: bool = False
    """Whether the points differ in other coordinates too, as scattered sites do."""

    @property
    def joined(self) -> bool:
        return self.names is None and not self.is_projected

    def frame(self, axes: Axes, title: str | None = None) -> None:
        room = int(axes.get_position().width * 110)
        axes.set_title(label(self.title, room + 6) if title is None else title)
        axes.set_xlabel(label(self.axis, room))
        if self.names is not None:
            name_ticks(axes, self.x.tolist(), self.names, int(1.3 * room))
            axes.set_xlim(self.x[0] - 0.5, self.x[-1] + 0.5)
        elif self.x.dtype.kind == "M":
            locator = dates.AutoDateLocator(minticks=2, maxticks=max(room // 9, 5))
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))

    @property
    def values(self) -> np.ndarray:
        """As the simulator gives them, so a binomial's counts are shares."""
        return (self.observed["value"] / self.observed[TRIALS].fillna(1)).to_numpy()

    def draw_data(self, axes: Axes, as_counts: bool = False) -> None:
        if self.observed.empty:
            return
        x, value, sd, side = (
            self.observed[name].to_numpy() for name in ("x", "value", "sd", CENSORED)
        )
        value, side = value if as_counts else self.values, np.nan_to_num(side)
        for mark, own, name in (("v", side < 0, "below a limit"), ("^", side > 0, "above a limit")):
            if own.any():
                axes.plot(x[own], value[own], mark, color=INK, markersize=4, mfc="none", label=name)
        x, value, sd = x[side == 0], value[side == 0], sd[side == 0]
        if few := len(x) <= 100:
            axes.vlines(x, value - 1.96 * sd, value + 1.96 * sd, color=INK, linewidth=0.7)
        axes.plot(x, value, "o", color=INK, markersize=3 if few else 1.2, mew=0, label="observed")


def slices(
    diagnostics: Diagnostics, most: int, grid: pd.DataFrame | None = None
) -> tuple[list[Slice], str]:
    """The best-observed slices, each state in turn, and what a caption must say of the choice."""
    grid = (diagnostics.outcome.ensemble.grid if grid is None else grid).reset_index(drop=True)
    located = grids.locate(grid, diagnostics.outcome.problem.observations)
    seen = np.bincount(located.nearest, minlength=len(grid))
    scattered = diagnostics.outcome.ensemble.is_scattered
    by_state = [
        sorted(_cut(own, scattered), key=lambda cut: -seen[cut[0]].sum())
        for _, own in grid.groupby("state", sort=False)
    ]
    turns = [cut for cut in chain.from_iterable(zip_longest(*by_state)) if cut]
    chosen = islice(sorted(turns, key=lambda cut: not seen[cut[0]].any()), most)
    in_order = sorted(chosen, key=lambda cut: (not seen[cut[0]].any(), cut[0][0]))
    made = [_slice(grid, located, *cut) for cut in in_order]
    note = f" Shown: {most} of {len(turns):,} series, observed first." if len(turns) > most else ""
    if any(each.is_projected for each in made):
        note += " The sites are scattered, and are drawn against each coordinate in turn."
    elif len(grids.axes(grid)) > 1:
        note += " An observation between series is drawn on the nearest."
    return made, note


def _cut(own: pd.DataFrame, scattered: bool) -> list[tuple[Integers, list[str], str | None]]:
    """One state's series: their rows, the coordinates that each holds fixed, and their axis."""
    along, words = (
        [name for name in names if own[name].nunique() > 1]
        for names in (grids.axes(own), grids.labels(own))
    )
    rows, fixed = own.index.to_numpy(), [*words, *along[:-1]]
    groups = list(own.groupby(fixed).indices.values()) if fixed else [np.arange(len(own))]
    if scattered and len(along) > 1 and len(own) < 2 * len(groups):
        groups = list(own.groupby(words).indices.values()) if words else [np.arange(len(own))]
        return [(rows[group], words, axis) for group in groups for axis in along]
    if not along or len(own) < 2 * len(groups):
        return [(rows, [*words, *along], None)]
    return [(rows[group], fixed, along[-1]) for group in groups]


def _slice(
    grid: pd.DataFrame, located: grids.Located, rows: Integers, keys: list[str], axis: str | None
) -> Slice:
    state, inside = grid["state"].iloc[rows[0]], np.isin(located.nearest, rows)
    points, kept = located.points[inside], evenly_spaced(len(rows), _MOST_POINTS)
    title = [] if state == DEFAULT_STATE else [state]
    if axis is None:
        cells = grid[keys].iloc[rows[kept]].to_numpy(object)
        names = [", ".join(map(_word, row)) for row in cells]
        observed = points.reindex(columns=_OBSERVED).assign(
            x=np.searchsorted(rows, located.nearest[inside])
        )
        return Slice(state, "".join(title), rows[kept], kept, ", ".join(keys), names, observed)
    title += [f"{key} = {_word(grid[key].iloc[rows[0]])}" for key in keys]
    x = grid[axis].to_numpy()[rows[kept]]
    observed = points.reindex(columns=_OBSERVED).assign(x=points[axis])
    is_projected = bool((grid.iloc[rows].drop(columns=axis).nunique() > 1).any())
    return Slice(state, ", ".join(title), rows[kept], x, axis, None, observed, is_projected)


def _word(cell: object) -> str:
    return (
        cell if isinstance(cell, str) else f"{cell:.5g}" if isinstance(cell, float) else shown(cell)
    )
