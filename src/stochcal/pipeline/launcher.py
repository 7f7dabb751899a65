"""Start the workflow that this package carries, from any folder."""

import errno
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest
from stochcal.pipeline import forkserver

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the checkout's workflow; an editable install uses the checkout's own.
ROOT = _PACKAGE / "_project" if (_PACKAGE / "_project").is_dir() else _PACKAGE.parents[1]
_PROFILES = ("--profile", "--workflow-profile")
LAUNCHER_PROCESS = "STOCHCAL_LAUNCHER_PROCESS"


def launch(
    studies: Sequence[Path], results: Path, cores: str | None, target: str, extra: Sequence[str]
) -> int:
    """Run these studies, or the paper's if there are none. Return the exit status."""
    config: dict[str, object] = {"results": str(results)}
    if studies:
        config["studies"] = [str(study.absolute()) for study in studies]
    file = Path(".snakemake", "stochcal", f"config.{digest(config)}.json").absolute()
    replace_text(file, json.dumps(config))
    command = [sys.executable, "-P", "-m", "snakemake", "--configfile", str(file)]
    command += ["--workflow-profile", str(ROOT / "profiles" / "default")]
    command += ["--snakefile", str(ROOT / "Snakefile")]
    # On a cluster, a number of cores would cap every job's threads.
    elsewhere = any(word.startswith((*_PROFILES, "--executor")) for word in extra)
    is_local = not (elsewhere or os.environ.get("SNAKEMAKE_PROFILE"))
    if cores or is_local:
        command += ["--cores", cores or "1"]
    if target:
        command.append(target)
    # Whoever speaks to Snakemake wants to hear it. Otherwise the jobs' own lines are enough.
    talk = None if extra else subprocess.PIPE
    command += _shipped(extra)
    environment = os.environ | {LAUNCHER_PROCESS: str(os.getpid())}
    _server = is_local and forkserver.start(environment)  # It imports while Snakemake plans.
    with subprocess.Popen(command, stderr=talk, text=True, env=environment) as snakemake:
        # Ctrl-C reaches Snakemake by itself, and it needs time to stop its jobs.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
        lines = (snakemake.communicate()[1] or "").splitlines()
    if snakemake.returncode and lines:
        print(*_causes(lines), sep="\n", file=sys.stderr)
    return 1 if snakemake.returncode else 0


def _causes(lines: list[str]) -> list[str]:
    # A full disk can stop Snakemake itself, and leaves no room for a job to say why it failed.
    for text in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
        if any(text in line for line in lines):
            return [f"error: {text}: make room, then give the same command"]
    causes = [line for line in lines if line.startswith("error: ")]
    return causes or ["error: Snakemake stopped:", *lines[-20:]]


def _shipped(words: Sequence[str]) -> list[str]:
    """`--profile slurm` means the package's profile, unless there is a folder of that name here.

    A site's workflow profile becomes the last of the other profiles, so that ours stays in force.
    """
    found = [part for w in words for part in w.split("=", int(w.startswith(_PROFILES)))]
    if "--workflow-profile" in found[:-1]:
        at = found.index("--workflow-profile")
        own, found = found[at + 1], found[:at] + found[at + 2 :]
        usual = "--profile" not in found and os.environ.get("SNAKEMAKE_PROFILE")
        found += [
            word for name in (usual, own != "none" and own) if name for word in ("--profile", name)
        ]
    for at, name in enumerate(found):
        ours = ROOT / "profiles" / name
        if at and found[at - 1] == "--profile" and not Path(name).exists() and ours.is_dir():
            found[at] = str(ours)
    return found
