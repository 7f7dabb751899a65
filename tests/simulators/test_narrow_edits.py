"""Edits that change one setting's output alone, in the middle of the range of forty."""

import multiprocessing
import shutil
import socketserver
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from stochcal.core import storage
from stochcal.data.ensemble import Wave
from stochcal.simulators import following

SETTINGS = np.arange(1.0, 41.0)
HERE = "Path(__file__).parent"
followed = pytest.mark.skipif(not following.IS_SUPPORTED, reason="needs Linux on x86-64")
pytestmark = pytest.mark.slow


def shifts(bench, spec):
    """What has been added to each setting's own value."""
    values = bench.values(spec, SETTINGS)
    return {a: value - a for a, value in zip(SETTINGS, values, strict=True) if value != a}


def at_17(bench, action):
    return bench.program(f"if [ $1 = 17.0 ]; then {action}; fi")


def assert_each_edit_counts(bench, spec, write):
    for x, calls in [(1, 40), (1, 40), (2, 80), (2, 80), (1, 80)]:
        write(x)
        assert (shifts(bench, spec), bench.calls) == ({17: x}, calls)


@followed
@pytest.mark.parametrize("pattern", ["rates.txt", "*"], ids=["by its name", "by its folder"])
def test_data_that_a_site_keeps_in_a_system_folder_count(bench, pattern):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        spec = bench.program(f"value=$(cat {folder}/{pattern})")
        for value in (3, 3, 4):
            Path(folder, "rates.txt").write_text(f"{value}\n")
            assert set(bench.values(spec, SETTINGS[:4])) == {value}


@pytest.fixture
def far(tmp_path_factory):
    """A file that no text names, and a pattern that finds it."""
    folder = tmp_path_factory.mktemp("elsewhere") / "deep" / "down"
    folder.mkdir(parents=True)
    return folder / "q7", f"{folder.parents[1]}"[:-1] + f"[{folder.parents[1].name[-1]}]/*/*/*"


@followed
@pytest.mark.parametrize(
    "action",
    [
        "value=$((17 + $(cat {})))",
        "cd $(dirname {}); value=$((17 + $(cat ../*/*)))",
        "ln -s {} here; value=$((17 + $(cat here)))",
        "read x <> $(echo {}); value=$((17 + x))",
        "f=$(echo {}); dd if=/dev/null of=$f conv=excl,notrunc; value=$((17 + $(cat $f)))",
    ],
    ids=["by its path", "from its folder", "through a link", "for writing too", "made if missing"],
)
def test_a_file_that_a_program_finds_far_away_counts(bench, far, action):
    file, pattern = far
    assert_each_edit_counts(
        bench, at_17(bench, action.format(pattern)), lambda x: file.write_text(f"{x}\n")
    )


@followed
def test_a_file_that_compiled_code_finds_far_away_counts(bench, far):
    def write(x):
        with h5py.File(far[0], "w") as file:
            file.create_dataset("x", data=x, track_times=False)

    read = f"h5py.File(glob.glob({far[1]!r})[0])['x'][()]"
    assert_each_edit_counts(
        bench, bench.python(f"import glob, h5py\nif a == 17: value += {read}"), write
    )


