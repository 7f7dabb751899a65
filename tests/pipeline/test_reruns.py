"""Each edit against the exact jobs that it reruns, and the simulator calls that it costs."""

import os
import re
import shutil
from collections import Counter

import pandas as pd
import pytest
from studies import PRIORS, Tiny, decay

from stochcal.api import make_ensemble
from stochcal.problem import Problem
from stochcal.study.load import load_study

pytestmark = pytest.mark.slow

REPORT = "report "
FIGURES = "figures " + REPORT
PREDICT = "predict " + FIGURES
CALIBRATE = "calibrate converge assess " + PREDICT
COMPARE, SWEEP, SENSITIVITY, VALIDATE = (
    f"{name} page " for name in ("compare", "sweep", "sensitivity", "validate")
)
ANALYSES = COMPARE + SWEEP + SENSITIVITY + VALIDATE
BASIS = "basis emulate " + CALIBRATE
GATHER = "gather " + BASIS + ANALYSES
WAVE = "design simulate "
REFIT = "gather basis emulate "


def keys(**changes):
    return lambda tiny: tiny.edit(**changes)


def within(section, **changes):
    return lambda tiny: tiny.edit(**{section: tiny.keys[section] | changes})


def append(name, text):
    def edit(tiny):
        with (tiny.folder / name).open("a") as file:
            file.write(text)

    return edit


def in_disguise(name, old, new):
    """An edit that keeps the file's size and date."""

    def edit(tiny):
        file = tiny.folder / name
        before, text = file.stat(), file.read_text()
        file.write_text(text.replace(old, new, 1))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert old in text and file.stat().st_size == before.st_size

    return edit


def touch_everything(tiny):
    for file in tiny.folder.glob("*.*"):
        file.touch()


def planned(tiny, *targets):
    """The jobs of a dry run."""
    done = tiny.command("run", "--", *targets, "--dry-run")
    assert done.returncode == 0, done.stderr
    rule = r"^(?:local)?(?:rule|checkpoint) (\w+)_(?:study|wave|batch):$"
    return Counter(re.findall(rule, done.stdout + done.stderr, re.MULTILINE))


def calls_for_the_ensemble(tiny):
    before = tiny.calls
    make_ensemble(Problem(load_study(tiny.file)), tiny.results)
    return tiny.calls - before


NARROWER = PRIORS | {"level": {"prior": "uniform", "low": 1.2, "high": 3}}
TRUTH = '{"level": 2, "decay rate": 0.3}'
IN_WAVES = {
    "dates alone": (touch_everything, "", 0),
    "a comment in the simulator": (append("model.py", "# A note.\n"), "", 0),
    "resources": (within("simulator", resources={"threads": 2, "mem_mb": 500}), "", 0),
    "batch": (within("simulator", batch=4), "", 0),
    "the same waves in other words": (within("design", waves=2, wave_size=7), "", 0),
    "title": (keys(title="Decay"), REPORT, 0),
    "an analysis dropped": (keys(analyses=["sweep"]), REPORT, 0),
    "validation": (keys(validation={"truths": 6}), VALIDATE + REPORT, 0),
    "a truth file": (append("observed.truth.json", TRUTH), ANALYSES + FIGURES, 0),
    "predict": (keys(predict="points.csv"), PREDICT, 0),
    "sampler": (keys(sampler={"ess": 150}), CALIBRATE + COMPARE + SWEEP, 0),
    "hyperparameters": (keys(hyperparameters="joint"), CALIBRATE + VALIDATE, 0),
    "discrepancy": (keys(discrepancy="additive"), BASIS + ANALYSES, 0),
    "transform": (keys(transform="sqrt"), BASIS + ANALYSES, 0),
    "observed": (keys(observed="mean"), BASIS + ANALYSES, 0),
    "a prior": (keys(parameters=NARROWER), GATHER, 0),
    "a constraint": (keys(constraint="limit.py:allows"), GATHER, 0),
    "coordinates": (keys(coordinates=["t"]), GATHER, 0),
    "the data": (lambda tiny: tiny.observe(decay(2.2, 0.3)), GATHER, 0),
    "the data, in disguise": (in_disguise("observed.csv", "1.48", "1.49"), GATHER, 0),
    "timeout": (within("simulator", timeout="1h"), "simulate " + WAVE + GATHER, 0),
    "a larger budget": (within("design", settings=34), WAVE + GATHER, 2),
    "a smaller budget": (within("design", settings=30), GATHER, 0),
    "replicates": (within("design", replicates=2), "simulate " + WAVE + GATHER, 32),
    "seed": (keys(seed=2), 2 * WAVE + GATHER, 32),
    "the simulator's code": (in_disguise("model.py", "9.0", "9.5"), 2 * WAVE + GATHER, 32),
    "code beside the simulator": (
        append("model.py", "EXTRA = 1\n"),
        "verify " + 2 * WAVE + GATHER,
        1,
    ),
    "notes beside the study": (append("notes.md", "To do.\n"), "", 0),
    "what failures mean": (within("simulator", failures="impossible"), REPORT, 0),
    "a module that it imports": (in_disguise("helper.py", "1", "2"), 2 * WAVE + GATHER, 32),
    "a method, on the one-shot runs of validate": (keys(method="koh"), WAVE + GATHER, 0),
}
ONE_SHOT = {
    "a `files` entry": (in_disguise("mesh.dat", "0", "1"), WAVE + REFIT, 8),
    "a rebuilt program": (in_disguise("program", "+ shift", "- shift"), WAVE + REFIT, 8),
    "a template": (in_disguise("input.in", "} {", "}\t{"), WAVE + REFIT, 8),
    **{
        f"method: {method}": (keys(method=method), "basis emulate", 0)
        for method in ("published", "koh", "direct", "deterministic")
    },
}
LIBRARY = {
    "report/templates/report.html": 4 * "page " + REPORT,
    "report/record.py": 4 * "page " + REPORT,
    "figures/posterior.py": FIGURES,
    "report/sections.py": ANALYSES + REPORT,
    "analyses/sweep.py": SWEEP + REPORT,
    "sampling/chains.py": CALIBRATE + COMPARE + SWEEP + VALIDATE,
    "surrogates/emulator/basis.py": BASIS + ANALYSES,
    "surrogates/koh.py": "assess " + COMPARE + SWEEP + VALIDATE + "page " + FIGURES,
    "surrogates/emulator/default.py": "emulate " + CALIBRATE + ANALYSES,
    "figures/analyses/sweep.py": SWEEP + REPORT,
    "inference/campaign.py": GATHER,
    "builtin/jakstat/model.py": "",
}


