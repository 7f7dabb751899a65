"""Every timing, with the peers', written into the docs: `python -m benchmarks [PART ...]`.

Leave the machine idle. Each part has a process of its own, so that none warms another's caches.
"""

import subprocess
import sys

PARTS = [
    "default_path",
    "sbi_peer",
    "speed",
    "sampler_peers",
    "joint",
    "solver",
    "solver_peers",
    "delay_peers",
    "two_cores",
    "scale",
    "overhead",
    "features",
]

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"error: there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
for part in sys.argv[1:] or PARTS:
    subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
