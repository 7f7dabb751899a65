"""Groups of columns of θ that are independent of the rest, as maps from standard normals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.parameters.distributions import Distribution, Empirical, Marginal, Whole, marginal_of
from stochcal.study.parameters import Categorical, PerExperiment
from stochcal.study.priors import Beta, Prior

type Generator = np.random.Generator | None


def indexed(name: str, label: str) -> str:
    """The column of one choice, or of one experiment's value."""
    return f"{name}[{label}]"


@dataclass
class Block:
    """Its columns are independent unless a subclass ties them. Points are rows."""

    marginals: dict[str, Marginal]

    def from_normal(self, z: Floats) -> Floats:
        pairs = zip(self.marginals.values(), z.T, strict=True)
        return np.column_stack([marginal.from_normal(column) for marginal, column in pairs])

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        pairs = zip(self.marginals.values(), theta.T, strict=True)
        return np.column_stack([marginal.to_normal(column, rng) for marginal, column in pairs])


class Correlated(Block):
    """A Gaussian copula."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        super().__init__({name: marginal_of(prior) for name, prior in priors.items()})
        names, matrix = list(priors), np.eye(len(priors))
        for row, prior in enumerate(priors.values()):
            for other, value in prior.correlation.items():
                matrix[row, names.index(other)] = matrix[names.index(other), row] = value
        if np.linalg.eigvalsh(matrix)[0] < 1e-12:
            raise StudyError(f"the correlations among {', '.join(names)} contradict each other")
        self.root = np.linalg.cholesky(matrix)

    def from_normal(self, z: Floats) -> Floats:
        return super().from_normal(z @ self.root.T)

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        return np.linalg.solve(self.root, super().to_normal(theta, rng).T).T


class Shares(Block):
    """A Dirichlet prior by stick-breaking. The last share is what is left, and has no column."""

    def __init__(self, concentrations: Mapping[str, float]) -> None:
        names, sizes = list(concentrations)[:-1], np.array([*concentrations.values()])
        later = sizes.sum() - sizes.cumsum()
        super().__init__(
            {
                n: Distribution(Beta(a=a, b=sizes.sum() - a))
                for n, a in zip(names, sizes, strict=False)
            }
        )
        self.breaks = Block(
            {n: Distribution(Beta(a=a, b=b)) for n, a, b in zip(names, sizes, later, strict=False)}
        )

    def from_normal(self, z: Floats) -> Floats:
        breaks = self.breaks.from_normal(z)
        breaks[:, 1:] *= np.cumprod(1 - breaks[:, :-1], axis=1)
        return breaks

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        left = 1 - theta.cumsum(axis=1) + theta
        return self.breaks.to_normal(theta / np.maximum(left, 1e-300))


class Choice(Block):
    """An indicator for each choice but the last. The first z that passes its threshold decides."""

    def __init__(self, name: str, prior: Categorical) -> None:
        super().__init__({indexed(name, choice): Whole(0, 1) for choice in prior.choices[:-1]})
        weights = np.array(prior.weights or np.ones(len(prior.choices)))
        self.passed_over = 1 - (weights / weights[::-1].cumsum()[::-1])[:-1]

    def from_normal(self, z: Floats) -> Floats:
        passes = special.ndtr(z) > self.passed_over
        return 1.0 * (passes & (passes.cumsum(axis=1) == 1))

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        is_idle = theta.cumsum(axis=1) - theta > 0
        low = np.where(theta > 0, self.passed_over, 0)
        high = np.where((theta > 0) | is_idle, 1, self.passed_over)
        return special.ndtri(rng.uniform(low, high) if rng else (low + high) / 2)


class Hierarchy(Block):
    """The numbers of a family, and then a value from it for each experiment."""

    def __init__(self, name: str, prior: PerExperiment, experiments: Sequence[str]) -> None:
        self.prior, self.count = prior, len(prior.hyperpriors)
        self.numbers = Block({f"{name}_{k}": marginal_of(v) for k, v in prior.hyperpriors.items()})
        z = np.random.default_rng(0).standard_normal((20_000, self.count + 1))
        family = self.family(self.numbers.from_normal(z[:, :-1]))
        self.own = Empirical(family.from_normal(z[:, -1:]), family.support, family.logged)
        """Of any one experiment's value."""
        own = {indexed(name, each): self.own for each in experiments}
        super().__init__(self.numbers.marginals | own)

    def family(self, numbers: Floats) -> Distribution:
        columns = dict(zip(self.prior.hyperpriors, numbers.T[..., None], strict=True))
        return Distribution(self.prior.family, columns)

    def from_normal(self, z: Floats) -> Floats:
        numbers = self.numbers.from_normal(z[:, : self.count])
        return np.hstack([numbers, self.family(numbers).from_normal(z[:, self.count :])])

    def to_normal(self, theta: Floats, rng: Generator = None) -> Floats:
        numbers, own = np.hsplit(theta, [self.count])
        with np.errstate(invalid="ignore", over="ignore"):
            return np.hstack(
                [self.numbers.to_normal(numbers, rng), self.family(numbers).to_normal(own)]
            )


@dataclass
class Levels(Block):
    """Known inputs, which take the values of one experiment or another. The first z picks it."""

    rows: Floats

    def from_normal(self, z: Floats) -> Floats:
        return self.rows[Whole(0, len(self.rows) - 1).from_normal(z[:, 0]).astype(int)]
