"""Other tools, run in an environment of their own on one thread. Their answers are kept on disk.

The environment is made on first use, unless STOCHCAL_PEERS names one with requirements.txt in it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.harness import OUTPUT
from stochcal import storage
from stochcal.digest import digest, file_digest

HERE = Path(__file__).parent
REQUIREMENTS = HERE / "requirements.txt"
ANSWERS = OUTPUT / "peers"
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NPROC": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def ask(peer: str, **inputs: ArrayLike) -> dict[str, np.ndarray]:
    """The arrays that run_PEER.py returns for these, computed only once."""
    script = HERE / f"run_{peer}.py"
    # Single precision, so that a change in the last digits does not cost a new run.
    content = {name: np.asarray(inputs[name], np.float32).tolist() for name in sorted(inputs)}
    key = digest([file_digest(script), file_digest(REQUIREMENTS), content])
    answer = ANSWERS / f"{peer}-{key}.npz"
    if not answer.exists():
        with tempfile.TemporaryDirectory() as folder, storage.atomic(answer) as part:
            question, reply = Path(folder, "question.npz"), Path(folder, "reply.npz")
            np.savez(question, allow_pickle=False, **inputs)
            command = [_python(), script, question, reply]
            subprocess.run(command, env=os.environ | _ONE_THREAD, check=True)
            part.write_bytes(reply.read_bytes())
    with np.load(answer) as arrays:
        return dict(arrays)


def command_line(description: str | None, peer: str) -> argparse.ArgumentParser:
    """A parser whose `--redo-peers` forgets all of this peer's answers."""

    class Forget(argparse.Action):
        def __call__(self, *_: object, **__: object) -> None:
            for answer in ANSWERS.glob(f"{peer}-*.npz"):
                answer.unlink()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--redo-peers", action=Forget, nargs=0, help=f"forget {peer}'s results")
    return parser


@cache
def _python() -> Path:
    if named := os.environ.get("STOCHCAL_PEERS"):
        return Path(named, "bin", "python")
    folder = HERE / ".venv"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS], check=True)
    return python
