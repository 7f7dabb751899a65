"""Other tools, run in an environment of their own on one thread.

The environment is made on first use, unless STOCHCAL_PEERS names one with requirements.txt in it.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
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


def ask(
    peer: str, function: Callable[[np.ndarray], ArrayLike] | None = None, **inputs: ArrayLike
) -> dict[str, np.ndarray]:
    """The arrays that run_PEER.py returns for these. It may call the `function`, by parent.py."""
    with tempfile.TemporaryDirectory() as folder:
        question, reply = Path(folder, "question.npz"), Path(folder, "reply.npz")
        np.savez(question, allow_pickle=False, **inputs)
        if function:
            for pipe in (pipes := [Path(folder, "questions"), Path(folder, "answers")]):
                os.mkfifo(pipe)
            threading.Thread(target=_serve, args=(function, *pipes), daemon=True).start()
        command = [peers_python(), HERE / f"run_{peer}.py", question, reply]
        subprocess.run(command, cwd=folder, env=os.environ | _ENVIRONMENT, check=True)
        with np.load(reply) as arrays:
            return dict(arrays)


def _serve(function: Callable[[np.ndarray], ArrayLike], asked: Path, answered: Path) -> None:
    with asked.open() as questions, answered.open("w") as answers:
        for line in questions:
            found = function(np.array(line.split(), float))
            print(*np.ravel(found).tolist(), file=answers, flush=True)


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
