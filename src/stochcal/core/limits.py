"""The limits past which a study is refused, most of them before it exhausts a machine."""

from stochcal.core.errors import StudyError

MOST_PARAMETERS, MOST_SETTINGS, MOST_RUNS = 100, 10_000, 200_000
FEWEST_SETTINGS, MOST_PROBES = 4, 6
STOCHASTIC_REPLICATES = 5
# For each state, under Kennedy and O'Hagan's one process.
MOST_KOH_POINTS, MOST_KOH_OBSERVATIONS = 2_000, 300
R_HAT_LIMIT, MOST_MISSED = 1.01, 0.01
# Estimated distances from the exact posterior: above these, a warning and a failure.
POOR_DISTANCE, WRONG_DISTANCE = 0.3, 1
LIMITS = {
    "parameters": MOST_PARAMETERS,
    "settings": MOST_SETTINGS,
    "runs": MOST_RUNS,
    "states": 1_000,
    "observations": 1_000_000,
    "outputs in a run": 2_000_000,
    "values (outputs × runs)": 500_000_000,
    "bytes of text": 4_000_000_000,
    "bytes of xlsx": 100_000_000,
}


def within_limit(count: int, what: str, source: str) -> None:
    if count > LIMITS[what]:
        raise StudyError(f"{source}: {count:,} {what} are past the limit of {LIMITS[what]:,}")


def within_koh_limits(state: str, points: int, observations: int) -> None:
    for count, most, what in (
        (points, MOST_KOH_POINTS, "distinct points in the coordinates and parameters"),
        (observations, MOST_KOH_OBSERVATIONS, "observations"),
    ):
        if count > most:
            raise StudyError(
                f"the state {state!r} has {count:,} {what}, and `koh`, the method for scattered "
                f"runs, takes {most:,}: keep fewer. Runs that all share one grid have no such "
                "limit, with `method` left out"
            )


def outputs_within_limits(outputs: int, runs: int, source: str) -> None:
    within_limit(runs, "runs", source)
    within_limit(outputs, "outputs in a run", source)
    within_limit(outputs * runs, "values (outputs × runs)", source)
