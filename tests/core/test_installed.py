import subprocess
import sys

CHECK = """
import os, sys
sys.base_prefix = sys.argv[1]
from stochcal.core.installed import is_installed
real = os.path.realpath(sys.argv[1])
print(is_installed(f"{real}/lib/libz.so"), is_installed(f"{real}/model.so"))
"""


def test_a_python_that_is_reached_through_a_link_is_not_the_users_own(tmp_path):
    (tmp_path / "3.14.1" / "lib").mkdir(parents=True)
    (tmp_path / "3.14").symlink_to("3.14.1")
    said = subprocess.check_output([sys.executable, "-c", CHECK, tmp_path / "3.14"], text=True)
    assert said == "True False\n"
