"""Rival models of the same observations: Bayes factors, and leave-one-out scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.data.tables.keys import describe, distinct_rows
from stochcal.data.tables.names import CENSORED, TRIALS
from stochcal.inference.accuracy import Accuracy

# Above this Pareto shape, an observation's importance weights cannot be trusted.
_HEAVY = 0.7


@dataclass(frozen=True)
class Rival:
    observations: pd.DataFrame
    """`state`, the coordinates and `value`, with any limits and trials."""
    left_out: Floats
    """Draws × observations: log p(y_i | the other observations, θ, φ)."""
    accuracy: Accuracy


def leave_one_out(left_out: Floats) -> tuple[Floats, Floats]:
    """Each log p(y_i | the others), and its Pareto shape (Vehtari, Gelman & Gabry 2017)."""
    from arviz_stats.base import array_stats

    varies, shapes = np.ptp(left_out, axis=0) > 1e-6, np.zeros(left_out.shape[1])
    log_weights = np.zeros(left_out.T.shape)
    if varies.any():
        log_weights[varies], shapes[varies] = array_stats.psislw(left_out.T[varies], axis=-1)
    return special.logsumexp(special.log_softmax(log_weights, axis=1) + left_out.T, axis=1), shapes


def compared(rivals: Mapping[str, Rival]) -> pd.DataFrame:
    """A row for each, from the most evidence. Each difference is from the best by that measure."""
    first = next(iter(rivals))
    orders = {
        name: _matched(own.observations, rivals[first].observations, name, first)
        for name, own in rivals.items()
    }
    scores, shapes = np.swapaxes(
        [leave_one_out(own.left_out[:, orders[n]]) for n, own in rivals.items()], 0, 1
    )
    evidence, sd = np.transpose(
        [(r.accuracy.log_evidence, r.accuracy.log_evidence_sd) for r in rivals.values()]
    )
    best, gaps = evidence.argmax(), scores - scores[scores.sum(axis=1).argmax()]
    root = np.sqrt(scores.shape[1])
    columns = {
        "study": list(rivals),
        "log_evidence": evidence,
        "log_bayes_factor": evidence - evidence[best],
        "log_bayes_factor_sd": np.hypot(sd, sd[best]) * (np.arange(len(sd)) != best),
        "elpd_loo": scores.sum(axis=1),
        "elpd_loo_se": scores.std(axis=1) * root,
        "elpd_difference": gaps.sum(axis=1),
        "elpd_difference_se": gaps.std(axis=1) * root,
        "unreliable_points": (~(shapes <= _HEAVY)).sum(axis=1),
        "distance": [own.accuracy.distance for own in rivals.values()],
    }
    return pd.DataFrame(columns).sort_values("log_evidence", ascending=False, ignore_index=True)


def _matched(ours: pd.DataFrame, theirs: pd.DataFrame, name: str, other: str) -> np.ndarray:
    """The order in which our rows are theirs."""
    differ = f"{name} and {other} have different observations, so their scores cannot be compared"
    if len(ours) != len(theirs):
        raise StudyError(f"{differ}: one has {len(ours):,} and the other {len(theirs):,}")
    both = pd.concat([ours, theirs], join="inner", ignore_index=True)
    for column in (CENSORED, TRIALS):
        both[column] = pd.concat(
            [own.get(column, pd.Series(0, own.index)) for own in (ours, theirs)], ignore_index=True
        )
    # A lone state is named by its simulator, and a binomial model alone uses the trials.
    idle = [TRIALS, *["state"] * (ours["state"].nunique() == theirs["state"].nunique() == 1)]
    own, wanted = np.split(distinct_rows(both.drop(columns=idle))[1], 2)
    if not np.array_equal(np.sort(own), np.sort(wanted)):
        extra = np.bincount(own, minlength=len(both)) > np.bincount(wanted, minlength=len(both))
        raise StudyError(f"{differ}: only {name} has {describe(ours, extra[own].argmax())}")
    return np.argsort(own, kind="stable")[np.argsort(np.argsort(wanted, kind="stable"))]
