import numpy as np
import pandas as pd
import pytest

from stochcal.core.errors import StudyError
from stochcal.simulators.keys import simulator_key
from stochcal.simulators.simulation import Run, gather

OBSERVATIONS = pd.DataFrame({"state": ["y", "y"], "t": [0.0, 1.0], "value": [1.0, 2.0]})


@pytest.mark.parametrize("noise", ["rng.normal()", "np.random.normal()", "random.random()"])
@pytest.mark.slow
def test_runs_do_not_depend_on_batches_cores_or_store(bench, noise):
    spec = bench.python(f"value = {noise}")
    whole = bench.values(spec, replicates=2, store=None)
    first = bench.values(spec, a=[3.0], replicates=2)
    rest = bench.values(spec, a=[1.0, 2.0], replicates=2, cores=2)
    assert whole == rest + first
    assert len(set(whole)) == 6
    assert set(whole).isdisjoint(bench.values(spec, seed=2))


def test_numbas_own_generator_is_seeded(bench):
    import numba

    draw = numba.njit(lambda: np.random.normal())  # noqa: NPY002
    spec = bench.spec(python=lambda parameters, rng: pd.DataFrame({"value": [draw()]}))
    first = bench.values(spec, store=None)
    assert first == bench.values(spec, store=None, cores=2)
    assert len(set(first)) == 3


def test_the_callers_global_generator_is_left_alone(bench):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    bench.run(bench.python(), store=None)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_more_replicates_pay_for_the_new_ones_alone(bench):
    spec = bench.python("value = rng.normal()")
    two, three = bench.values(spec, replicates=2), bench.values(spec, replicates=3)
    assert (bench.calls, three[:2]) == (9, two[:2])


def test_a_stored_table_equals_the_simulators_own(bench):
    table = pd.DataFrame(
        {
            "state": ["é", "b"],
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"]),
            "cell id": [2**60 + 1, -1],
            "wet": [True, False],
            "value": [0.1, 1e-300],
        }
    )
    spec = bench.spec(python=lambda parameters, rng: table)
    for run in bench.run(spec) + bench.run(spec):
        pd.testing.assert_frame_equal(run.output, table)


