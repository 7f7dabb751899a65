"""Put the observations in series, and sum up the past of each."""

from itertools import combinations

import numpy as np
from numba import njit

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.likelihood.layout import Layout

_MOST_CHANNELS, _LAGS, _MEMORY = 4, 3, 0.7
# Places in a series as short as this are told apart one by one.
_MOST_PLACES = 12


@stored("steps", "order series channel time")
class Steps:
    """The observations in the order in which they are predicted; all arrays are in that order."""

    order: Integers
    series: Integers
    channel: Integers
    """The states that move together in a series."""
    time: Floats

    @classmethod
    def of(cls, layout: Layout) -> Steps:
        series, channel, time = np.zeros((3, len(layout.points)))
        for number, geometry in enumerate(layout.states.values()):
            own = np.unique(geometry.along_axis.series, return_inverse=True)[1]
            if len(layout.states) <= _MOST_CHANNELS:
                series[geometry.rows], channel[geometry.rows] = own, number
            else:
                series[geometry.rows] = own + series.max() + 1
            if geometry.axes:
                column = layout.points[geometry.axes[-1]].iloc[geometry.rows]
                time[geometry.rows] = np.asarray(column.values).astype(float)
        order = np.lexsort((channel, time, series))
        steps = cls(order, series[order].astype(int), channel[order].astype(int), time[order])
        return steps if np.ptp(time) else steps.in_blocks(order[None])

    def in_blocks(self, blocks: Integers) -> Steps:
        """A series for each row of `blocks`. Its states stay channels if each has a past."""
        order, (count, length) = blocks.ravel(), blocks.shape
        place, series = np.argsort(self.order)[order], np.repeat(np.arange(count), length)
        channel, time = self.channel[place], self.time[place]
        if (np.diff(time[:length]) < 0).any() or not np.ptp(time[:length]):
            channel, time = 0 * channel, np.tile(np.arange(float(length)), count)
        return Steps(order, series, channel, np.tile(time[:length], count))

    def places(self) -> Floats:
        """Observations × features that say where each one is."""
        starts = np.flatnonzero(np.diff(self.series, prepend=-1))
        place = np.arange(len(self.series)) - np.repeat(
            starts, np.diff([*starts, len(self.series)])
        )
        gap = np.where(place > 0, np.diff(self.time, prepend=0), 0)
        columns = [self.time, np.log1p(place), gap, *(self.channel == self.kinds[1:, None])]
        if place.max() < _MOST_PLACES:
            columns += list(place == np.arange(place.max() + 1)[:, None])
        return np.column_stack(columns)

    @property
    def kinds(self) -> Integers:
        return np.arange(self.channel.max() + 1)

    def past(self, values: Floats) -> Floats:
        """Sets × observations × features of the earlier values, which are in this order.

        For each channel: three lags, a fading mean, the running total and the value at this same
        time. Then the differences of the totals, which are the stocks between flows.
        """
        found = _past(values, self.series, self.channel, self.time, len(self.kinds))
        totals = found[..., _LAGS + 1]
        stocks = [totals[..., [a]] - totals[..., [b]] for a, b in combinations(self.kinds, 2)]
        return np.concatenate([found.reshape(*values.shape, -1), *stocks], axis=-1)


@njit(cache=True, nogil=True)
def _past(values: Floats, series: Integers, channel: Integers, time: Floats, kinds: int) -> Floats:
    found = np.empty((*values.shape, kinds, _LAGS + 3), np.float32)
    state, seen = np.zeros((kinds, _LAGS + 3)), np.zeros(kinds, np.bool_)
    for each in range(len(values)):
        for row in range(values.shape[1]):
            if row == 0 or series[row] != series[row - 1]:
                state[:], seen[:] = 0, False
            elif time[row] != time[row - 1] or seen[channel[row]]:
                for kind in range(kinds):
                    if seen[kind]:
                        latest = state[kind, _LAGS + 2]
                        for lag in range(_LAGS - 1, 0, -1):
                            state[kind, lag] = state[kind, lag - 1]
                        state[kind, 0], state[kind, _LAGS + 2], seen[kind] = latest, 0, False
                        state[kind, _LAGS] += (1 - _MEMORY) * (latest - state[kind, _LAGS])
                        state[kind, _LAGS + 1] += latest
            for kind in range(kinds):
                for feature in range(_LAGS + 3):
                    found[each, row, kind, feature] = state[kind, feature]
            state[channel[row], _LAGS + 2], seen[channel[row]] = values[each, row], True
    return found
