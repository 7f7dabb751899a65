"""The additive discrepancy δ as terms: a product of one correlation per axis, within each label."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from stochcal.arrays import Floats, Integers
from stochcal.likelihood.kernels import kernel
from stochcal.likelihood.layout import Geometry
from stochcal.likelihood.terms import Dense, Features, Process, Term

MOST_DENSE = 150
_MOST_FEATURES = 48
_LATTICE = 64
_LOG_LENGTHS = np.linspace(-8, 5, 131)


@dataclass(frozen=True)
class Field:
    """δ at some of a state's points. Its form is chosen by the number of observations."""

    geometry: Geometry
    correlation: str
    observed: int
    groups: Integers
    """The combinations of labels that have observations."""

    def terms(self, sd: Floats, lengths: Floats) -> list[Term]:
        """For an sd per member of the batch, and lengths of shape axes × batch."""
        shape, axes = kernel(self.correlation), len(lengths)
        has_exact_line = axes == 0 or (axes == 1 and self.correlation != "gaussian")
        if self.observed <= MOST_DENSE and not has_exact_line:
            return [
                Dense(sd, lambda batch, given: self._dense(lengths[:, batch], given), np.ones(1))
            ]
        if axes <= 1:
            return [
                Process(sd, self.geometry.along_axis, shape, lengths[0] if axes else np.ones(1))
            ]
        return self._smooth_and_rest(sd, lengths)

    def _dense(self, lengths: Floats, given: Integers) -> Floats:
        group = self.geometry.group
        matrix = (group[:, None] == group[given]).astype(float)
        for (values, index), length in zip(self._levels, lengths, strict=True):
            # Points share few levels of each axis, so correlations are found once per level.
            used, columns = np.unique(index[given], return_inverse=True)
            apart = np.abs(values[:, None] - values[used]) / length[:, None, None]
            matrix = (
                matrix * kernel(self.correlation).correlation(apart)[:, index[:, None], columns]
            )
        return matrix

    @cached_property
    def _levels(self) -> list[tuple[Floats, Integers]]:
        return [np.unique(column, return_inverse=True) for column in self.geometry.positions.T]

    def _smooth_and_rest(self, sd: Floats, lengths: Floats) -> list[Term]:
        """Cosines carry the slow variation; the rest is a process along each series of the grid."""
        spans = self.geometry.spans
        variances = np.ones((len(self._frequencies), lengths.shape[1]))
        for frequency, length, span in zip(self._frequencies.T, lengths, spans, strict=True):
            table, place = _cosine_variances(self.correlation), np.log(length / span)
            variances *= [np.interp(place, _LOG_LENGTHS, table[:, wave]) for wave in frequency]
        rest = sd * np.sqrt(np.maximum(1 - variances.sum(axis=0), 0))
        feature_sd = np.tile(np.sqrt(variances), (len(self.groups), 1))
        # Labels with no observations have no features, so the process carries their whole variance.
        amplitude = np.where(np.isin(self.geometry.group, self.groups)[:, None], rest, sd)
        return [
            Features(sd, self._cosines, feature_sd),
            Process(amplitude, self.geometry.along_axis, kernel("exponential"), lengths[-1]),
        ]

    @cached_property
    def _frequencies(self) -> Integers:
        axes = len(self.geometry.axes)
        waves = product(range(max(2, int(4096 ** (1 / axes)) // 2)), repeat=axes)
        ordered = sorted(
            waves, key=lambda wave: (np.prod(np.add(wave, 1) ** 0.5) + sum(wave), wave)
        )
        return np.array(ordered[: max(_MOST_FEATURES // len(self.groups), axes + 1)])

    @cached_property
    def _cosines(self) -> Floats:
        unit = self.geometry.positions / self.geometry.spans
        functions = _cosine(unit[:, None, :], self._frequencies).prod(axis=2)
        return np.hstack([functions * (self.geometry.group == g)[:, None] for g in self.groups])


def _cosine(unit: Floats, frequency: Integers) -> Floats:
    return np.where(frequency > 0, np.sqrt(2), 1) * np.cos(np.pi * frequency * unit)


@cache
def _cosine_variances(correlation: str) -> Floats:
    """The variance of each cosine's coefficient in a process on [0, 1]: lengths × frequencies."""
    unit = (np.arange(_LATTICE) + 0.5) / _LATTICE
    waves = _cosine(unit[:, None], np.arange(_LATTICE)) / _LATTICE
    apart = np.abs(unit[:, None] - unit) / np.exp(_LOG_LENGTHS)[:, None, None]
    return np.maximum((waves * (kernel(correlation).correlation(apart) @ waves)).sum(axis=1), 0)