@pytest.fixture
def node(tmp_path):
    """Stands for another machine: it sends the file that it is asked for, and no watch tells."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(server.disk[self.rfile.readline().strip().decode()].encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.disk = {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("place", ["beside the study", "far away", "named by a named script"])
def test_a_file_that_is_read_on_another_machine_counts(bench, node, far, place):
    file = bench.folder / "forcing_1.dat" if place == "beside the study" else far[0]
    asked = {"beside the study": "forcing_$N.dat", "far away": file}.get(place, "job.sh")
    bench.write("job.sh", f"cat {far[0]}")
    ask = f"exec 3<>/dev/tcp/127.0.0.1/{node.server_address[1]}; echo {asked} >&3; cat <&3"

    def write(x):
        file.write_text(str(x))
        node.disk[str(asked).replace("$N", "1")] = str(x)

    spec = at_17(bench, f"value=$((17 + $(N=1 bash -c '{ask}')))")
    assert_each_edit_counts(bench, spec, write)
    bench.write("plot.py", "x = 1")
    bench.write("notes.md", "To do.")
    assert (shifts(bench, spec), bench.calls) == ({17: 1}, 80)


def test_where_nothing_can_be_followed_named_files_count_and_logs_do_not(bench, far, monkeypatch):
    monkeypatch.setattr(following, "IS_SUPPORTED", False)
    bench.write("history.txt", "")
    log = 'echo $1 >> "$(dirname "$0")/history.txt"'
    spec = bench.program(f"{log}; [ $1 != 17.0 ] || value=$((17 + $(cat {far[0]})))")
    neighbour = far[0].with_name("q8")
    neighbour.write_text("")
    assert_each_edit_counts(bench, spec, lambda x: far[0].write_text(str(x)))
    neighbour.write_text("no concern of the simulator's")
    assert (shifts(bench, spec), bench.calls) == ({17: 1}, 80)


@followed
def test_a_file_that_a_run_did_without_counts_once_it_is_there(bench):
    spec = at_17(bench, 'value=$((17 + $(cat "$(dirname "$0")/extra.txt" || echo 0)))')
    assert shifts(bench, spec) == {}
    time.sleep(0.02)
    bench.write("extra.txt", "1")
    assert shifts(bench, spec) == {17: 1}


REWRITES = {
    "python": (
        f"file = {HERE} / 'state.txt'\nx, n = map(int, file.read_text().split())\n"
        "file.write_text(f'{x} {n + 1}')\nvalue += x * (a == 17)"
    ),
    "program": (
        'file="$(dirname "$0")/state.txt"; read x n < "$file"; echo $x $((n + 1)) > "$file"\n'
        "[ $1 != 17.0 ] || value=$((17 + x))"
    ),
}


def edit(bench, x):
    time.sleep(0.02)  # A file system's clock is coarse.
    bench.write("state.txt", f"{x} 0\n")


@pytest.mark.parametrize("kind", REWRITES)
def test_an_edit_of_a_file_that_the_runs_rewrite_makes_new_runs(bench, kind):
    spec = getattr(bench, kind)(REWRITES[kind])
    for x in (1, 2):
        edit(bench, x)
        for _ in range(2):
            assert (shifts(bench, spec), bench.calls) == ({17: x}, 40 * x)


def test_such_an_edit_still_counts_once_another_versions_runs_have_rewritten_the_file(bench):
    for x, version in [(1, ""), (2, "\npass"), (None, "")]:
        if x:
            edit(bench, x)
        assert shifts(bench, bench.python(REWRITES["python"] + version)) == {17: x or 2}


@pytest.mark.thorough
def test_another_studys_runs_that_rewrite_the_file_are_no_edit_and_hide_none(bench):
    spec, ours = bench.python(REWRITES["python"]), bench.store
    bench.write("state.txt", "1 0")
    for bench.store in (ours, ours.with_name("other runs"), ours):
        assert shifts(bench, spec) == {17: 1}
    assert bench.calls == 80 + 6
    edit(bench, 2)
    for bench.store in (ours, ours.with_name("other runs")):
        assert shifts(bench, spec) == {17: 2}


def test_a_study_that_is_killed_after_a_run_rewrote_the_file_keeps_its_runs(bench):
    die = "\nif a == 31 and n == 30: os.kill(os.getppid(), signal.SIGKILL); time.sleep(60)"
    spec = bench.python(REWRITES["python"] + die)
    edit(bench, 1)
    study = multiprocessing.get_context("fork").Process(target=shifts, args=(bench, spec))
    study.start()
    study.join()
    assert (study.exitcode, bench.calls) == (-9, 31)
    assert shifts(bench, spec) == {17: 1}
    assert bench.calls <= 31 + 7 + 10


@followed
def test_a_scratch_file_that_each_run_writes_before_reading_is_no_input(bench):
    spec = bench.program('file="$(dirname "$0")/work.txt"; echo $1 > "$file"; value=$(cat "$file")')
    for _ in range(2):
        bench.write("work.txt", "left by hand")
        assert (shifts(bench, spec), bench.calls) == ({}, 40)


def observe(bench, x):
    bench.tables = [bench.write("observed.csv", f"t,value\n0,{x}\n1,5\n")]


TABLE = f"pd.read_csv({HERE} / 'observed.csv')"


def test_a_table_that_only_some_runs_read_counts(bench):
    spec = bench.python(f"if a == 17: value += {TABLE}['value'][0]")
    for x in (1, 2):
        observe(bench, x)
        assert shifts(bench, spec) == {17: x}


def test_a_table_that_matters_only_near_the_posterior_counts(bench):
    spec = bench.python(f"value += (a == 17) * {TABLE}['value'][0]")
    wave = Wave(pd.DataFrame({"a": SETTINGS}), pd.DataFrame({"a": [16.8, 17.1, 17.2, 17.9]}))
    for x in (1, 2):
        observe(bench, x)
        assert shifts(bench, spec) == {17: x}
        storage.save([wave], bench.simulation(spec).store.folder / "kept.design.nc")


def test_a_table_that_matters_only_in_the_middle_of_a_design_without_waves_counts(bench):
    spec = bench.python(f"value += (16 < a < 25) * {TABLE}['value'][0]")
    for x in (1, 2):
        observe(bench, x)
        assert shifts(bench, spec) == dict.fromkeys(range(17, 25), x)


@pytest.mark.parametrize(
    ("kind", "body"),
    [("python", f"{TABLE}['t']"), ("program", 'cut -d, -f1 "$(dirname "$0")/observed.csv"')],
)
def test_a_typo_in_a_table_that_is_read_for_its_times_costs_a_few_runs_once(bench, kind, body):
    spec = getattr(bench, kind)(body)
    for x, calls in [(1, 40), (2, 46), (2, 46)]:
        observe(bench, x)
        assert (shifts(bench, spec), bench.calls) == ({}, calls)


@followed
def test_a_program_that_must_gain_rights_starts_again_unfollowed_and_only_once(bench):
    launcher = Path(shutil.copy(shutil.which("grep"), bench.folder / "launch"))
    launcher.chmod(0o4755)
    spec = bench.program(f'"{launcher}" -q "TracerPid:.0$" /proc/self/status || value=0')
    assert (bench.values(spec, [1, 2]), bench.calls) == ([1, 2], 2 + 1)
    assert (bench.values(spec, [3, 4]), bench.calls) == ([3, 4], 4 + 1)


INTERRUPTED = """#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>
static volatile int ticks;
static void tick(int number) { ticks++; }
int main(void) {
    struct sigaction action = {.sa_handler = tick};
    struct itimerval often = {{0, 1000}, {0, 1000}};
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &often, 0);
    while (ticks < 200) if (close(open("/dev/null", O_RDONLY))) return 1;
}
"""


@followed
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_followed_program_gets_its_signals_and_they_interrupt_no_open(bench):
    subprocess.run(["cc", bench.write("a.c", INTERRUPTED), "-o", bench.folder / "a"], check=True)
    assert bench.values(bench.program('"$(dirname "$0")/a" || exit', timeout=60), [1]) == [1]


@followed
def test_a_followed_program_can_be_suspended(bench):
    counter = "(while :; do echo >> ticks; sleep 0.01; done) & sleep 0.1; kill -STOP $!; sleep 0.2"
    check = "n=$(wc -l < ticks); sleep 0.2; [ $n = $(wc -l < ticks) ] || value=0; kill -KILL $!"
    assert bench.values(bench.program(f"{counter}; {check}"), [1]) == [1]


def test_a_program_may_try_to_open_what_is_no_file(bench):
    spec = bench.program(
        f'cat "{bench.folder}" "{bench.folder}/model/x" "{bench.folder}/{"x" * 300}" /'
    )
    for _ in range(2):
        assert (bench.values(spec), bench.calls) == ([1, 2, 3], 3)
