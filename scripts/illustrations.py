"""Draw the lecture's illustrations, for the page over the paper's studies."""

import sys
from pathlib import Path

from stochcal.analyses.illustrations import solver, weights
from stochcal.report import write_section

folder = Path(sys.argv[1])
write_section(folder / "weights", **vars(weights()), synthetic=True)
write_section(folder / "solver", **vars(solver()))
