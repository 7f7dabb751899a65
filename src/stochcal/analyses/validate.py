"""Simulation-based calibration (Talts et al. 2018).

Draw a truth from the priors, make data from it, and calibrate. If the method is right, the
truth's rank among the draws is uniform.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from stochcal.analyses.analysis import Analysis
from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.parallel import in_parallel
from stochcal.data.alignment import Alignment
from stochcal.data.ensemble import Ensemble
from stochcal.data.transforms import outside_domain, transform_values
from stochcal.inference.calibrate import calibrate
from stochcal.inference.campaign import Campaign
from stochcal.inference.draws import require_convergence
from stochcal.likelihood.observation import ObservationModel
from stochcal.parameters.space import Space
from stochcal.problem import Problem
from stochcal.simulators.simulation import simulate
from stochcal.study.model import Sampler
from stochcal.surrogates.emulate import emulate
from stochcal.surrogates.gp.nugget import may_hide_noise

# Ranks need few draws, and one awkward truth must not hold up the rest.
_SAMPLER = Sampler(ess=100, max_draws=2000)
_RUNS_AT_ONCE = 2000
# Noise of this size, beside the observations' error, takes 90% intervals down to 88.5%.
_NOTABLE_LEFTOVER = 0.3


@dataclass(frozen=True)
class Synthetic(Problem):
    """A problem with other observed values. Priors that scale with the data keep to the real."""

    values: Floats = field(kw_only=True)
    true: dict[str, float] = field(kw_only=True)
    leftover: float = field(default=0, kw_only=True)
    """For `observed: mean`: the standard error of the averaged runs, over the observations' own."""

    def observation_model(self, grid: pd.DataFrame) -> ObservationModel:
        model = super().observation_model(grid)
        model.values = self.values
        model.uncensor()
        return model


def cost(problem: Problem) -> str:
    validation = problem.study.validation
    ensembles = validation.truths if validation.waves else 1
    runs = ensembles * problem.budget.most_runs()
    runs += validation.truths * (validation.replicates if problem.study.observed == "mean" else 1)
    return (
        f"validate makes up to {runs:,} simulator runs, less any that are "
        f"kept, and {validation.truths} calibrations"
    )


def validate(problem: Problem, store: Path | None = None, cores: int = 1) -> Analysis:
    if not problem.study.runnable:
        raise StudyError("validate must run the simulator, which an ensemble cannot do")
    if problem.experiments:
        raise StudyError("validate does not take a study with experiments")
    print(cost(problem), flush=True)
    ensemble = shared_ensemble(problem, store, cores)
    is_noisy = int(ensemble.replicates.max()) > 1 or may_hide_noise(problem.study, ensemble)
    cases = synthetic_problems(problem, ensemble.grid, store, cores, is_noisy)

    def rank(case: Synthetic) -> pd.DataFrame:
        own = Campaign(case, store).ensemble() if problem.study.validation.waves else ensemble
        return ranks(case, own)

    table = pd.concat(in_parallel(rank, cases, cores), keys=range(len(cases)), names=["truth"])
    return _section(problem, table, float(np.median([case.leftover for case in cases])))


def shared_ensemble(problem: Problem, store: Path | None = None, cores: int = 1) -> Ensemble:
    """A space-filling ensemble: waves aimed at the real data would not serve other truths."""
    design = problem.study.design
    changes: dict = {"waves": 1, "start": None}
    if problem.study.validation.waves:  # Only the grid is needed.
        changes = {"settings": problem.budget.first_wave, "runs": None}
    return Campaign(
        problem.variant(design=design.model_copy(update=changes)), store, cores
    ).ensemble()


def synthetic_problems(
    problem: Problem,
    grid: pd.DataFrame,
    store: Path | None = None,
    cores: int = 1,
    is_noisy: bool = True,
) -> list[Synthetic]:
    """A problem with synthetic data for each draw of the priors whose run can give data."""
    study, model, rng = problem.study, problem.observation_model(grid), problem.random("truths")
    theta = problem.space.table(problem.space.draw(study.validation.truths, rng))
    replicates = study.validation.replicates if is_noisy and study.observed == "mean" else 1
    nuisances, interpolation = Space(model.priors), model.layout.interpolation
    cases = []
    truths = _averaged_runs(
        problem, theta, Alignment(grid, problem.observations), replicates, store, cores
    )
    for index, (parameters, mean, standard_error) in enumerate(truths):
        mean = np.where(ended := np.isnan(mean), 1, mean)
        if (abs(interpolation) @ (ended | outside_domain(study, grid["state"], mean))).any():
            continue
        ends = np.array([mean, mean + np.nan_to_num(standard_error)])
        output, higher = (interpolation @ transform_values(study, grid["state"], ends).T).T
        rng = problem.random("data", index)
        values = dict(zip(nuisances.names, nuisances.draw(1, rng).T, strict=True))
        observed = model.draw(output[:, None], values, rng)[:, 0]
        true = parameters | {name: float(value[0]) for name, value in values.items()}
        errors = [s.typical_sd(output[rows, None], values)[:, 0] for _, s, rows in model.by_state()]
        leftover = float(np.sqrt(np.mean(((higher - output) / np.concatenate(errors)) ** 2)))
        # A design is kept under its seed, so other data must have another.
        seed = int(hashlib.sha256(observed.tobytes()).hexdigest()[:10], 16)
        own = study.model_copy(update={"seed": seed, "sampler": _SAMPLER})
        cases.append(problem.lend(Synthetic(own, values=observed, true=true, leftover=leftover)))
    return cases


