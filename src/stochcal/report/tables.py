"""Numbers and tables as a page shows them."""

import math
from dataclasses import dataclass

from stochcal.inference.outcome import Outcome


@dataclass(frozen=True)
class PageTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    numeric: bool = False
    """Whether the columns after the first are aligned as numbers."""


def significant(value: float, digits: int) -> str:
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    scientific = f"{value:.{digits - 1}e}"
    power = int(scientific.partition("e")[2])
    return f"{float(scientific):.{max(digits - 1 - power, 0)}f}" if -5 < power < 7 else scientific


def rounded(value: float, sd: float) -> str:
    """To the place of the sd's second digit, and to two digits at least."""
    if not (value and sd > 0 and math.isfinite(value + sd)):
        return f"{value:.6g}"
    place = math.floor(math.log10(sd)) - 1
    leading = math.floor(math.log10(abs(round(value, -place) or value)))
    return significant(value, min(max(leading - place + 1, 2), 16))


def estimates(outcome: Outcome, names: list[str], title: str) -> PageTable:
    truth, shares = outcome.problem.truth, outcome.accuracy.shares
    rows = []
    for name, row in outcome.draws.summary.set_index("parameter").loc[names].iterrows():
        # A long tail inflates the sd, and would round the median away.
        width = min(row["sd"], (row["upper"] - row["lower"]) / 3)
        mean, median, lower, upper = (
            rounded(row[key], width) for key in ("mean", "median", "lower", "upper")
        )
        cells = {"Parameter": name}
        if truth is not None:
            cells["Truth"] = f"{truth[name]:.6g}" if name in truth else "–"
        cells |= {
            "Median": median,
            "95% interval": f"{lower} to {upper}",
            "Mean": mean,
            "sd": significant(row["sd"], 2),
            "ESS": f"{min(row['ess_bulk'], row['ess_tail']):,.0f}",
            "R-hat": f"{row['r_hat']:.3f}",
        }
        if shares.keys() & set(names):
            cells["Emulator's share"] = f"{shares[name]:.0%}" if name in shares else "–"
        rows.append(cells)
    return PageTable(title, list(rows[0]), [list(row.values()) for row in rows], numeric=True)
