"""A toy surrogate, stage and analysis, added to a copy of the project as ARCHITECTURE.md says."""

import numpy as np
import pandas as pd
import pytest
from studies import TIMES, Tiny

pytestmark = pytest.mark.slow

SURROGATE = """
import numpy as np
from stochcal.core.storage import stored
from stochcal.likelihood.moments import MixtureComponent, Moments
from stochcal.surrogates.gaussian import GaussianSurrogate

@stored("plane", "grid settings slopes")
class Plane(GaussianSurrogate):
    grid: object
    settings: object
    slopes: np.ndarray

    def components(self, layout, study):
        slopes = layout.interpolation @ self.slopes.T
        return lambda theta: iter(
            [MixtureComponent(np.arange(len(theta)), Moments.exact(slopes @ theta.T))]
        )

def fit_plane(problem, ensemble):
    ensemble = problem.prepare(ensemble)
    slopes = np.linalg.lstsq(ensemble.settings, ensemble.means)[0]
    return Plane(ensemble.grid, ensemble.settings, slopes)
"""
STAGE = "def medians(draws):\n    return draws.table().median().to_frame().T\n"
ANALYSIS = """
from stochcal.analyses.analysis import Analysis

def spans(ensemble):
    return Analysis("Spans of the design", [], {"spans": ensemble.settings.agg(["min", "max"])})
"""
SCRIPT = "from stochcal.pipeline.job import run_stage\nrun_stage({!r})\n"
LINE = """
import numpy as np, pandas as pd
def simulate(p, rng):
    return pd.DataFrame({"t": (t := np.arange(1.0, 9)), "value": p["level"] + p["decay rate"] * t})
"""


def add_row(file, table, row):
    text = file.read_text()
    file.write_text(text.replace(f"{table} = {{\n", f"{table} = {{\n    {row},\n", 1))
    assert file.read_text() != text


@pytest.mark.thorough
def test_a_surrogate_takes_two_files_and_a_stage_or_an_analysis_three(library, tmp_path):
    scripts, table = library.parents[1] / "scripts", library / "pipeline/table.py"

    (library / "surrogates/plane.py").write_text(SURROGATE)
    add_row(
        library / "study/methods.py", "METHODS", '"plane": Method("surrogates.plane:fit_plane")'
    )

    (library / "inference/medians.py").write_text(STAGE)
    (scripts / "medians.py").write_text(SCRIPT.format("medians"))
    add_row(
        table, "STAGES", '"medians": Stage("inference.medians:medians", _DRAWS, ("medians.csv",))'
    )

    (library / "analyses/spans.py").write_text(ANALYSIS)
    (scripts / "spans.py").write_text(SCRIPT.format("spans"))
    add_row(table, "STAGES", '"spans": analysis("analyses.spans:spans", ("gather",), _LATE)')

    tiny = Tiny(tmp_path, method="plane", analyses=["spans"], sampler={"ess": 1000})
    (tiny.folder / "model.py").write_text(LINE)
    tiny.observe(2 + 0.3 * TIMES)
    assert {"medians", "spans", "report"} <= {*tiny.run("--", "all", "medians")}

    columns = np.vander(TIMES, 2, increasing=True)
    sd = 0.05 * np.sqrt(np.linalg.inv(columns.T @ columns).diagonal())
    assert pd.read_csv(tiny.results / "summary.csv")["sd"].tolist() == pytest.approx(sd, rel=0.1)
    assert (abs(pd.read_csv(tiny.results / "medians.csv").iloc[0] - [2, 0.3]) < 0.2 * sd).all()
    assert "Spans of the design" in (tiny.results / "report.html").read_text()
