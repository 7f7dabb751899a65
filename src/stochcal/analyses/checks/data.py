"""Checks of the simulator against the observations."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.errors import wildness
from stochcal.analyses.checks.finding import Finding, listing, quoted
from stochcal.core.arrays import Flags, Floats
from stochcal.data.grid import locate
from stochcal.data.transforms import transform_values

_FALSE_ALARM = 1e-3
# A finite design stops short of its corners.
_REACH_MARGIN = 0.1
_MANY_OUTSIDE = 0.05
# With thousands of observations, a harmless excess of χ² is significant too.
_EXCESS = 1.3
# Real errors have longer tails than normal ones, so a lone outlier must be gross to be a warning.
_GROSS = 1.5
_CORRELATED = 0.3
_LARGE_DELTA = 0.5
_LARGE_ERROR = 0.7
_FEWEST_FOR_AN_SD = 8
_NEAR_THE_EDGE = 3


def extreme(count: int) -> float:
    """The size that none of `count` standard normal values should reach."""
    return float(-special.ndtri(_FALSE_ALARM / 2 / count))


def unreachable(diagnostics: Diagnostics) -> Flags:
    """The observations that no run comes near, given κ, the error and the simulator's noise."""
    ensemble = diagnostics.outcome.ensemble
    model, fit = diagnostics.posterior.model, diagnostics.fit
    if np.isnan(ensemble.values).any():  # Scattered runs have no range at any one point.
        return np.zeros(len(model.values), dtype=bool)
    is_mean = diagnostics.outcome.problem.study.observed == "mean"
    values = ensemble.means if is_mean else ensemble.values
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    ends = transform_values(diagnostics.outcome.problem.study, ensemble.grid["state"], ends)
    ends = locate(ensemble.grid, model.points).interpolation @ ends.T
    slack = extreme(len(model.values)) * np.sqrt(fit.error_variance + fit.noise_variance)
    outside = np.zeros(len(model.values), dtype=bool)
    for name, state, rows in model.by_state():
        linked = state.link(ends[rows, :, None], diagnostics.kappa(name))[0]
        reached = state.unlink(linked + state.nuisances.discrepancy.mean)
        low, high, values = reached.min(axis=(1, 2)), reached.max(axis=(1, 2)), model.values[rows]
        gap = np.maximum((low - values) * (state.sides <= 0), (values - high) * (state.sides >= 0))
        outside[rows] = gap > slack[rows] + _REACH_MARGIN * (high - low)
    return outside


def impossible_runs(diagnostics: Diagnostics) -> Finding | None:
    screening = diagnostics.outcome.problem.screen(diagnostics.outcome.ensemble)
    if not (impossible := screening.impossible).any():
        return None
    # A transform is steepest at its domain's edge, which the runs must therefore resolve.
    ensemble, posterior = screening.ensemble, diagnostics.posterior
    beyond = ensemble.average(1.0 * ~impossible) == 0
    draws = diagnostics.of_runs(diagnostics.theta[::20])
    distance = cdist(posterior.to_normal(ensemble.settings), draws)
    outside, inside = (np.median(distance[own].min(0, initial=np.inf)) for own in (beyond, ~beyond))
    unresolved = bool(outside < _NEAR_THE_EDGE * inside)
    return Finding(
        "domain",
        "warning" if unresolved else "note",
        f"{impossible.sum():,} of {len(impossible):,} runs lie outside the transform's domain",
        "They could not have given the observations, so their likelihood is zero. For one, "
        f"{screening.describe_first()}.",
        "Few runs lie between them and the posterior: add some, or use waves. " * unresolved
        + "If such outputs should count as near small observations, choose another `transform`.",
        "ensemble",
    )


def out_of_reach(diagnostics: Diagnostics) -> Finding | None:
    outside = unreachable(diagnostics)
    if not outside.any():
        return None
    states = {
        name: outside[rows] for name, rows in _rows(diagnostics).items() if outside[rows].any()
    }
    counts = [f"{own.sum():,} of {len(own):,} in {quoted(name)}" for name, own in states.items()]
    return Finding(
        "reach",
        "warning" if max(own.mean() for own in states.values()) >= _MANY_OUTSIDE else "note",
        "Some data lie outside the ensemble's reach",
        "No run comes near these observations, even allowing for κ, the observation error and the "
        f"simulator's noise: {listing(counts)}. The first is at "
        f"{diagnostics.place(outside.argmax())}.",
        "Check those values and their units. If they are right, widen the priors or mend the "
        "simulator.",
        "ensemble",
    )


