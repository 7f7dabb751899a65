"""Which families of surrogate won on held-out runs, and by how much."""

from stochcal.report.tables import PageTable
from stochcal.surrogates.density.pool import Pool
from stochcal.surrogates.protocol import Surrogate


def family_tables(surrogate: Surrogate) -> list[PageTable]:
    if not isinstance(surrogate, Pool):
        return []
    scores = [
        [row.family, row.transform, f"{row.weight:.2f}", f"{max(row.behind, 0):.3f} ± {row.se:.3f}"]
        for row in surrogate.scores.sort_values(
            ["weight", "behind"], ascending=[False, True]
        ).itertuples()
    ]
    coverage = [
        [str(name), *(f"{x:.0%}" for x in row)] for name, row in surrogate.coverage.iterrows()
    ]
    return [
        PageTable(
            "Families", ["Family", "Transform", "Weight", "Nats behind the pool"], scores, True
        ),
        PageTable(
            "Coverage of 90% intervals", ["Parameter", "As fitted", "As reported"], coverage, True
        ),
    ]
