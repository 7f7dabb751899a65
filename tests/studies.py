"""A tiny study on disk whose simulator counts its calls, and the command line to run it."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd

TIMES = np.arange(1.0, 9.0)
MODEL = """
from pathlib import Path
import numpy as np
import pandas as pd

def simulate(parameters, rng):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(".")
    t = np.arange(1.0, 9.0)
    value = parameters["level"] * np.exp(-parameters["decay rate"] * t)
    return pd.DataFrame({"t": t, "value": value})
"""
PRIORS = {
    "level": {"prior": "uniform", "low": 1, "high": 3},
    "decay rate": {"prior": "uniform", "low": 0.1, "high": 0.5},
}


def decay(level, rate, t=TIMES):
    return level * np.exp(-rate * t)


class Tiny:
    def __init__(self, parent, **keys):
        self.folder = parent / "a folder"
        self.folder.mkdir()
        self.file = self.folder / "my study.yaml"
        self.results = self.folder / "results" / "my study"
        self.keys = {
            "simulator": {"python": "model.py:simulate"},
            "parameters": PRIORS,
            "observations": "observed.csv",
            "design": {"settings": 16, "replicates": 1},
            "discrepancy": "none",
            "sampler": {"ess": 200},
        }
        (self.folder / "model.py").write_text(MODEL)
        self.observe(decay(2, 0.3))
        self.edit(**keys)

    def observe(self, values, t=TIMES):
        table = pd.DataFrame({"t": t, "value": values, "sd": 0.05})
        table.to_csv(self.folder / "observed.csv", index=False, float_format="%.4f")

    def edit(self, **keys):
        self.keys |= keys
        self.file.write_text(json.dumps(self.keys))

    @property
    def calls(self):
        calls = self.folder / "calls"
        return calls.stat().st_size if calls.exists() else 0

    def command(self, name, *words):
        line = [sys.executable, "-m", "stochcal", name, self.file.name, *words]
        return subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False)

    def run(self, *words):
        """The stages that ran."""
        done = self.command("run", *words)
        assert done.returncode == 0, done.stderr
        return re.findall(r"^my study: (\w+).* s\)$", done.stdout, re.MULTILINE)
