import os

# These need the cluster that `make test-slurm` starts.
collect_ignore_glob = [] if os.environ.get("STOCHCAL_TEST_SLURM") else ["test_*.py"]
