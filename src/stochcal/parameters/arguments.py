"""Between the columns of θ, which are numbers, and the parameters that a simulator is given."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.parameters.blocks import indexed
from stochcal.study.parameters import Categorical, Share, Value
from stochcal.study.priors import Integer


@stored("arguments", "names fixed whole choices shares")
class Arguments:
    names: list[str]
    fixed: dict[str, Value]
    whole: list[str]
    choices: dict[str, list[str]]
    shares: list[list[str]]
    """Those of each whole."""

    @classmethod
    def of(cls, parameters: Mapping[str, object]) -> Arguments:
        items, wholes = (
            parameters.items(),
            {p.of for p in parameters.values() if isinstance(p, Share)},
        )
        return cls(
            list(parameters),
            {name: p for name, p in items if isinstance(p, int | float | str)},
            [name for name, p in items if isinstance(p, Integer)],
            {name: list(p.choices) for name, p in items if isinstance(p, Categorical)},
            [[n for n, p in items if isinstance(p, Share) and p.of == of] for of in sorted(wholes)],
        )

    @property
    def kinds(self) -> list[object]:
        """All that makes them other than the columns themselves; empty if nothing does."""
        parts = sorted(self.fixed.items()), sorted(self.whole), self.choices, self.shares
        return [*parts] if any(parts) else []

    @property
    def columns(self) -> list[str]:
        """Of θ, in the order of the parameters."""
        left_out = {*self.fixed, *(group[-1] for group in self.sums)}
        each = ([indexed(n, c) for c in self.choices.get(n, ())] or [n] for n in self.names)
        return [column for own in each for column in own if column not in left_out]

    @property
    def sums(self) -> list[list[str]]:
        """Groups of quantities that sum to 1. The last of each is no column."""
        indicators = ([indexed(n, c) for c in choices] for n, choices in self.choices.items())
        return [*indicators, *self.shares]

    def remainders[T: (float, Floats)](self, columns: Mapping[str, T]) -> dict[str, T]:
        return {
            group[-1]: np.maximum(1 - sum(columns[name] for name in group[:-1]), 0)
            for group in self.sums
        }

    def __call__(self, row: Mapping[str, float]) -> dict[str, Value]:
        """What the simulator is given at one setting."""
        if not self.kinds:
            return dict(row)
        row = {**row, **{name: float(value) for name, value in self.remainders(row).items()}}
        found: dict[str, Value] = {**row, **self.fixed, **{n: round(row[n]) for n in self.whole}}
        for name, choices in self.choices.items():
            found[name] = max(choices, key=lambda choice: row[indexed(name, choice)])
        # With experiments, a study's own row has columns such as `effect[A]` for some names.
        is_whole_run = all(name in found for name in self.names)
        return {name: found[name] for name in self.names} if is_whole_run else found

    def table(self, settings: pd.DataFrame) -> pd.DataFrame:
        """The settings as the simulator is given them."""
        if not self.kinds:
            return settings
        return pd.DataFrame(map(self, settings.to_dict("records")), columns=self.names)
