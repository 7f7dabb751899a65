"""The calibration parameters: their priors, their design scale and their constraint."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from stochcal.core.arrays import Flags, Floats
from stochcal.core.errors import StudyError
from stochcal.parameters.arguments import Arguments
from stochcal.parameters.blocks import Block, Generator
from stochcal.parameters.grouping import blocks_of
from stochcal.study.functions import UserFunction, describe
from stochcal.study.priors import Prior

# A prior with no bound is explored over its central 99%.
_TAIL = 0.005


def design_scale(theta: Floats | pd.DataFrame, logged: Flags) -> Floats:
    """θ on the scale of designs and emulators: its logarithm in the `logged` columns."""
    values = np.asarray(theta, float)
    return np.where(logged, np.log(np.maximum(values, 1e-300)), values)


def unwrapped(values: Floats, support: tuple[float, float], about: Floats) -> Floats:
    """Periodic values, each within half a period of the circular mean of those `about`."""
    low, period = support[0], support[1] - support[0]
    turns = np.angle(np.exp(2j * np.pi * (about - low) / period).mean()) / (2 * np.pi) % 1
    return values - period * np.round((values - low) / period - turns)


class Space:
    """Named priors, reached from independent standard normal variables. Points are rows.

    A choice and a whole's shares have a column for each part but the last, and a fixed value none.
    """

    def __init__(
        self,
        priors: Mapping[str, Any],
        constraint: UserFunction | None = None,
        domain: Callable[[Mapping[str, Floats]], Flags | bool] | None = None,
        blocks: Sequence[Block] | None = None,
    ) -> None:
        """`domain` says where the simulator is defined, given a column per parameter."""
        self.priors, self.domain, self.constraint = dict(priors), domain, constraint
        self.arguments = Arguments.of(priors)
        self._allows = constraint.load() if constraint else None
        self._arrange(blocks_of(priors) if blocks is None else blocks)

    def _arrange(self, blocks: Sequence[Block]) -> None:
        every = {name: own for block in blocks for name, own in block.marginals.items()}
        if len(every) < sum(len(block.marginals) for block in blocks):
            raise StudyError("two parameters, or a parameter and a prior's number, have one name")
        self.blocks, self.marginals, self.names = list(blocks), every, list(every)
        self.logged = np.array([own.logged for own in every.values()], dtype=bool)
        self.is_whole = np.array([own.is_whole for own in every.values()], dtype=bool)
        ends = np.cumsum([0, *(len(block.marginals) for block in blocks)])
        self.columns = [*map(slice, ends[:-1], ends[1:], strict=True)]
        """Those of each block."""
        for name, marginal in every.items():
            if not marginal.mass > 1e-100:
                raise StudyError(f"the bounds of {name!r} leave out the whole of its prior")

    def followed_by(self, priors: Mapping[str, Prior]) -> Space:
        """With further parameters, and no constraint."""
        other = copy.copy(self)
        other.priors, other.domain, other._allows = self.priors | dict(priors), None, None
        other._arrange([*self.blocks, *blocks_of(priors)])
        return other

    def from_normal(self, z: Floats) -> Floats:
        theta = np.empty_like(z)
        for block, columns in zip(self.blocks, self.columns, strict=True):
            theta[:, columns] = block.from_normal(z[:, columns])
        return theta

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        """Many z give one discrete value. With `rng` one is drawn; or else it is their middle."""
        pairs = zip(self.blocks, self.columns, strict=True)
        return np.hstack([block.to_normal(theta[:, columns], rng) for block, columns in pairs])

    def from_cube(self, unit: Floats) -> Floats:
        """From the unit cube: even on the design scale between two bounds, or else by quantile."""
        theta = self.from_normal(special.ndtri(_TAIL + (1 - 2 * _TAIL) * unit))
        for block, columns in zip(self.blocks, self.columns, strict=True):
            for at, own in enumerate(block.marginals.values(), columns.start):
                if own.is_ranged and type(block) is Block:
                    (low, high), u = own.support, unit[:, at]
                    even = low * (high / low) ** u if own.logged else low + (high - low) * u
                    theta[:, at] = np.clip(even, low, high)
        return theta

    def comparable(self, z: Floats, about: Floats) -> Floats:
        """Columns whose spread means something: unwrapped `about` some draws, and not discrete."""
        z, about = z[:, : len(self.names)], about[:, : len(self.names)]
        found = np.where(self.is_whole, z, design_scale(self.from_normal(z), self.logged))
        for at, own in enumerate(self.marginals.values()):
            if own.is_periodic:
                found[:, at] = unwrapped(found[:, at], own.support, self.from_normal(about)[:, at])
        return found

    def named(self, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """The columns, with the last part of each whole and the fixed values."""
        shape = np.shape(columns[self.names[0]])
        fixed = {name: np.full(shape, value) for name, value in self.arguments.fixed.items()}
        return {**columns, **self.arguments.remainders(columns), **fixed}

    @property
    def reported(self) -> list[str]:
        """The columns, and after each whole's its last part."""
        last = {group[-2]: [group[-1]] for group in self.arguments.sums}
        return [name for column in self.names for name in (column, *last.get(column, ()))]

    def allows(self, theta: Floats) -> Flags:
        allowed = self._obeys_constraint(theta)
        if self.domain is None:
            return allowed
        return allowed & self.domain(self.named(dict(zip(self.names, theta.T, strict=True))))

    def _obeys_constraint(self, theta: Floats) -> Flags:
        if self._allows is None or self.constraint is None:
            return np.ones(len(theta), dtype=bool)
        try:
            rows = (dict(zip(self.names, row, strict=True)) for row in theta.tolist())
            given = map(self.arguments, rows) if self.arguments.kinds else rows
            return np.array([bool(self._allows(row)) for row in given], dtype=bool)
        except Exception as error:
            cause = describe(error, self.constraint.input_files())
            raise StudyError(f"the constraint failed: {cause}") from error

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draws from the constrained prior."""
        found = np.empty((0, len(self.names)))
        for attempt in range(1, 10_000):
            theta = self.from_normal(rng.standard_normal((max(count, 2000), len(self.names))))
            found = np.vstack([found, theta[self.allows(theta)]])
            if len(found) >= count:
                break
            if attempt >= 10 and len(found) < 1e-3 * attempt * len(theta):
                equality = (
                    ". An equality cannot be a constraint: give parameters that sum to 1 "
                    "`prior: share`, or compute one from the others in the simulator"
                )
                raise StudyError(
                    f"the constraint allows {len(found)} of {attempt * len(theta):,} draws from "
                    "the priors: it is impossible, or the priors are far too wide for it"
                    + equality
                    * (not len(found))
                )
        return found[:count]

    def table(self, theta: Floats) -> pd.DataFrame:
        return pd.DataFrame(theta, columns=self.names)
