"""Checks of whether the error's family and its default priors suit the data."""

import numpy as np
from scipy import ndimage

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import Finding, counted, listing, quoted
from stochcal.core.arrays import Floats

# In robust sds from its neighbours. With an sd from a dozen values, chance gives this once in
# 1,000.
_WILD = 8
_FEWEST, _NEIGHBOURS, _FEW_WILD = 8, 5, 0.05
_SD_PER_MAD = 1.4826
_SMALL_COUNT, _MANY_SMALL = 5, 0.25
# With so few observations to spare, or an sd that is this many times unsure, its prior decides.
_SPARE, _UNSURE = 4, 10


def wildness(diagnostics: Diagnostics) -> Floats:
    """How far each lone outlier is from its neighbours, in robust sds; 0 for all else.

    An estimated δ or error would grow to hide it, so neither sets the scale.
    """
    model, fit = diagnostics.posterior.model, diagnostics.fit
    found = np.zeros(len(model.values))
    for _, state, rows in model.by_state():
        own = state.nuisances
        if not (own.spec.family == "normal" and len(state.sd) >= _FEWEST):
            continue
        sd = np.sqrt(fit.error_variance[rows] + fit.noise_variance[rows])
        scores = fit.residual[rows] / sd
        # At an end the median is of the nearest few, and so is not led by the end itself.
        usual = ndimage.median_filter(scores, _NEIGHBOURS, mode="mirror")
        steps = np.abs(np.diff(scores)) / np.sqrt(2)
        local = ndimage.median_filter(
            np.append(steps, steps[-1]), 2 * _NEIGHBOURS + 1, mode="mirror"
        )
        is_estimated = own.error and not isinstance(own.error.setting, float)
        scale = np.maximum(
            _SD_PER_MAD * np.maximum(local, np.median(steps)), 1e-3 if is_estimated else 1
        )
        sizes = np.abs(scores - usual) / scale
        is_wild = (sizes > _WILD) & (np.abs(scores) > _WILD / 2 * scale)
        if is_wild.sum() <= max(1, _FEW_WILD * len(scores)):
            found[rows] = sizes * is_wild
    return found


def wild_observation(diagnostics: Diagnostics) -> Finding | None:
    if diagnostics.has_other_families or not (sizes := wildness(diagnostics)).any():
        return None
    worst = np.argsort(-sizes)[: np.count_nonzero(sizes)]
    places = [f"{diagnostics.place(at)}, by {sizes[at]:.0f} sds" for at in worst]
    return Finding(
        "outlier",
        "warning",
        "An observation is wild" if len(worst) == 1 else f"{len(worst)} observations are wild",
        f"Far from both the fit and the neighbouring values: {listing(places)}. A normal error "
        "must stretch to cover this, which moves or widens the estimates.",
        "Check the value. If it is a mistake, remove it. If such values happen, set "
        "`error: {family: student_t}`, which gives them little weight.",
        "residuals",
    )


def small_counts(diagnostics: Diagnostics) -> Finding | None:
    """A simulator that gives counts itself has their noise already."""
    model, ensemble, found = diagnostics.posterior.model, diagnostics.outcome.ensemble, []
    values = model.in_users_units(model.values[:, None])[:, 0]
    for name, state, rows in model.by_state():
        own, runs = values[rows], ensemble.values[:, ensemble.grid["state"] == name]
        is_counted = (
            np.allclose(own, own.round(), rtol=1e-9) and own.min() >= 0 and len(own) >= _FEWEST
        )
        small = np.count_nonzero(own < _SMALL_COUNT - 0.5)
        is_normal = state.nuisances.spec.family in ("normal", "student_t")
        if is_normal and is_counted and small > _MANY_SMALL * len(own) and (runs % 1 > 0).any():
            found.append(f"{small:,} of {len(own):,} in {quoted(name)}")
    if not found:
        return None
    return Finding(
        "counts",
        "warning",
        "Small counts are given a continuous error",
        f"The observations are whole numbers, and many are under {_SMALL_COUNT}: {listing(found)}. "
        "The scatter of counts is skewed and grows with their mean, so this error weighs them "
        "wrongly.",
        "Set `error: {family: poisson}`, or `negative_binomial` if they scatter more than that.",
        "residuals",
    )


def few_observations(diagnostics: Diagnostics) -> Finding | None:
    model, found = diagnostics.posterior.model, []
    values = diagnostics.posterior.split(diagnostics.draws.to_numpy())[1]
    spare = len(model.values) - diagnostics.theta.shape[1]
    for name, state, _ in model.by_state():
        own, spec = state.nuisances, state.nuisances.discrepancy
        defaults = [
            nuisance
            for nuisance, given in ((own.error, own.spec), (own.delta, spec))
            if nuisance and nuisance.name in values and not (given.sd or given.precision)
        ]
        if not defaults or min(spare, len(state.sd)) > _SPARE:
            continue
        stated = 0 if own.error else np.median(state.sd) ** 2
        size = np.sqrt(np.nan_to_num(stated) + sum(each.of(values) ** 2 for each in defaults))
        low, high = np.quantile(size, [0.025, 0.975])
        if high > _UNSURE * low:
            found.append(
                f"{quoted(name)}, with {counted(len(state.sd), 'observation')}: {low:.2g} to "
                f"{high:.2g}"
            )
    if not found:
        return None
    return Finding(
        "few observations",
        "warning",
        "The default priors of the error and the discrepancy set the width",
        f"The data are too few to tell their size, whose 95% interval is, for {listing(found)}. "
        "Other priors for them would give other intervals.",
        "Give the observations their `sd`, and the `discrepancy` an `sd` or `none`, from what "
        "you know.",
        "marginals",
    )
