"""The next settings for a simulator that its user runs elsewhere."""

import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.data.ensemble import Ensemble
from stochcal.data.tables import find_column, read_table
from stochcal.inference.design import design
from stochcal.problem import Problem
from stochcal.study.design import WAVE_SIZE
from stochcal.study.simulators import EnsembleSimulator

_WAVES_OF_RUNS = 5


def next_wave(problem: Problem, ensemble: Ensemble) -> pd.DataFrame:
    """A wave's rows to append to the design table, with its columns in its order."""
    simulator, budget = problem.study.simulator, problem.study.design
    if not isinstance(simulator, EnsembleSimulator):
        raise StudyError("`next` is for an ensemble; for more runs here, raise `design.runs`")
    if ensemble.is_scattered:
        raise StudyError("`next` needs runs that share one grid; add runs near the posterior")
    by_runs = bool(budget.runs) and problem.study.budget.counts_runs
    count = budget.wave_size or max(WAVE_SIZE, by_runs * (budget.runs or 0) // _WAVES_OF_RUNS)
    made = len(ensemble.values) + len(ensemble.failures)
    if budget.runs and (count := min(count, (budget.runs - made) // (budget.replicates or 1))) < 1:
        raise StudyError(f"the ensemble has {made:,} runs already: raise `design.runs`")
    failed = pd.DataFrame([failure.parameters for failure in ensemble.failures])
    tried = pd.concat([ensemble.settings, failed])
    settings = design(problem, count, tried, ensemble, by_runs=by_runs).by_run()
    arguments = problem.spaces.run.arguments
    settings = arguments.table(settings).drop(columns=list(arguments.fixed))
    source = simulator.ensemble.design
    table = read_table(source)
    old_wave = find_column("wave", table.columns)
    wave = int(table[old_wave].fillna(0).max()) + 1 if old_wave else 1
    new = settings.rename(columns=lambda name: find_column(name, table.columns) or name)
    coordinates = filter(None, (find_column(name, table) for name in ensemble.grid.columns[1:]))
    if controls := [name for name in coordinates if name not in new and table[name].nunique() > 1]:
        new = new.merge(table[controls].drop_duplicates(), how="cross")
    new["run"], new[old_wave or "wave"] = _run_names(table, wave, len(new)), wave
    for name in table.columns.difference(new.columns):
        new[name] = table[name].iloc[0] if table[name].nunique() == 1 else None
    own_names = source.columns | {"run": source.run or "run"}
    return new[list(dict.fromkeys([*table.columns, "run", *new.columns]))].rename(columns=own_names)


def _run_names(table: pd.DataFrame, wave: int, count: int) -> list[int] | list[str]:
    taken = table.get("run", pd.Series([len(table)]))
    numbers = pd.to_numeric(taken, errors="coerce")
    if numbers.notna().all():
        return [int(numbers.max()) + 1 + row for row in range(count)]
    names = (f"wave{wave}_{row + 1}" for row in range(count + len(taken)))
    return [name for name in names if name not in set(taken)][:count]
