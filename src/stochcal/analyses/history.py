"""History matching (Craig et al. 1997): the settings that the data do not rule out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats, in_batches
from stochcal.inference.draws import Draws
from stochcal.inference.posterior import Posterior
from stochcal.problem import Problem
from stochcal.sampling.mixture import fit_mixture
from stochcal.sampling.population import LogDensity, Population, log_prior, refresh
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.protocol import Surrogate

CUTOFF = 3
# Each of the two tests rules the truth out this often.
_FALSE_ALARM = 0.005
_PARTICLES, _KEPT, _MOST_LEVELS, _STALLED = 1000, 0.2, 60, 0.995
_GENEROUS, _VALUES_AT_ONCE = 0.95, 100_000


@dataclass(frozen=True)
class Match:
    share: float
    """Of the prior, that is not ruled out."""
    theta: Floats
    """All the settings that were judged."""
    implausibility: Floats


def history(problem: Problem, surrogate: Surrogate, draws: Draws) -> Analysis:
    posterior = Posterior(problem, surrogate.emulator if isinstance(surrogate, Pool) else surrogate)
    allowed = match(problem, posterior, draws)
    matches = {"as the study allows": allowed}
    if any(state.nuisances.delta for state in posterior.model.states.values()):
        changed = {
            s: own.nuisances.discrepancy.without_delta()
            for s, own in posterior.model.states.items()
        }
        strict = Posterior(problem.variant(discrepancy=changed), posterior.surrogate)
        matches["none"] = match(problem, strict, draws)
    rows = [(name, own.share, own.implausibility.min()) for name, own in matches.items()]
    table = pd.DataFrame(
        rows, columns=["discrepancy", "share not ruled out", "least implausibility"]
    )
    text = [f"The data rule out all but {100 * allowed.share:.2g}% of the prior."]
    if not allowed.share:
        text = ["Nothing is left: no setting within the priors lets the simulator fit the data."]
    elif not matches.get("none", allowed).share:
        text.append("Without δ nothing is left: no setting lets the simulator alone fit the data.")
    text.append(
        f"A setting is ruled out if its implausibility is over {CUTOFF}: if its worst residual, "
        "or its χ², is beyond what the error, δ, the simulator's noise and the emulator give "
        "once in 200 times. Sizes that are estimated stand at the top of their 90% posterior "
        "intervals."
    )
    tables = {"matches": table}
    if allowed.share:
        left = allowed.theta[allowed.implausibility <= CUTOFF]
        ranges = pd.DataFrame(left, columns=problem.space.names).agg(["min", "max"]).T
        tables["ranges"] = ranges.rename_axis("parameter")
    return Analysis("History matching", text, tables, allowed)


def implausibility(posterior: Posterior, draws: Draws) -> tuple[LogDensity, np.ndarray]:
    """A function of the samplers' space, and the coordinates that it depends on: θ and κ."""
    model, space, count = posterior.model, posterior.space, len(posterior.model.values)
    table, fixed = draws.table(), {}
    for state in model.states.values():
        own = state.nuisances
        for each in (n for n in own.every if n is not own.kappa and n.name in space.names):
            is_narrowing = each.power < 0 or each in (own.df, own.dispersion)
            level = 0.5 if each in own.lengths else 1 - _GENEROUS if is_narrowing else _GENEROUS
            fixed[each.name] = table[each.name].quantile(level)
    worst, chi2 = -special.ndtri(_FALSE_ALARM / 2 / count), special.chdtri(count, _FALSE_ALARM)

    def of_batch(points: Floats) -> Floats:
        theta, values = model.split(points)
        given = {name: np.full(len(theta), value) for name, value in fixed.items()}
        found = posterior.likelihood.residuals(theta, {**values, **given})
        with np.errstate(all="ignore"):
            sizes = (
                np.abs(found.standardised).max(axis=0) / worst,
                np.sqrt(found.misfit.sum(0) / chi2),
            )
        return CUTOFF * np.nan_to_num(np.maximum(*sizes), nan=np.inf, posinf=np.inf)

    def of(z: Floats) -> Floats:
        points, found = space.from_normal(z), np.full(len(z), np.inf)
        if len(rows := np.flatnonzero(posterior.parameters.allows(model.split(points)[0]))):
            parts = in_batches(points[rows], count, _VALUES_AT_ONCE)
            found[rows] = np.hstack([*map(of_batch, parts)])
        return found

    return of, ~np.isin(space.names, list(fixed))


def match(problem: Problem, posterior: Posterior, draws: Draws) -> Match:
    """By subset simulation (Au & Beck 2001), since the share may be one in billions."""
    rng, (of_all, is_free) = problem.random("history"), implausibility(posterior, draws)
    judged: list[tuple[Floats, Floats]] = []

    def of(free: Floats) -> Floats:
        z = np.zeros((len(free), len(is_free)))
        z[:, is_free] = free
        judged.append((posterior.theta(z), found := of_all(z)))
        return found

    fitted = posterior.space.to_normal(
        rng.choice(draws.table()[posterior.space.names], _PARTICLES), rng
    )
    points: Floats = rng.standard_normal((_PARTICLES, np.count_nonzero(is_free)))
    sizes, level = of(points), np.inf
    share = (
        1
        / problem.space.allows(posterior.theta(rng.standard_normal((20_000, len(is_free))))).mean()
    )
    is_reachable = of(fitted[:, is_free].clip(-8, 8)).min() <= CUTOFF
    for _ in range(_MOST_LEVELS):
        before, level = level, float(np.quantile(sizes[np.isfinite(sizes)], _KEPT))
        if level <= CUTOFF or level > _STALLED * before:
            break
        share *= (inside := sizes <= level).mean()
        points = points[np.resize(np.flatnonzero(inside), _PARTICLES)]

        def within(z: Floats, level: float = level) -> Floats:
            return np.where(of(z) <= level, log_prior(z), -np.inf)

        population = Population(points, log_prior(points), 1)
        points = refresh(within, population, fit_mixture(points, 4, rng), rng).points
        sizes = of(points)
    theta, found = map(np.concatenate, zip(*judged, strict=True))
    # If only the posterior's draws found such settings, the share is at most about this.
    least = is_reachable / _PARTICLES
    return Match(min(share * max(float(np.mean(sizes <= CUTOFF)), least), 1), theta, found)