def _averaged_runs(
    problem: Problem,
    theta: pd.DataFrame,
    alignment: Alignment,
    replicates: int,
    store: Path | None,
    cores: int,
) -> Iterator[tuple[dict[str, float], Floats, Floats]]:
    """For each θ with a finished run: its parameters, its runs' mean, and that mean's sd."""
    study, size = problem.study, max(_RUNS_AT_ONCE // replicates, 1)
    for start in range(0, len(theta), size):
        runs = simulate(
            study.simulator,
            theta[start : start + size],
            seed=study.seed,
            replicates=replicates,
            store=store,
            cores=cores,
            arguments=problem.space.arguments,
        )
        for first in range(0, len(runs), replicates):
            tables = (run.output for run in runs[first : first + replicates])
            if values := [alignment.values(table) for table in tables if table is not None]:
                sd = np.std(values, axis=0) / np.sqrt(max(len(values) - 1, 1))
                yield runs[first].parameters, np.mean(values, axis=0), sd


def ranks(case: Synthetic, ensemble: Ensemble) -> pd.DataFrame:
    """Per parameter: the truth, the share of draws below it, and the 90% interval.

    All but the truth are NaN if the draws have not converged.
    """
    true, found = pd.Series(case.true), calibrate(case, emulate(case, ensemble, None))
    try:
        require_convergence(found, case.study.sampler.ess)
    except StudyError:
        table = pd.DataFrame({"value": true, "rank": np.nan, "lower": np.nan, "upper": np.nan})
        return table.rename_axis("parameter")
    draws = found.table()[true.index]
    lower, upper = draws.quantile([0.05, 0.95]).to_numpy()
    # A discrete truth takes a random place among the draws that equal it.
    rank = (draws < true).mean() + case.random("ties").random(len(true)) * (draws == true).mean()
    table = pd.DataFrame({"value": true, "rank": rank, "lower": lower, "upper": upper})
    return table.rename_axis("parameter")


def coverage(table: pd.DataFrame) -> pd.DataFrame:
    """Per parameter: how often the central 50% and 90% hold the truth, and a test of the ranks.

    The truths that do not converge may be the awkward ones, so each counts at its worst: as a miss,
    and at whichever end makes the ranks less uniform.
    """

    def uniformity(rank: pd.Series) -> float:
        return min(stats.kstest(rank.fillna(end), "uniform").pvalue for end in (0, 1))

    by_parameter = table["rank"].groupby("parameter", sort=False)
    return pd.DataFrame(
        {
            "50% intervals": by_parameter.agg(lambda rank: rank.between(0.25, 0.75).mean()),
            "90% intervals": by_parameter.agg(lambda rank: rank.between(0.05, 0.95).mean()),
            "p, uniform ranks": by_parameter.agg(uniformity),
            "not converged": by_parameter.agg(lambda rank: rank.isna().sum()),
        }
    )


def _section(problem: Problem, table: pd.DataFrame, leftover: float = 0) -> Analysis:
    summary, count = coverage(table), len(table.index.unique("truth"))
    low, high = np.array(stats.binom.interval(0.95, count, 0.9)) / count
    design = "its own waves" if problem.study.validation.waves else "one shared one-shot ensemble"
    text = [
        f"{count} synthetic data sets were made from draws of the priors, κ, δ and the error "
        f"included, and each was calibrated with {design}. On average the 90% intervals hold the "
        f"truth {summary['90% intervals'].mean():.0%} of the time. By chance alone, a parameter's "
        f"figure runs from {low:.0%} to {high:.0%}."
    ]
    if unranked := int(summary["not converged"].max()):
        text.append(
            f"The sampler did not converge for {unranked} of the {count}. These have no rank, and "
            "count as misses and against uniformity. Had their intervals all held the truth, the "
            f"average would be {summary['90% intervals'].mean() + unranked / count:.0%}."
        )
    if leftover > _NOTABLE_LEFTOVER:
        text.append(
            f"Each truth's mean is that of {problem.study.validation.replicates:,} runs. The noise "
            f"left in it is {leftover:.1f} times the observations' error, which lowers these "
            "figures through no fault of the method: raise `validation.replicates`."
        )
    tables = {"coverage": summary.round(3), "ranks": table}
    ranked = table.dropna() if unranked < count else None
    return Analysis("Validation on synthetic truths", text, tables, ranked)
