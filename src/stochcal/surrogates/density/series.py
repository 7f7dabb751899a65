"""One step ahead: p(y | θ) = Π p(y_t | the past, θ), with one network for a state's steps."""

from collections.abc import Callable, Iterator

import numpy as np

from stochcal.core.arrays import Floats, Integers
from stochcal.core.storage import stored
from stochcal.surrogates.density.examples import FOLDS
from stochcal.surrogates.density.history import Steps
from stochcal.surrogates.density.network import Cases, Network, Trainer
from stochcal.surrogates.density.polynomial import Polynomial
from stochcal.surrogates.density.regression import TESTED_SHARE, Neighbourhood
from stochcal.surrogates.density.scale import POWERS, Resolution, modulus

# Far runs teach the same dynamics, but lie beyond the reach of a guide.
_FAR_WEIGHT = 0.3


@stored("series_features", "steps resolution power typical")
class SeriesFeatures:
    """All in the order of the steps."""

    steps: Steps
    resolution: Resolution
    power: float
    typical: Floats
    """The runs' mean. It carries any forcing, and tells series apart where they differ."""

    def cases(self, inputs: Floats, values: Floats, means: Floats | None) -> Iterator[Cases]:
        """For each channel. `means` are those of one block, for each variant of each set."""
        steps, values = self.steps, values[:, self.steps.order]
        low, high = self.resolution.ends(values, self.power)
        past, places = steps.past(values / self.resolution.unit), steps.places()
        for kind in steps.kinds:
            own = steps.channel == kind
            where = np.column_stack([places[own], *_with_lag(self.typical[own])])
            fixed = [modulus(past[:, own], power) for power in POWERS.values()]
            fixed.append(np.broadcast_to(where, (len(values), *where.shape)))
            if means is None:
                varying = np.zeros((*inputs.shape[:2], own.sum(), 1), np.float32)
            else:
                changes = np.tile(means, len(own) // means.shape[2]) - self.typical
                misses = ((low + high)[:, None] / 2 - self.typical - changes)[..., own]
                lagged = [_lagged(misses, steps.series[own], lag) for lag in (1, 2)]
                varying = np.stack([*_with_lag(changes[..., own]), *lagged], axis=-1)
            ends = (end[:, None, own] for end in (low, high))
            yield Cases(varying, np.concatenate(fixed, axis=2, dtype=np.float32), inputs, *ends)


def _with_lag(series: Floats) -> tuple[Floats, Floats]:
    return series, np.roll(series, 1, axis=-1)


def _lagged(values: Floats, series: Integers, lag: int) -> Floats:
    """Zero at the start of each series."""
    has_past = (np.roll(series, lag) == series) & (np.arange(len(series)) >= lag)
    return np.roll(values, lag, axis=-1) * has_past


@stored("series", "features mean networks")
class Series:
    features: SeriesFeatures
    mean: Polynomial | None
    """Of each step, given θ alone: a guide where θ acts through a forcing or a season."""
    networks: tuple[Network, ...]

    def _cases(self, inputs: Floats, values: Floats) -> Iterator[tuple[Network, Cases]]:
        means = None
        if self.mean:
            means = self.mean.predict(np.concatenate(inputs))[0].reshape(*inputs.shape[:2], -1)
        return zip(self.networks, self.features.cases(inputs, values, means), strict=True)

    def log_probability(self, inputs: Floats, values: Floats) -> Floats:
        found = [each.log_probabilities(own) for each, own in self._cases(inputs, values)]
        total = np.concatenate(found, axis=2).sum(axis=2)
        return total + self.mean.discount(inputs) if self.mean else total

    def normal_scores(self, inputs: Floats, data: Floats) -> Floats:
        found = [each.normal_scores(own)[0] for each, own in self._cases(inputs[None], data[None])]
        steps = self.features.steps
        return np.hstack(found)[:, steps.order[steps.channel.argsort(kind="stable")].argsort()]


def series_fitter(
    near: Neighbourhood, steps: int, guided: bool = False
) -> Callable[[int, np.random.Generator], Series]:
    """A function of the fold to hold out."""
    examples, order = near.examples, near.examples.steps.order
    weight = examples.nearness(near.share if guided else TESTED_SHARE)
    weight = weight + (1e-9 if guided else _FAR_WEIGHT)
    typical = np.tile(np.average(near.ends.mean(axis=(0, 2)), 0, weight), len(examples.blocks))
    features = SeriesFeatures(examples.steps, examples.resolution.take(order), near.power, typical)
    means, held_out = [near.fit(fold).mean if guided else None for fold in range(FOLDS)], None
    if guided:  # A mean that had seen its own example would seem better than it is.
        every = np.array([mean.predict(examples.inputs)[0] for mean in means if mean])
        held_out = every[examples.fold, np.arange(len(weight))][:, None]
    cases = features.cases(examples.inputs[:, None], examples.values, held_out)
    # Counts stop at zero, where the network would have to undo a trend.
    has_trend = guided or not examples.resolution.is_counted
    trainers = [Trainer(own, weight, examples.runs, has_trend) for own in cases]

    def fit(fold: int, rng: np.random.Generator) -> Series:
        held, each = examples.fold == fold, 2 * steps // max(len(trainers), 2)
        return Series(features, means[fold], tuple(t.fit(held, each, rng) for t in trainers))

    return fit