@pytest.mark.parametrize(
    ("edit", "jobs", "calls"),
    [
        pytest.param(*case, marks=[pytest.mark.thorough] * (at % 4 > 0))
        for at, case in enumerate(IN_WAVES.values())
    ],
    ids=IN_WAVES,
)
def test_an_edit_of_a_study_reruns_what_depends_on_it(finished, edit, jobs, calls):
    tiny = finished()
    edit(tiny)
    assert planned(tiny) == Counter(jobs.split())
    assert calls_for_the_ensemble(tiny) == calls


@pytest.mark.parametrize(("edit", "jobs", "calls"), ONE_SHOT.values(), ids=ONE_SHOT)
@pytest.mark.thorough
def test_a_program_is_run_again_only_when_it_has_changed(finished, edit, jobs, calls):
    tiny = finished("one shot")
    edit(tiny)
    assert planned(tiny, "emulate") == Counter(jobs.split())
    assert calls_for_the_ensemble(tiny) == calls


def test_an_ensembles_tables_are_compared_by_content_and_its_wave_size_refits_nothing(tmp_path):
    tables = {"design": "design.csv", "outputs": "outputs.csv"}
    tiny = Tiny(tmp_path, simulator={"ensemble": tables}, design={})
    design = pd.DataFrame({"level": [1, 1.5, 2.5, 3], "decay rate": [0.2, 0.5, 0.1, 0.4]})
    outputs = [
        (run, *point) for run, row in design.iterrows() for point in enumerate(decay(*row), 1)
    ]
    design.to_csv(tiny.folder / "design.csv", index_label="run")
    pd.DataFrame(outputs, columns=["run", "t", "value"]).to_csv(
        tiny.folder / "outputs.csv", index=False
    )
    assert tiny.run("--", "simulate") == ["gather"]
    tiny.edit(design={"wave_size": 3})
    assert planned(tiny, "simulate") == Counter()
    in_disguise("outputs.csv", "0.81", "0.82")(tiny)
    assert planned(tiny, "simulate") == Counter(["gather"])


def change(file):
    file.write_text(file.read_text() + "\nEDITED = 1\n")


@pytest.mark.parametrize(("file", "jobs"), LIBRARY.items(), ids=LIBRARY)
@pytest.mark.thorough
def test_an_edit_of_the_library_reruns_the_stages_that_use_it(finished, library, file, jobs):
    tiny = finished()
    change(library / file)
    assert planned(tiny) == Counter(jobs.split())


@pytest.mark.thorough
def test_an_upgrade_of_every_module_refits_and_makes_no_run(finished, library):
    tiny = finished()
    calls = tiny.calls
    for file in library.rglob("*.py"):
        change(file)
    assert planned(tiny) == Counter(GATHER.split())
    assert tiny.run("--", "simulate") == ["gather"]
    assert tiny.calls == calls


def test_without_snakemakes_records_all_is_refitted_from_the_kept_runs(finished):
    tiny = finished()
    shutil.rmtree(tiny.folder / ".snakemake")
    assert planned(tiny) == Counter((2 * WAVE + GATHER).split())
    assert calls_for_the_ensemble(tiny) == 0


@pytest.mark.thorough
def test_an_analysis_on_request_stays_out_of_the_report_and_is_renewed_when_listed(finished):
    tiny, title = finished(), "Parameters against discrepancy"
    assert title in (tiny.results / "report.html").read_text()
    tiny.edit(analyses=[])
    assert planned(tiny, "compare", "sweep", "sensitivity", "validate") == Counter()

    tiny.edit(sampler={"ess": 150})
    assert sorted(tiny.run()) == sorted(CALIBRATE.split())
    assert title not in (tiny.results / "report.html").read_text()
    assert planned(tiny, "sweep", "sensitivity", "validate") == Counter(SWEEP.split())
    tiny.edit(analyses=["sweep", "sensitivity"])
    assert planned(tiny) == Counter((SWEEP + REPORT).split())


@pytest.mark.thorough
def test_validate_tells_its_cost_first_and_keeps_its_runs(finished):
    tiny = finished()
    first = (tiny.folder / "printed").read_text().splitlines()[0]
    assert "validate makes up to 37 simulator runs" in first
    assert tiny.calls == 32 + 37
    tiny.edit(analyses=[], validation={"truths": 6}, discrepancy="additive")
    assert tiny.run("--", "validate") == ["validate", "page"]
    assert tiny.calls == 32 + 37 + 1


def test_snakemakes_own_report_lists_the_results(finished):
    tiny = finished()
    assert tiny.run("--", "--report", "all.html") == []
    page = (tiny.folder / "all.html").read_text()
    assert all(name in page for name in ("summary.csv", "predictions.png", "sensitivity"))
