"""Reduce the replicate means to a few components (Higdon et al. 2008).

    χ(θ) = origin + stretch × (centre + vectors w(θ) + truncation)

The origin is the run nearest the data. A compressed basis shrinks each distance r from it to
R asinh(r / R), so that outlying runs rule out their region and disturb no other. The stretch is
the factor that undoes this, and is 1 in the other bases.
"""

from functools import cached_property

import numpy as np

from stochcal.core.arrays import Flags, Floats
from stochcal.core.storage import stored
from stochcal.data.ensemble import Ensemble
from stochcal.parameters.space import design_scale
from stochcal.problem import Problem
from stochcal.study.methods import METHODS
from stochcal.surrogates.algebra import Folds, Outputs, principal_directions, ratio
from stochcal.surrogates.weighting import Weighting, fit_weighting

# Components are added until the rest would add less than this to the χ² of a held-out run.
TOLERANCE = 0.02
MOST_COMPONENTS = 60
# Or so many, since even a linear simulator needs a component for each parameter.
_PER_PARAMETER = 1.2
_HARMLESS = 0.1
_LOCAL_SHARE = 0.7
# Other bases are tried only if some run is this many times farther out than the typical one, or
# if the runs near the data span less than this share of some parameter's range.
_OUTLYING, _CLUSTERED = 3, 0.7


@stored(
    "basis",
    "kind kept weight origin radius centre vectors scores stretch dropped dropped_by_setting "
    "truncation_sd truncation_lag_one",
)
class Basis:
    kind: str
    """`whole`, `compressed` or `local`."""
    kept: Flags
    """The settings that it describes."""
    weight: Floats
    """Per output; the vectors are orthonormal once multiplied by it."""
    origin: Floats
    radius: float
    """The distance from the origin at which compression sets in; infinite for none."""
    centre: Floats
    vectors: Floats
    """Outputs × components."""
    scores: Floats
    """w at each kept setting."""
    stretch: Floats
    dropped: Floats
    """The χ² that a held-out run loses with 0, 1, 2 … components, simulator noise included."""
    dropped_by_setting: Floats
    truncation_sd: Floats
    truncation_lag_one: Floats
    """For each state, the lag-1 correlation of what the basis leaves out."""

    @property
    def lost(self) -> float:
        """The χ² that the truncation adds, per output."""
        return float(np.mean((self.truncation_sd * self.weight) ** 2))

    @cached_property
    def _centre_projection(self) -> tuple[Floats, float]:
        centre = self.weight * self.centre
        along = centre @ (self.weight[:, None] * self.vectors)
        return along, max(float(centre @ centre - along @ along), 0)

    def _compressed_distance(self, scores: Floats) -> Floats:
        along, across = self._centre_projection
        return np.sqrt(((scores + along) ** 2).sum(axis=1) + across)

    def _stretch(self, compressed_distance: Floats) -> Floats:
        relative = np.clip(compressed_distance / self.radius, 1e-9, 25)
        return np.sinh(relative) / relative

    def stretch_at(self, scores: Floats) -> Floats:
        if np.isinf(self.radius):
            return np.ones(1)
        return self._stretch(self._compressed_distance(scores))

    def distance_at(self, scores: Floats) -> Floats:
        """The weighted distance of these outputs from the origin."""
        return self._compressed_distance(scores) * self.stretch_at(scores)

    def distance_range(self, leading: Floats) -> Floats:
        """Bounds on `distance_at`, given the leading scores and others no larger than a run's."""
        (along, across), count = self._centre_projection, leading.shape[1]
        others = ((self.scores + along)[:, count:] ** 2).sum(axis=1).max()
        ends = np.sqrt(((leading + along[:count]) ** 2).sum(axis=1) + across + [[0], [others]])
        return ends * self._stretch(ends)


@stored("bases", "focus candidates")
class Bases:
    """The candidate bases; the emulator picks among them by cross-validation near the data."""

    weighting: Weighting
    candidates: tuple[Basis, ...]


def basis(problem: Problem, ensemble: Ensemble) -> Bases | None:
    """The candidate bases, or None for a method that has no use for them."""
    has_basis = METHODS[problem.method_for(ensemble)].has_basis
    return default_bases(problem.per_run, ensemble) if has_basis else None


