"""The limits past which a study is refused, most of them before it exhausts a machine."""

from stochcal.core.errors import StudyError

MOST_PARAMETERS, MOST_SETTINGS, MOST_RUNS = 100, 10_000, 200_000
FEWEST_SETTINGS, MOST_PROBES = 4, 6
STOCHASTIC_REPLICATES = 5
R_HAT_LIMIT = 1.01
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


def outputs_within_limits(outputs: int, runs: int, source: str) -> None:
    within_limit(runs, "runs", source)
    within_limit(outputs, "outputs in a run", source)
    within_limit(outputs * runs, "values (outputs × runs)", source)
