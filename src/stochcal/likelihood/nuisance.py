"""The parameters of the observation model, and their default priors, which scale with the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.data.transforms import TRANSFORMS
from stochcal.likelihood.layout import Geometry
from stochcal.study.model import Study
from stochcal.study.observation import Discrepancy, Error, TermSize
from stochcal.study.priors import LogUniform, Prior

_DF, _DISPERSION = 4.0, LogUniform(low=0.2, high=1000)
# On the link's scale, δ may be this large however little the counts vary.
_LEAST_LINK_SCALE = 0.5

Values = Mapping[str, Floats]
DATA = "(data)"
"""If `Values` has this key, it holds other data for each row: batch × observations."""


@dataclass(frozen=True)
class Nuisance:
    """A parameter of the observation model: a fixed number, or one with a prior."""

    name: str
    setting: Prior | float
    power: float = 1
    """−1/2 where the setting is a precision, so that `of` gives an sd."""

    def of(self, values: Values) -> Floats:
        if isinstance(self.setting, float):
            return np.array([self.setting**self.power])
        return values[self.name] ** self.power


@dataclass(frozen=True)
class StateNuisances:
    discrepancy: Discrepancy
    spec: Error
    kappa: Nuisance
    error: Nuisance | None
    """None for counts, and where the observations give their sd."""
    relative: Nuisance | None
    df: Nuisance | None
    dispersion: Nuisance | None
    delta: Nuisance | None
    lengths: tuple[Nuisance, ...]
    periodic: Nuisance | None = None
    is_exact: bool = False
    """Whether there is no error. `error` then only keeps a Gaussian likelihood finite."""

    @property
    def priors(self) -> dict[str, Prior]:
        return {n.name: n.setting for n in self.every if not isinstance(n.setting, float)}

    @property
    def every(self) -> list[Nuisance]:
        of_error = self.error, self.relative, self.df, self.dispersion
        return [*filter(None, (self.kappa, *of_error, self.delta, *self.lengths, self.periodic))]


def data_scale(values: Floats, sd: Floats) -> float:
    """The sd of a state's observations, or what stands for it where they hardly vary."""
    variation = float(np.std(values)) if np.ptp(values) > 1e-14 * np.abs(values).max() else 0.0
    return max(variation, 3 * float(np.nan_to_num(np.median(sd)))) or abs(values[0]) / 3 or 1.0


def state_nuisances(
    study: Study, state: str, geometry: Geometry, values: Floats, sd: Floats, trials: Floats
) -> StateNuisances:
    discrepancy, spec = study.discrepancy_of(state), study.error_of(state)
    known, transform = bool(np.isfinite(sd).all()), study.transform_of(state)
    has_size = spec.sd or spec.precision or spec.family == "none"
    if known and (spec.is_of_counts or (has_size and state in study.error)):
        raise StudyError(f"`error` is set for {state!r}, whose observations already give their sd")
    if spec.relative and transform != "none":
        raise StudyError(f"give {state!r} a `relative` error or a `transform`, not both")
    typical_sd, scale = float(np.median(sd)) if known else np.inf, data_scale(values, sd)
    kappa = Nuisance(f"kappa_{state}", discrepancy.kappa if discrepancy.multiplicative else 1.0)
    error = (
        None if known or spec.is_of_counts else _size("error", state, spec, scale / 1e4, 3 * scale)
    )
    if is_exact := not known and spec.family == "none":
        # A Gaussian knows whole numbers only to within their rounding.
        is_whole = (values == values.round()).all() and np.abs(values).max() > 1
        error = Nuisance(
            f"error_sd_{state}",
            float(12**-0.5 if is_whole and transform == "none" else scale / 1e4),
        )
    if spec.is_of_counts:
        seen = TRANSFORMS[transform].back(values) * trials + 0.5
        odds = seen / (trials + 1 - seen) if spec.family == "binomial" else seen
        typical_sd, scale = np.median(seen) ** -0.5, max(np.log(odds).std(), _LEAST_LINK_SCALE)
    nuisances = partial(
        StateNuisances, discrepancy, spec, kappa, error, *_shapes(spec, state), is_exact=is_exact
    )
    if not discrepancy.additive:
        return nuisances(None, ())
    # δ may be too small to matter beside the error, or larger than the variation in the data.
    least = min(scale / 100, typical_sd / 10)
    lengths = tuple(
        Nuisance(
            f"discrepancy_length_{state}" + (f"_{axis}" if len(geometry.axes) > 1 else ""),
            discrepancy.length or _length_prior(places, span),
        )
        for axis, places, span in zip(
            geometry.axes, geometry.positions.T, geometry.spans, strict=True
        )
    )
    delta = _size("discrepancy", state, discrepancy, least, 2 * scale)
    if discrepancy.period is None:
        if discrepancy.seasonal or discrepancy.periodic_sd:
            raise StudyError("discrepancy: `seasonal` and `periodic_sd` need a `period`")
        return nuisances(delta, lengths)
    if len(geometry.axes) != 1:
        raise StudyError(
            f"discrepancy: a `period` needs one numeric or date coordinate, and {state!r} has "
            f"{len(geometry.axes)}"
        )
    periodic = _size("periodic", state, TermSize(sd=discrepancy.periodic_sd), least, 2 * scale)
    return nuisances(delta, lengths, periodic)


def _shapes(spec: Error, state: str) -> tuple[Nuisance | None, Nuisance | None, Nuisance | None]:
    """The relative error, the degrees of freedom and the dispersion, where the family has them."""
    is_dispersed = spec.family == "negative_binomial"
    return (
        Nuisance(f"relative_error_{state}", spec.relative) if spec.relative else None,
        Nuisance(f"df_{state}", spec.df or _DF) if spec.family == "student_t" else None,
        Nuisance(f"dispersion_{state}", spec.dispersion or _DISPERSION) if is_dispersed else None,
    )


def _size(term: str, state: str, size: TermSize, low: float, high: float) -> Nuisance:
    if size.precision is not None:
        return Nuisance(f"{term}_precision_{state}", size.precision, -0.5)
    return Nuisance(f"{term}_sd_{state}", size.sd or LogUniform(low=low, high=high))


def _length_prior(places: Floats, span: float) -> Prior:
    gaps = np.diff(np.unique(places))
    return LogUniform(low=min(float(np.median(gaps)) if len(gaps) else span, span / 10), high=span)