def test_a_damaged_record_is_made_again(bench):
    spec = bench.python()
    bench.run(spec, a=[1.0])
    (record,) = bench.store.glob("*/*.nc")
    whole = record.read_bytes()
    for length in (0, 20, len(whole) // 2, len(whole) - 8):
        record.write_bytes(whole[:length])
        assert bench.values(spec, a=[1.0]) == [1]
    assert bench.calls == 5


def test_no_flipped_bit_of_a_record_is_read_as_data(bench):
    store = bench.simulation(bench.python()).store
    bench.run(bench.python(), a=[1.0])
    (record,) = bench.store.glob("*/*.nc")
    whole = record.read_bytes()
    for at in range(len(whole)):
        record.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        run = store.read(record)
        assert run is None or run.output["value"].tolist() == [1, 1.5]


def test_a_table_that_is_filled_again_keeps_each_runs_values(bench):
    table = pd.DataFrame({"value": [0.0]})

    def refill(parameters, rng):
        table.loc[0, "value"] = parameters["a"]
        return table

    assert bench.values(bench.spec(python=refill), store=None) == [1, 2, 3]


PARALLEL = """
import numba
@numba.njit(parallel=True)
def total(x):
    s = 0.0
    for i in numba.prange(100):
        s += x
    return s
total(1.0)
"""


@pytest.mark.parametrize("simulator", ['"model.py:simulate"', "model.simulate"])
@pytest.mark.slow
def test_parallel_numba_that_has_already_run_works_in_workers(bench, simulator):
    bench.python("value = total(a)")
    bench.write("model.py", PARALLEL + (bench.folder / "model.py").read_text())
    script = f"""
import pandas as pd, model
from stochcal.simulators.simulation import simulate
from stochcal.study.simulators import PythonSimulator
spec, settings = PythonSimulator(python={simulator}), pd.DataFrame(dict(a=[1, 2]))
runs = simulate(spec, settings, seed=1, replicates=1, store=None, cores=2)
print(*(run.output["value"][0] for run in runs))
"""
    assert bench.script(script) == "100.0 200.0"


def test_comments_limits_and_a_move_keep_the_runs(bench):
    bench.run(bench.python())
    bench.folder = bench.folder.rename(bench.folder.with_name("elsewhere"))
    bench.run(bench.python("# why", timeout="1h", resources={"mem_mb": 10}))
    assert bench.calls == 3


def test_an_edit_to_an_imported_module_or_a_file_makes_new_runs(bench):
    body = "from parts import b\nvalue = b.x + float(Path('mesh.dat').read_text())"
    bench.write("parts/b.py", "from .c import x")
    for x, mesh in [(1, 10), (2, 10), (2, 20)]:
        bench.write("parts/c.py", f"x = {x}")
        bench.write("mesh.dat", str(mesh))
        spec = bench.python(body, files=["mesh.dat"])
        assert bench.values(spec, store=None) == bench.values(spec) == [x + mesh] * 3


def test_a_closures_key_follows_what_it_captures(bench):
    def key(slope):
        return simulator_key(bench.spec(python=lambda parameters, rng: slope))

    assert key(np.ones(2)) == key(np.ones(2)) != key(np.zeros(2))


def test_workers_do_not_share_scratch_files(bench):
    body = (
        "Path('tmp').write_text(str(a))\ntime.sleep(0.05)\nvalue = float(Path('tmp').read_text())"
    )
    assert bench.values(bench.python(body), cores=2) == [1, 2, 3]


def test_the_first_output_is_checked_before_others_start(bench):
    def refuse(output):
        raise StudyError(f"saw {output['value'][0]}")

    with pytest.raises(StudyError, match="saw 2"):
        bench.run(bench.python("assert a > 1"), cores=2, check=refuse)
    assert bench.calls == 2


@pytest.mark.parametrize(
    ("body", "count", "calls"),
    [
        ("", 1, 2),
        ("value = rng.normal()", 5, 2),
        ("rng.random()", 5, 2),
        ("assert a > 1.5", 1, 3),
    ],
)
def test_the_probe_counts_replicates_and_its_runs_are_reused(bench, body, count, calls):
    spec, settings = bench.python(body), pd.DataFrame({"a": [1.1, 2.1]})
    assert bench.simulation(spec).count_replicates(settings) == count
    assert bench.calls == calls
    bench.run(spec, a=settings["a"], replicates=2)
    assert bench.calls == 4


def test_a_program_whose_epidemic_dies_out_at_first_is_still_stochastic(bench):
    spec = bench.program("if [ $1 = 1.0 ]; then value=0; else value=$2; fi")
    assert bench.simulation(spec).count_replicates(pd.DataFrame({"a": [1, 2]})) == 5


def test_gather_groups_replicates_and_counts_a_repeated_run_once(bench):
    spec = bench.python("assert a != 2")
    waves = [bench.run(spec, a=[1, 2], replicates=2), bench.run(spec, a=[1, 3])]
    ensemble = gather(waves, OBSERVATIONS, None)
    assert ensemble.settings["a"].tolist() == [1, 3]
    assert ensemble.wave.tolist() == [0, 1]
    assert ensemble.setting_of_run.tolist() == [0, 0, 1]
    assert ensemble.values.tolist() == [[1, 1.5], [1, 1.5], [3, 3.5]]
    assert [failure.parameters for failure in ensemble.failures] == [{"a": 2}] * 2


def test_a_truncated_output_costs_its_own_run(bench):
    first, *rest = bench.run(bench.python())
    ensemble = gather([[Run(first.parameters, 1, first.output[:1]), *rest]], OBSERVATIONS, None)
    assert ensemble.settings["a"].tolist() == [2, 3]
    assert "no row for state 'y', t 1" in ensemble.failures[0].message


def test_when_all_fail_the_first_error_is_shown(bench):
    runs = bench.run(bench.python("raise ValueError(f'no mesh {a}')"))
    with pytest.raises(StudyError, match=r"all 3 runs.*ValueError: no mesh 1.0 \(model.py, line 9"):
        gather([runs], OBSERVATIONS, None)


def test_each_setting_runs_once_and_then_its_replicates_together(bench):
    seen = []

    def simulate(parameters, rng):
        seen.append(parameters["a"])
        return rng.normal()

    bench.run(bench.spec(python=simulate), replicates=3, store=None)
    assert seen == [1, 2, 3, 1, 1, 2, 2, 3, 3]
