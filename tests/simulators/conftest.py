import subprocess
import sys
import textwrap

import pandas as pd
import pytest
from pydantic import TypeAdapter

from stochcal.simulators.catalogue import Catalogue
from stochcal.simulators.repeat import verified_store
from stochcal.simulators.simulation import Simulation
from stochcal.study.simulators import SimulatorSpec

HEADER = """\
import os, random, signal, subprocess, sys, time
from pathlib import Path
import numpy as np, pandas as pd

def simulate(parameters, rng):
    a = value = parameters["a"]
    with Path(__file__).with_name("calls").open("a") as log:
        log.write("x")
"""
FOOTER = '\n    return pd.DataFrame({"t": [0, 1], "value": [value, value + 0.5]})\n'


class Bench:
    """A study folder with a space in its name, and a store."""

    def __init__(self, folder):
        self.folder, self.store = folder / "my study", folder / "my runs"
        self.folder.mkdir()
        self.tables = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def spec(self, **keys):
        return TypeAdapter(SimulatorSpec).validate_python(keys, context={"folder": self.folder})

    def python(self, body="", **keys):
        self.write("model.py", HEADER + textwrap.indent(body, "    ") + FOOTER)
        return self.spec(python="model.py:simulate", **keys)

    def program(self, body="", **keys):
        head = '#!/bin/sh\necho -n x >> "$(dirname "$0")/calls"\nvalue=$1\n'
        tail = '\nprintf "t,value\\n0,$value\\n1,$value\\n" > "$3"\n'
        self.write("model", head + body + tail).chmod(0o755)
        return self.spec(**{"command": "{study}/model {a} {seed} {output}"} | keys)

    def run(self, spec, a=(1.0, 2.0, 3.0), **options):
        replicates = options.pop("replicates", 1)
        return self.simulation(spec, **options).runs(pd.DataFrame({"a": a}), replicates)

    def simulation(self, spec, store=True, seed=1, **options):
        folder = verified_store(Catalogue(self.store, spec, self.tables)) if store else None
        return Simulation(spec, seed, folder, **options)

    def values(self, *arguments, **options):
        runs = self.run(*arguments, **options)
        return [None if run.failure else run.output["value"][0] for run in runs]

    def script(self, text):
        """What it prints, in a new Python."""
        done = subprocess.run(
            [sys.executable, "-Bc", text], cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @property
    def calls(self):
        log = self.folder / "calls"
        return log.stat().st_size if log.exists() else 0


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
