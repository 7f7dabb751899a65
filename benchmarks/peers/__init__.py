"""Other tools, run in an environment of their own on one thread.

The environment is made on first use, unless STOCHCAL_PEERS names one with requirements.txt in it.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.problems import ROOT

HERE = Path(__file__).parent
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NPROC": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "PYTHONPATH": str(ROOT),
}


def ask(peer: str, **inputs: ArrayLike) -> dict[str, np.ndarray]:
    """The arrays that run_PEER.py returns for these."""
    with tempfile.TemporaryDirectory() as folder:
        question, reply = Path(folder, "question.npz"), Path(folder, "reply.npz")
        np.savez(question, allow_pickle=False, **inputs)
        command = [peers_python(), HERE / f"run_{peer}.py", question, reply]
        subprocess.run(command, cwd=folder, env=os.environ | _ENVIRONMENT, check=True)
        with np.load(reply) as arrays:
            return dict(arrays)


def package_file(name: str) -> Path:
    """A file that came with one of the peers' packages."""
    return next(peers_python().parents[1].glob(f"lib/*/site-packages/{name}"))


@cache
def peers_python() -> Path:
    if named := os.environ.get("STOCHCAL_PEERS"):
        return Path(named, "bin", "python").absolute()
    folder = HERE / ".venv"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [python, "-m", "pip", "install", "--quiet", "-r", HERE / "requirements.txt"]
    subprocess.run(install, check=True)
    return python
