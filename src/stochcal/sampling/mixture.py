"""A mixture of Student-t distributions, fitted to a population and used to propose draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats, Integers

_EM_STEPS = 12
MOST_MIXED = 12
_CACHED_VALUES = 150_000
_SMALLEST_BATCH = 128


def log_sum_exp(values: Floats) -> Floats:
    """log Σ exp over the first axis, without SciPy's overhead per call."""
    top = np.maximum(values.max(axis=0), -1e300)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top).sum(axis=0))


@dataclass(frozen=True)
class Mixture:
    weights: Floats
    means: Floats
    factors: Floats
    """The lower Cholesky factor of each component's scale matrix."""

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @property
    def degrees_of_freedom(self) -> float:
        # Heavy tails waste most proposals in many dimensions.
        return 6 + self.dimension

    @cached_property
    def _whitener(self) -> Floats:
        """The matrix that takes (x − first mean, 1) to L_k⁻¹ (x − mean_k), for every k."""
        inverses = np.linalg.inv(self.factors)
        shifts = inverses @ (self.means[0] - self.means)[:, :, None]
        return np.concatenate([inverses, shifts], axis=2).reshape(-1, self.dimension + 1)

    def squared_distances(self, points: Floats) -> Floats:
        """Squared Mahalanobis distances from each component's mean, components × points."""
        offsets = np.vstack([(points - self.means[0]).T, np.ones(len(points))])
        white = (self._whitener @ offsets).reshape(*self.means.shape, -1)
        return np.einsum("kdn,kdn->kn", white, white)

    @cached_property
    def log_heights(self) -> Floats:
        log_volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.weights) - log_volume)[:, None]

    def _log_terms(self, distances: Floats) -> Floats:
        """The log density of each component, less a constant."""
        df = self.degrees_of_freedom
        return self.log_heights - (df + self.dimension) / 2 * np.log(1 + distances / df)

    def log_density(self, points: Floats) -> Floats:
        df, dimension = self.degrees_of_freedom, self.dimension
        constant = special.gammaln((df + dimension) / 2) - special.gammaln(df / 2)
        constant -= dimension / 2 * np.log(df * np.pi)
        size = max(_CACHED_VALUES // self.means.size, _SMALLEST_BATCH)
        batches = np.array_split(points, len(points) // size + 1)
        each = (log_sum_exp(self._log_terms(self.squared_distances(batch))) for batch in batches)
        return np.concatenate(list(each)) + constant

    def blend(self, other: Mixture, share: float) -> Mixture:
        return Mixture(
            np.append((1 - share) * self.weights, share * other.weights),
            np.vstack([self.means, other.means]),
            np.vstack([self.factors, other.factors]),
        )

    def _scatter(self, component: Integers, radius: Floats, rng: np.random.Generator) -> Floats:
        normal = rng.standard_normal((len(component), self.dimension)) * radius[:, None]
        for index, factor in enumerate(self.factors):
            chosen = component == index
            normal[chosen] = normal[chosen] @ factor.T
        return normal

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        component = rng.choice(len(self.weights), count, p=self.weights)
        df = self.degrees_of_freedom
        radius = np.sqrt(df / rng.chisquare(df, count))
        return self.means[component] + self._scatter(component, radius, rng)

    def step(self, points: Floats, rng: np.random.Generator) -> Floats:
        """A local move that leaves the mixture invariant, so it is accepted as a draw would be.

        Given the component and the t distribution's latent scale, it is a Crank-Nicolson step
        (Cotter et al. 2013) of random length.
        """
        count, df = len(points), self.degrees_of_freedom
        distances = self.squared_distances(points)
        terms = self._log_terms(distances)
        component = (terms + rng.gumbel(size=terms.shape)).argmax(0)
        squares = df + distances[component, np.arange(count)]
        radius = np.sqrt(squares / rng.chisquare(df + self.dimension, count))
        length = np.exp(rng.uniform(-2.5, 0, count))
        centres = self.means[component]
        kept = np.sqrt(1 - length**2)[:, None] * (points - centres)
        return centres + kept + self._scatter(component, length * radius, rng)


def fit_mixture(
    points: Floats,
    most_components: int,
    rng: np.random.Generator,
    weights: Floats | None = None,
    points_each: int = 20,
) -> Mixture:
    """A mixture along the least Gaussian directions, and one shared shape along the rest.

    There is a component for every `points_each` points per mixed direction, at most.
    """
    weights, dimension = np.ones(len(points)) if weights is None else weights, points.shape[1]
    # Scaled to sum to the effective number of points.
    weights = weights * weights.sum() / (weights @ weights)
    count, centre = weights.sum(), np.average(points, axis=0, weights=weights)
    covariance = np.atleast_2d(np.cov(points.T, aweights=weights))
    root = np.linalg.cholesky(covariance + np.diag(1e-10 * np.diag(covariance) + 1e-24))
    white = np.linalg.solve(root, (points - centre).T).T
    mixed = min(dimension, MOST_MIXED)
    rotation = _by_non_normality(white, weights) if mixed < dimension else np.eye(dimension)
    components = int(np.clip(count // (points_each * mixed), 1, most_components))
    leading = _expectation_maximisation(white @ rotation[:, :mixed], weights, components, rng)
    factors = np.tile(np.eye(dimension), (len(leading.weights), 1, 1))
    factors[:, :mixed, :mixed] = leading.factors
    back = root @ rotation
    factors = back @ factors
    return Mixture(
        leading.weights,
        centre + leading.means @ back[:, :mixed].T,
        np.linalg.cholesky(factors @ factors.transpose(0, 2, 1)),
    )


def _by_non_normality(white: Floats, weights: Floats) -> Floats:
    """Orthogonal directions, in descending order of their third and fourth cumulants."""
    white, dimension = white.astype(np.float32), white.shape[1]  # They need only be rough.
    weighted = np.multiply(white.T, weights / weights.sum(), order="C", dtype=np.float32)
    skew = np.hstack([(weighted * column) @ white for column in np.ascontiguousarray(white.T)])
    kurtosis = (weighted * (white**2).sum(axis=1)) @ white
    kurtosis -= (dimension + 2) * np.eye(dimension)
    return np.linalg.eigh((skew @ skew.T + kurtosis @ kurtosis / 4).astype(float))[1][:, ::-1]


def _expectation_maximisation(
    white: Floats, weights: Floats, components: int, rng: np.random.Generator
) -> Mixture:
    """Both steps are linear in the products of coordinates, so each is one matrix product."""
    shares, size = _initial_responsibilities(white, components, rng), white.shape[1] + 1
    padded, (rows, columns) = np.vstack([white.T, np.ones(len(white))]), np.triu_indices(size)
    products, twice = padded[rows] * padded[columns], 1 + (rows != columns)
    for left in reversed(range(_EM_STEPS if components > 1 else 1)):
        shares *= weights
        shares = shares[shares.sum(axis=1) > 1]
        sums = np.empty((len(shares), size, size))
        sums[:, rows, columns] = sums[:, columns, rows] = shares @ products.T
        mixture = _maximise(sums, np.vecdot(shares, shares))
        if left:
            inverses = np.linalg.inv(mixture.factors)
            whiteners = np.concatenate([inverses, -inverses @ mixture.means[..., None]], axis=2)
            forms = (whiteners.mT @ whiteners)[:, rows, columns] * (-twice / 2)
            forms[:, -1:] += mixture.log_heights
            shares = forms @ products
            shares -= shares.max(axis=0)
            shares = np.exp(np.maximum(shares, -60, out=shares), out=shares)
            shares /= shares.sum(axis=0)
    return mixture


def _initial_responsibilities(scaled: Floats, components: int, rng: np.random.Generator) -> Floats:
    """Components × points: 1 at each point's nearest centre, with centres from k-means++."""
    distances = [cdist([rng.choice(scaled)], scaled, "sqeuclidean")[0]]
    for _ in range(components - 1):
        gap = np.min(distances, axis=0) + 1e-12
        distances.append(cdist([rng.choice(scaled, p=gap / gap.sum())], scaled, "sqeuclidean")[0])
    return np.eye(components)[np.argmin(distances, axis=0)].T


def _maximise(sums: Floats, squared_shares: Floats) -> Mixture:
    """From each component's weighted sum of (x, 1)(x, 1)ᵀ."""
    counts, dimension = sums[:, -1, -1], sums.shape[1] - 1
    means, unit = sums[:, -1, :-1] / counts[:, None], np.eye(dimension)
    scatter = sums[:, :-1, :-1] - sums[:, :-1, -1:] * means[:, None]
    # Small components borrow their shape from the rest, in logs, so that thin ones stay thin.
    root = np.linalg.cholesky(scatter.sum(axis=0) / counts.sum() + 1e-10 * unit)
    whitener, ess = np.linalg.inv(root), (counts**2 / squared_shares)[:, None]
    sizes, directions = np.linalg.eigh(whitener @ scatter @ whitener.T / counts[:, None, None])
    sizes, borrowed = sizes.clip(0), dimension / 3
    sizes = (ess * sizes + borrowed * (sizes.mean(axis=1)[:, None] + 1e-4)) / (ess + borrowed)
    factors = root @ directions * sizes[:, None] ** (ess / (ess + dimension) / 2)[:, None]
    return Mixture(counts / counts.sum(), means, np.linalg.cholesky(factors @ factors.mT))
