"""Strikes one job of a test's own workflow. Python loads this file if it is on PYTHONPATH."""

import json
import os
import signal
import sys
from pathlib import Path


def kill_while_writing(pattern, spared):
    """Leave half of a file that matches, and kill the workflow's whole process group."""
    group, seen = os.getpgrp(), []

    def hook(event, arguments):
        if event == "os.rename" and Path(arguments[1]).match(pattern):
            seen.append(arguments[1])
            if len(seen) > spared:
                os.truncate(arguments[0], Path(arguments[0]).stat().st_size // 2)
                os.killpg(group, signal.SIGKILL)
                os._exit(1)  # A simulator's worker is in a group of its own.

    sys.addaudithook(hook)


def fill_the_disk(ballast, pages_left):
    disk = os.statvfs(Path(ballast).parent)
    Path(ballast).write_bytes(bytes((disk.f_bavail - pages_left) * disk.f_frsize))


def strike_as_the_job_starts(event, arguments):
    """A job opens its log first, whether it is a process of its own or a copy of the server."""
    is_the_job = event == "open" and "".join(sys.argv[:1]).endswith(f"scripts/{stage}.py")
    if is_the_job and str(arguments[0]).endswith(".log") and faults:
        faults.pop()(*details)


stage, fault, *details = json.loads(os.environ["FAULT"])
faults = [{"kill": kill_while_writing, "fill": fill_the_disk}[fault]]
sys.addaudithook(strike_as_the_job_starts)
