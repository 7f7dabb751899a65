"""A job that is a copy of the server behaves as a process of its own would."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from studies import MODEL, Tiny

from stochcal.pipeline import forkserver
from stochcal.study.functions import needs_a_new_python

SERVER = """
import os, sys
from stochcal.core.lifeline import kill_descendants
from stochcal.pipeline import forkserver
exec(forkserver.jobs(iter([1, None]), lambda: not os.path.exists("stale"), kill_descendants))
"""
SCRIPT = (
    "import sys; from stochcal.pipeline import forkserver as f; print(f.hand_over(sys.argv[1]))"
)


@pytest.fixture
def script(monkeypatch, tmp_path):
    """Starts a script whose job is to run some code."""
    monkeypatch.setattr(forkserver, "_SERVER", SERVER)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own").mkdir()
    environment = dict(os.environ)
    with forkserver.start(environment):
        yield lambda code: subprocess.Popen(
            [sys.executable, "-c", SCRIPT, code, "a word"],
            cwd="own",
            env=environment | {"OWN": "value"},
            stdout=subprocess.PIPE,
            text=True,
        )
    assert not Path(environment[forkserver.ADDRESS]).parent.exists()


def test_a_job_has_its_scripts_arguments_folder_environment_and_output(script):
    code = "print(sys.argv[2], os.path.basename(os.getcwd()), os.environ['OWN'])"
    assert script(code).communicate()[0] == "a word own value\n0\n"


@pytest.mark.parametrize(("code", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)])
def test_a_script_learns_how_its_job_ended(script, code, status):
    assert script(code).communicate()[0] == f"{status}\n"


def test_a_job_ends_with_its_script(script):
    with script("print(os.getpid(), flush=True); __import__('time').sleep(99)") as process:
        job = psutil.Process(int(process.stdout.readline()))
        process.kill()
    assert psutil.wait_procs([job], timeout=20)[1] == []


def test_a_server_whose_code_is_out_of_date_declines(script):
    Path("stale").touch()
    assert script("print('served')").communicate()[0] == "None\n"


@pytest.mark.slow
def test_jobs_of_their_own_give_the_same_results_and_numba_keeps_to_its_threads(
    tmp_path, monkeypatch
):
    found = []
    for scratch in ("t", "t" * 120):  # The second is too long for a socket.
        (folder := tmp_path / str(len(scratch))).mkdir()
        tiny = Tiny(folder)
        check = "    assert __import__('numba').get_num_threads() == 1\n    t = "
        (tiny.folder / "model.py").write_text(MODEL.replace("    t = ", check))
        if len(scratch) > 1:
            (folder / scratch).mkdir()
            monkeypatch.setenv("TMPDIR", str(folder / scratch))
        tiny.run("--cores", "2")
        found.append([(tiny.results / n).read_bytes() for n in ("summary.csv", "predictions.csv")])
    assert found[0] == found[1]


@pytest.mark.slow
def test_the_users_code_is_not_disturbed_by_what_the_server_has_imported(tmp_path):
    tiny = Tiny(tmp_path, constraint="limit.py:allows")
    (tiny.folder / "cycler.py").write_text("SCALE = 1\n")
    (tiny.folder / "model.py").write_text(
        f"import os, cycler\nos.environ['NUMBA_NUM_THREADS'] = '2'\nimport numba\n"
        f"assert numba.get_num_threads() * cycler.SCALE == 2\n{MODEL}"
    )
    (tiny.folder / "limit.py").write_text(
        "log = open('asked', 'a')\ndef allows(p):\n    log.write('.')\n    return p['level'] > 0\n"
    )
    tiny.run("--", "simulate")
    assert tiny.calls == 16 and (tiny.folder / "asked").read_text()


@pytest.mark.parametrize(("name", "expected"), [("psutil.py", True), ("tanks.py", False)])
def test_a_module_with_a_loaded_librarys_name_needs_a_new_python(tmp_path, name, expected):
    (tmp_path / name).touch()
    assert needs_a_new_python([tmp_path / name]) == expected
