import os
from pathlib import Path
from unittest.mock import patch

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_limits

# As in the workflow. SciPy is imported first, since it brings a BLAS of its own.
threadpool_limits(1)


@pytest.fixture(autouse=True, scope="session")
def brief_scans():
    """A scan for narrow modes triples the time of `direct`, and has tests of its own."""
    with patch("stochcal.sampling.scan._PER_AXIS", 1):
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reference numbers and third-party data, which the project does not hold."""
    folder = os.environ.get("STOCHCAL_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STOCHCAL_SHARED does not name the folder of reference numbers and data")
    return Path(folder)
