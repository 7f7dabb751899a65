"""The wall time and memory of whole commands, as users give them."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

STAGES = ["gather", "basis", "emulate", "calibrate", "assess", "predict", "figures", "report"]
STOCHCAL = [sys.executable, "-m", "stochcal"]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """The most that the command and its children held together, sampled ten times a second."""


def timed(command: list, folder: Path, environment: dict[str, str] | None = None) -> Cost:
    start, peak = time.perf_counter(), 0
    with (folder / "command.log").open("w+") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
        if status:
            raise subprocess.SubprocessError((folder / "command.log").read_text()[-2000:])
    return Cost(time.perf_counter() - start, peak / 1e9)


def stage_seconds(results: Path) -> Counter:
    """From a study's logs, summed over each stage's jobs. As in the API, `gather` has the runs."""
    seconds = Counter()
    for file in results.glob("logs/*.seconds"):
        stage = file.name.partition(".")[0]
        seconds["gather" if stage in ("design", "simulate") else stage] += float(file.read_text())
    return seconds
