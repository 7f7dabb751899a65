import subprocess
import sys

import pytest
from studies import Tiny

from stochcal.cli import main
from stochcal.pipeline.launcher import ROOT


def test_the_starter_study_passes_its_check_and_is_never_overwritten(tmp_path, capsys):
    folder = tmp_path / "new study"
    assert main(["init", str(folder)]) == 0
    assert main(["check", str(folder / "study.yaml"), "--try", "--results", str(tmp_path)]) == 0
    assert "runs: 120" in capsys.readouterr().out
    (folder / "model.py").write_text("mine")
    assert main(["init", str(folder)]) == 1
    assert (folder / "model.py").read_text() == "mine"


@pytest.mark.parametrize("name", ["jakstat", "jakstat_one_shot", "river"])
def test_the_papers_studies_pass_their_check(name, tmp_path, capsys):
    assert main(["check", str(ROOT / "config" / f"{name}.yaml"), "--results", str(tmp_path)]) == 0
    assert "runs: 1,000" in capsys.readouterr().out


def test_check_makes_no_run_and_try_makes_one(tmp_path):
    tiny = Tiny(tmp_path)
    words = ["check", str(tiny.file), "--results", str(tmp_path / "results")]
    assert (main(words), tiny.calls) == (0, 0)
    assert (main([*words, "--try"]), tiny.calls) == (0, 1)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"samplr": {}}, "did you mean 'sampler'"),
        ({"observations": "lost.csv"}, "lost.csv does not exist"),
        ({"simulator": {"python": "model.py:simulat"}}, "no function named 'simulat'"),
        ({"discrepancy": {"nowhere": "none"}}, "no state 'nowhere'"),
    ],
)
def test_a_mistake_is_one_line(keys, cause, tmp_path, capsys):
    tiny = Tiny(tmp_path, **keys)
    assert main(["check", str(tiny.file), "--try", "--results", str(tmp_path / "results")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_command_and_the_snakefile_start_without_numpy():
    code = "import sys, stochcal.cli, stochcal.pipeline.project; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
