"""Find outputs that are blocks of independent repeats, such as the subjects of a trial."""

from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from stochcal.core.arrays import Floats, Integers

_FALSE_ALARM, _FEWEST_PAIRS = 1e-4, 50


def find_repeats(inputs: Floats, values: Floats, order: Integers) -> Integers:
    """Blocks × places: the most blocks that the runs cannot tell apart. One if there are none."""
    runs = len(values)
    ranks = np.searchsorted(np.sort(values, axis=None), values) / values.size
    design = np.linalg.qr(np.column_stack([np.ones(runs), inputs, inputs**2]))[0]
    for blocks in _candidates(order):
        if _are_alike(ranks[:, blocks], design) and _are_independent(ranks[:, blocks], inputs):
            return blocks
    return order[None]


def _candidates(order: Integers) -> Iterator[Integers]:
    for count in range(len(order), 1, -1):
        if len(order) % count == 0:
            yield order.reshape(count, -1)
            yield order.reshape(-1, count).T


def _are_alike(ranks: Floats, design: Floats) -> bool:
    """Differences between repeats must depend neither on θ nor on which blocks they are."""
    departures = ranks - ranks.mean(axis=1, keepdims=True)
    # Products of neighbours show a dependence that differs between blocks, or runs across them.
    neighbours = departures * np.roll(departures, 1, axis=2)
    across = (departures * np.roll(departures, 1, axis=1)).sum(axis=2, keepdims=True)
    tested = []
    for each in (ranks, (ranks - 0.5) ** 2, neighbours, across):
        contrast = (each - each.mean(axis=1, keepdims=True)).reshape(len(each), -1)
        size = np.sqrt((design**2).T @ contrast**2)
        tested.append(np.abs(design.T @ contrast)[size > 1e-9] / size[size > 1e-9])
    scores = np.concatenate(tested)
    return bool(len(scores) and scores.max() < -special.ndtri(_FALSE_ALARM / 2 / len(scores)))


def _are_independent(ranks: Floats, inputs: Floats) -> bool:
    """Two runs at one θ must not differ alike in all their blocks, as under a shared effect.

    With too few replicates, the closest settings stand for them.
    """
    distance, found = KDTree(inputs).query(inputs, 2)
    own = np.arange(len(inputs))
    other = np.where(found[:, 0] == own, found[:, 1], found[:, 0])
    paired = distance[:, 1] <= np.sort(distance[:, 1])[: 2 * _FEWEST_PAIRS][-1]
    differences = (ranks - ranks[other])[paired]
    products = (differences.sum(axis=1) ** 2 - (differences**2).sum(axis=1)).sum(axis=1)
    # Each pair comes about twice.
    return bool(
        products.sum() <= -special.ndtri(_FALSE_ALARM * 10) * np.sqrt(2 * products @ products)
    )
