"""Write the page that brings the studies together."""

import sys
from pathlib import Path

from stochcal.report import overview

page, *reports = map(Path, sys.argv[1:])
overview([report.parent for report in reports], page)