def poor_fit(diagnostics: Diagnostics) -> Finding | None:
    fit, found = diagnostics.fit, []
    if _is_excessive(fit.misfit):
        found.append(f"χ² is {fit.misfit.sum():,.0f}, where about {len(fit.misfit):,} is expected")
    for name, rows in _rows(diagnostics).items():
        if _is_excessive(squares := fit.error[rows] ** 2 / fit.error_variance[rows]):
            found.append(
                f"{quoted(name)} is missed by {np.sqrt(squares.mean()):.1f} times its error"
            )
    sizes = np.abs(fit.standardised)
    grave = bool(found) or sizes.max() > _GROSS * extreme(len(sizes))
    if sizes.max() > extreme(len(sizes)):
        found.append(
            f"the worst residual is {sizes.max():.1f} sd, at {diagnostics.place(sizes.argmax())}"
        )
    if not found:
        return None
    return Finding(
        "fit",
        "warning" if grave else "note",
        "The calibrated model fits poorly" if grave else "An observation lies far from the fit",
        f"The residuals are larger than the model allows: {listing(found)}. The estimates may be "
        "biased, and their intervals too narrow.",
        "Look for outliers and check the stated errors. If the simulator is at fault, give the "
        "state a `discrepancy`. If errors grow with the value, make them `relative`; and if counts "
        "scatter too much for a Poisson, `negative_binomial`.",
        "residuals",
    )


def correlated_residuals(diagnostics: Diagnostics) -> Finding | None:
    """Warn of a positive lag-1 correlation in Σ⁻¹ r, which a Σ that fits would not leave."""
    fit, found = diagnostics.fit, []
    for name, rows in _rows(diagnostics).items():
        left = (fit.error / fit.error_variance * np.sqrt(fit.variance))[rows]
        lag_one = left[1:] @ left[:-1] / (left @ left or 1)
        if lag_one > max(_CORRELATED, extreme(1) / np.sqrt(len(left))):
            found.append(f"{lag_one:.2f} for {quoted(name)}")
    if not found:
        return None
    return Finding(
        "correlation",
        "warning",
        "Neighbouring residuals move together",
        f"Their lag-1 correlation, beyond what the model allows for, is {listing(found)}. The data "
        "hold less information than the model assumes, so the intervals are too narrow.",
        "Give the state an additive `discrepancy`, or loosen the priors of the one that it has.",
        "residuals",
    )


def large_error(diagnostics: Diagnostics) -> Finding | None:
    """Warn of an estimated error near the data's own sd. It absorbs any misfit, so χ² cannot."""
    model, found = diagnostics.posterior.model, []
    for name, rows in _rows(diagnostics).items():
        values, error = model.values[rows], np.sqrt(diagnostics.fit.error_variance[rows].mean())
        judged = model.states[name].nuisances.error and len(values) >= _FEWEST_FOR_AN_SD
        # Repeated measurements of one output vary by their error alone.
        varies = len(np.unique(model.layout.nearest[rows])) >= _FEWEST_FOR_AN_SD
        if judged and varies and error > _LARGE_ERROR * values.std() > 0:
            found.append(f"{error:.3g} against {values.std():.3g} for {quoted(name)}")
    if not found:
        return None
    return Finding(
        "error",
        "warning",
        "Much of the data is put down to error",
        f"The error's sd is large beside the sd of the data themselves: {listing(found)}.",
        "If the measurements are better than that, the simulator does not follow them: check "
        "units and priors, and give the observations their `sd`.",
        "predictions",
    )


def large_discrepancy(diagnostics: Diagnostics) -> Finding | None:
    model, fit, found = diagnostics.posterior.model, diagnostics.fit, []
    wild = wildness(diagnostics)
    for name, rows in _rows(diagnostics).items():
        size, values = np.sqrt(np.mean(fit.delta[rows] ** 2)), model.values[rows]
        error = np.sqrt(fit.error_variance[rows].mean())
        # A wild observation has a finding of its own, and is no fault of the simulator.
        if size > max(_LARGE_DELTA * values.std(), 2 * error) and not wild[rows].any():
            found.append(f"{size:.3g} against {values.std():.3g} for {quoted(name)}")
    if not found:
        return None
    return Finding(
        "discrepancy",
        "warning",
        "The discrepancy carries the fit",
        f"The root mean square of δ is large beside the sd of the data: {listing(found)}. "
        "Predictions follow the data because of δ, and will not hold away from them.",
        "Read the shape of δ for what the simulator lacks, and check units and priors. Until then, "
        "the parameters depend on the prior of δ and may not have their physical meaning.",
        "predictions",
    )


def _is_excessive(squares: Floats) -> bool:
    limit = special.chdtri(len(squares), _FALSE_ALARM)
    return bool(squares.sum() > max(limit, _EXCESS * len(squares)))


def _rows(diagnostics: Diagnostics) -> dict[str, slice]:
    return {name: own.rows for name, own in diagnostics.posterior.model.layout.states.items()}
