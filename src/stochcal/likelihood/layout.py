"""Points placed on the simulator's grid and sorted, so that covariances have a cheap form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.data.grid import Located, axes, labels, positions


@dataclass(frozen=True, eq=False)
class Line:
    """Sorted points along one axis, in series that are independent of each other."""

    position: Floats
    series: Integers

    @cached_property
    def steps(self) -> tuple[Floats, Integers]:
        """The distinct gaps, and the index of each point's. A new series follows a gap of 1e30."""
        gaps = np.diff(self.position, prepend=0).astype(np.float32)
        gaps[np.diff(self.series, prepend=-1) != 0] = 1e30
        distinct, first, index = np.unique(gaps, return_index=True, return_inverse=True)
        # Gaps are matched in single precision, so that rounding does not make each one distinct.
        return np.where(distinct < 1e30, np.diff(self.position, prepend=0)[first], 1e30), index

    @cached_property
    def repeats(self) -> bool:
        return bool(self.steps[0][0] == 0)

    @cached_property
    def distances(self) -> Floats:
        apart = np.abs(self.position[:, None] - self.position)
        return np.where(self.series[:, None] == self.series, apart, 1e30)

    def reversed(self) -> Line:
        return Line(-self.position[::-1], self.series[::-1])


@dataclass(frozen=True)
class Geometry:
    """Where one state's points lie."""

    rows: slice
    axes: list[str]
    """The numeric and date coordinates along which the state's grid extends."""
    positions: Floats
    """Points × axes, measured from the grid's first corner."""
    spans: Floats
    group: Integers
    """The combination of labels."""
    along_grid: Line
    """The row of the grid at or just past each point, in the series of its nearest output."""
    behind: Floats
    """The interpolation weight, within that series, of the row before."""
    aside: Floats
    """The interpolation weight of the outputs in other series."""
    along_axis: Line
    """The same series, with positions in the units of that axis."""


def grid_series(grid: pd.DataFrame) -> Integers:
    """Number the *series*: consecutive rows in which only a state's last axis changes."""
    begins = _label_changes(grid)
    places = positions(grid, axes(grid))
    for rows in grid.groupby("state").indices.values():
        leading = places[rows][:, _extended(places[rows])][:, :-1]
        begins[rows[1:]] |= (np.diff(leading, axis=0) != 0).any(axis=1)
    return np.cumsum(begins.astype(int))


def _label_changes(grid: pd.DataFrame) -> Flags:
    codes = grid.groupby(["state", *labels(grid)], dropna=False).ngroup().to_numpy()
    return np.diff(codes, prepend=-1) != 0


def _extended(places: Floats) -> Flags:
    return np.ptp(places, axis=0) > 0


@dataclass(frozen=True)
class Layout:
    points: pd.DataFrame
    """Sorted; the index holds each row's original place."""
    interpolation: sparse.csr_array
    nearest: Integers
    states: dict[str, Geometry]

    @classmethod
    def of(cls, grid: pd.DataFrame, located: Located) -> Layout:
        names = axes(grid)
        nodes, places = positions(grid, names), positions(located.points, names)
        series, group = grid_series(grid), np.cumsum(_label_changes(grid).astype(int))
        upper, behind, aside = _neighbours(located, series)
        states, order, start = {}, [], 0
        for state, outputs in grid.groupby("state", sort=False).indices.items():
            own = np.flatnonzero(np.isin(located.nearest, outputs))
            if not len(own):
                continue
            extended = _extended(nodes[outputs])
            corners = nodes[outputs][:, extended]
            local = places[own][:, extended] - corners.min(axis=0)
            last = local[:, -1] if extended.any() else np.zeros(len(own))
            rank = np.lexsort((last, located.nearest[own]))
            nearest = located.nearest[own[rank]]
            states[str(state)] = Geometry(
                slice(start, start + len(own)),
                [name for name, kept in zip(names, extended, strict=True) if kept],
                local[rank],
                np.ptp(corners, axis=0),
                group[nearest],
                Line(_ascending(upper[own[rank]].astype(float), series[nearest]), series[nearest]),
                behind[own[rank]],
                aside[own[rank]],
                Line(_ascending(last[rank], series[nearest]), series[nearest]),
            )
            order.append(own[rank])
            start += len(own)
        rows = np.concatenate(order)
        points = located.points.reset_index(drop=True).iloc[rows]
        return cls(points, located.interpolation[rows], located.nearest[rows], states)

    @property
    def series(self) -> Integers:
        return np.concatenate([own.along_axis.series for own in self.states.values()])


def _neighbours(located: Located, series: Integers) -> tuple[Integers, Floats, Floats]:
    """Each point's upper output, and its weights on the one before and on other series."""
    weights, nearest = located.interpolation.tocoo(), located.nearest
    offset = weights.col - nearest[weights.row]
    own = series[weights.col] == series[nearest][weights.row]
    before, at, after = (
        np.bincount(weights.row, weights.data * (own & (offset == step)), len(nearest))
        for step in (-1, 0, 1)
    )
    along = before + at + after
    return (
        nearest + (after > 0),
        np.where(after > 0, at, before) / along,
        np.where(along < 1 - 1e-9, 1 - along, 0),
    )


def _ascending(position: Floats, series: Integers) -> Floats:
    """On a scattered grid, a point can lie behind the one that precedes it in its series."""
    if ((np.diff(position) >= 0) | (np.diff(series) != 0)).all():
        return position
    return pd.Series(position).groupby(series).cummax().to_numpy()
