"""What the estimated distance from the exact posterior means for a study."""

from stochcal.analyses.checks.diagnostics import Diagnostics
from stochcal.analyses.checks.finding import Finding
from stochcal.core.limits import POOR_DISTANCE, WRONG_DISTANCE
from stochcal.inference.accuracy import Accuracy
from stochcal.study.design import TOLERANCE
from stochcal.study.model import Study

_CAUSES = {
    "emulator variance": "the surrogate is unsure there, or its method leaves noise out",
    "refits": "the posterior moves when a quarter of the runs are left out",
    "unexplored": "the simulator may fit better where it has not been run",
    "form": "the surrogate learns the shape of the noise only roughly from so many runs",
}
_NOTABLE_SHARE = 0.05


def headline(accuracy: Accuracy) -> str:
    return f"Estimated distance from the exact posterior: {accuracy.distance:.2g} sds."


def more_runs(accuracy: Accuracy) -> str:
    if not accuracy.terms:
        return "The sampler called the simulator itself, so only sampling noise is left."
    if accuracy.of_the_runs <= TOLERANCE:
        return f"That is from {accuracy.runs:,} runs. More would change little."
    goals = [goal for goal in (POOR_DISTANCE, TOLERANCE) if goal < accuracy.of_the_runs]
    costs = ", and ".join(f"{accuracy.runs_to_reach(goal):,} more to {goal}" for goal in goals)
    return f"That is from {accuracy.runs:,} runs. It would take about {costs}.".replace(
        "more to", "more to reach", 1
    )


def distance(diagnostics: Diagnostics) -> Finding | None:
    return inaccurate(diagnostics.outcome.accuracy, diagnostics.outcome.problem.study)


def inaccurate(accuracy: Accuracy, study: Study) -> Finding | None:
    # Chains too short to converge have a finding of their own.
    if accuracy.distance <= POOR_DISTANCE or accuracy.of_the_runs < accuracy.sampling:
        return None
    is_wrong, cause = (
        accuracy.distance > WRONG_DISTANCE,
        max(accuracy.terms, key=accuracy.terms.__getitem__),
    )
    return Finding(
        "distance",
        "failure" if is_wrong else "warning",
        "The posterior is far from the exact one" if is_wrong else "The posterior is only rough",
        f"Its quantiles are an estimated {accuracy.distance:.2g} sds off, mostly because "
        f"{_CAUSES[cause]}. {more_runs(accuracy)}",
        _remedy(study),
        "validation",
    )


def unvisited_mode(diagnostics: Diagnostics) -> Finding | None:
    outcome = diagnostics.outcome
    if outcome.accuracy.unvisited < _NOTABLE_SHARE:
        return None
    return Finding(
        "unvisited",
        "warning",
        "The simulator has not been run in one of the modes",
        f"{outcome.accuracy.unvisited:.0%} of the draws lie apart from the rest, where only the "
        "emulator says that the data fit.",
        _remedy(outcome.problem.study),
        "pairs",
    )


def _remedy(study: Study) -> str:
    if not study.runnable:
        return "Add runs near the posterior to the ensemble: `stochcal next` chooses them."
    if study.design.waves == 1:
        return "Use the default `method` with waves, which aim the runs at the posterior."
    budget = "settings" if study.budget.settings else "runs"
    return f"Raise `design.{budget}`. The finished runs are reused."