def default_bases(problem: Problem, ensemble: Ensemble) -> Bases:
    ensemble = problem.prepare(ensemble).without_stray_replicates()
    outputs = Outputs.of(ensemble.grid)
    weighting = fit_weighting(ensemble, problem.observation_models(ensemble.grid), outputs)
    origin = ensemble.means[np.argmin(weighting.misfit)]
    offsets = (ensemble.means - origin) * weighting.weight
    distance = np.linalg.norm(offsets, axis=1)
    typical = float(np.median(distance))
    every = np.ones(len(distance), dtype=bool)
    near = (weighting.misfit <= np.quantile(weighting.misfit, _LOCAL_SHARE)) & (
        distance <= 5 * typical
    )
    inputs = design_scale(ensemble.settings, problem.space.logged)
    outlying = distance.max() > _OUTLYING * typical > 0
    enough = near.sum() >= 3 * inputs.shape[1] + 10
    clustered = enough and (inputs[near].std(axis=0) < _CLUSTERED * inputs.std(axis=0)).any()
    plans = [
        ("whole", every, np.inf, not outlying or distance.max() < 1e4 * typical),
        ("compressed", every, typical, outlying),
        ("local", near, np.inf, typical > 0 and enough and (outlying or clustered)),
    ]
    noise = _noise_of_means(ensemble, weighting.weight)
    most = max(MOST_COMPONENTS, round(_PER_PARAMETER * inputs.shape[1]))
    candidates = tuple(
        _reduce(kind, kept, weighting.weight, origin, radius, offsets[kept], noise, outputs, most)
        for kind, kept, radius, possible in plans
        if possible
    )
    return Bases(weighting, candidates)


def _noise_of_means(ensemble: Ensemble, weight: Floats) -> Floats:
    """For each setting, a weighted draw of the replicate noise that is in its mean."""
    if ensemble.replicates.max() == 1:
        return np.zeros((len(ensemble.settings), 1))
    first = np.unique(ensemble.setting_of_run, return_index=True)[1]
    deviation = (ensemble.values[first] - ensemble.means) * weight
    return deviation / np.sqrt(np.maximum(ensemble.replicates - 1, 1))[:, None]


def _reduce(
    kind: str,
    kept: Flags,
    weight: Floats,
    origin: Floats,
    radius: float,
    offsets: Floats,
    noise: Floats,
    outputs: Outputs,
    most: int,
) -> Basis:
    relative = np.maximum(np.linalg.norm(offsets, axis=1) / radius, 1e-9)
    stretch = relative / np.arcsinh(relative)
    rows = offsets / stretch[:, None]
    noise = np.broadcast_to(noise[kept] / stretch[:, None], rows.shape)
    precisions = _precision_weights(noise)
    centre = precisions @ rows
    rows -= centre
    span = principal_directions(rows * np.sqrt(precisions[:, None]), 4 * most)
    scores = rows @ span
    folds = Folds.of(scores, precisions, most)
    gain, noise_gain = folds.gain(folds.centred(scores)), folds.gain(noise @ span)
    rows, held_out = folds.centred(rows), folds.centred(scores)
    dropped = np.maximum(precisions @ (rows**2).sum(axis=1) - np.cumsum(np.append(0, gain)), 0)
    count = _component_count(gain, noise_gain, dropped)

    residual = rows - folds.project(held_out, count) @ span.T
    noise_left = noise - folds.project(noise @ span, count) @ span.T
    variance = precisions @ residual**2
    total = outputs.total(variance)
    excess = outputs.total(residual**2 - noise_left**2)
    # Replicate noise leaves the excess uncertain, and chance alone must not pass for truncation.
    chance = np.sqrt(
        2
        * precisions**2
        @ (outputs.total(noise_left**2) - precisions @ outputs.total(noise_left**2)) ** 2
    )
    beyond_noise = np.maximum(precisions @ excess - chance, 0)
    share = beyond_noise / np.where(total > 0, total, 1)
    matters = beyond_noise > _HARMLESS
    return Basis(
        kind,
        kept,
        weight,
        origin,
        radius,
        centre / weight,
        span[:, :count] / weight[:, None],
        _less_own_noise(scores[:, :count], precisions, noise),
        stretch,
        dropped,
        (residual**2).sum(axis=1) * stretch**2,
        np.sqrt(variance * share[outputs.state]) / weight,
        np.where(matters, outputs.lag_one(residual), 0),
    )


def _less_own_noise(scores: Floats, precisions: Floats, noise: Floats) -> Floats:
    """Shrink each setting's scores by the share that its own noise put there.

    That noise tilts the directions towards itself; no other θ would share the excess.
    """
    own = precisions * np.einsum("ji,ji->j", noise, noise)
    return scores * np.maximum(1 - ratio(own[:, None], precisions @ scores**2), 0)


def _precision_weights(noise: Floats) -> Floats:
    """Weights ∝ 1 / (a setting's noise variance + a typical one), to keep noise from the basis."""
    power = (noise**2).mean(axis=1)
    # One draw of a few outputs says too little about a setting's noise.
    typical = np.median(power) * (1 + 20 / noise.shape[1])
    precisions = 1 / (power + typical) if typical > 0 else np.ones(len(power))
    return precisions / precisions.sum()


def _component_count(gain: Floats, noise_gain: Floats, dropped: Floats) -> int:
    """Stop once little is dropped, or at the first three components that are mostly noise."""
    count = int((dropped[:-1] > TOLERANCE).sum())
    mostly_noise = np.append(gain < 1.4 * noise_gain, [True] * 3)
    floor = int(np.argmax(np.convolve(mostly_noise, [1, 1, 1], "valid") == 3))
    return max(min(count, floor), 1)
