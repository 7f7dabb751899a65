"""Repeat a stored run, to see whether the simulator is still the one that made it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from stochcal.core import storage
from stochcal.core.digest import digest
from stochcal.data.ensemble import Wave
from stochcal.simulators.catalogue import DESIGN, Catalogue, drop_failures, records
from stochcal.simulators.faults import MachineFault
from stochcal.simulators.provenance import Provenance, editing
from stochcal.simulators.recorder import Recorder
from stochcal.simulators.run import Run, Task, output_values
from stochcal.simulators.runner import Runner
from stochcal.simulators.store import Store, encode
from stochcal.study.simulators import CommandSimulator, PythonSimulator

_CONSIDERED, _NEAR_THE_POSTERIOR, _IN_THE_GAPS = 20, 4, 4
_ROUNDING, _NEARLY_REPEATED = 1e-10, 1e-5
# A simulator that does not repeat itself has changed if it is this many times further off.
_BEYOND_ITS_SCATTER = 10


def verified_store(catalogue: Catalogue, label: str = "") -> Path:
    """The folder of today's simulator's runs. Finding it may cost a run.

    A cluster's job is given the `label` that the workflow has already planned with.
    """
    choice = catalogue.choose()
    store, on_a_cluster = choice.store, bool(label)
    if not choice.is_certain:
        with editing(store) as known:
            known.study_files = catalogue.study_files
        changes = catalogue.changes(store)
        suspected = changes & (known.suspects - known.study_files)
        was_read = changes & {*known.reread, *known.opened, *known.inputs}
        tables = {n for n in was_read & known.opened & known.study_files if not n.endswith(".py")}
        repeats = _Repeats(catalogue.spec, store)
        if not known.declared:
            repeats.restore_zones()
        if not (repeats.still_hold(bool(suspected), bool(was_read)) and repeats.have_read(tables)):
            store = catalogue.new_store()
        elif not known.declared:
            repeats.take_named_for_read()
        elif repeats.failure_is_mended():
            drop_failures(store)
            label = label or digest([choice.label, "mended"])
        repeats.hand_over(store)
    if label or not choice.is_certain:
        catalogue.accept(store, label, on_a_cluster)
    return store


class _Repeats:
    def __init__(self, spec: PythonSimulator | CommandSimulator, store: Path) -> None:
        self.spec, self.folder, self.store = spec, store, Store(store, spec)
        self.runner: Runner | None = None
        self._first: dict[str, Run] = {}

    def restore_zones(self) -> None:
        """Of a store of format version 1. It takes the run that `still_hold` would repeat."""
        for stored in self._chosen(widely=False):
            fresh = self._once(stored)
            zoned = _with_zones_of(fresh, stored)
            if zoned and (_gaps(zoned, fresh) <= _ROUNDING).all():
                for run in filter(None, map(self.store.read, self._oldest)):
                    record = encode(_with_zones_of(fresh, run) or run, self.store.limits)
                    self.store.keep(Task.seeded(run.parameters, run.seed), record)

    def still_hold(self, suspected: bool, was_read: bool) -> bool:
        """If a changed file `was_read`, one run is too little to go by."""
        runs = self._chosen(widely=was_read)
        return bool(runs) and all(self._holds(run, suspected) for run in runs)

    def have_read(self, names: set[str]) -> bool:
        """Or the repeats say nothing of the runs that did."""
        assert self.runner and self.runner.recorder
        return names <= self.runner.recorder.known.opened

    @cached_property
    def _oldest(self) -> list[Path]:
        """As they were before any was migrated."""
        return sorted(records(self.folder), key=lambda record: record.stat().st_mtime)

    def _chosen(self, widely: bool) -> list[Run]:
        """First, of the oldest runs, the one with the most distinct values."""
        oldest = self._oldest[: None if widely else _CONSIDERED]
        if not (runs := [*filter(None, map(self.store.read, oldest))]):
            return []
        chosen = [int(np.argmax([len(np.unique(_values(run))) for run in runs[:_CONSIDERED]]))]
        if widely:
            settings = pd.DataFrame([run.parameters for run in runs])
            chosen += _spread(settings, [*_posteriors(self.folder)])
        return [runs[at] for at in dict.fromkeys(chosen)]

    def _once(self, run: Run) -> Run:
        name = Task.seeded(run.parameters, run.seed).name
        self._first[name] = self._first.get(name) or self._again(run)
        return self._first[name]

    def _holds(self, stored: Run, suspected: bool) -> bool:
        """Repeats that never agree tell little, so a `suspected` change is then taken for real."""
        first = self._once(stored)
        gaps = _gaps(stored, first)
        if (gaps <= _ROUNDING).all() or np.isinf(gaps).any():
            return bool((gaps <= _ROUNDING).all())
        scatter = _gaps(first, self._again(stored))
        most = _NEARLY_REPEATED if suspected else np.inf
        return bool(((gaps <= _ROUNDING + _BEYOND_ITS_SCATTER * scatter) & (scatter < most)).all())

    def take_named_for_read(self) -> None:
        """Format version 1 kept no record, and other runs may read more than the repeated one."""
        assert self.runner and self.runner.recorder
        recorder = self.runner.recorder
        around, known = recorder.around, recorder.known
        nearby = around.nearby(known, known.study_files).keys() - around.declared - known.written
        for name in filter(around.is_file_name, nearby):
            if recorder.mentions.has(Path(name).name) and not around.may_be_no_part(name, known):
                known.inputs[name] = around.digest(name) or ""

    def failure_is_mended(self) -> bool:
        runs = map(self.store.read, records(self.folder, failed=True))
        failed = next((r for r in runs if r and r.failure and r.failure.kind != "timeout"), None)
        return failed is not None and self._again(failed).output is not None

    def hand_over(self, store: Path) -> None:
        """What the repeats have read is known of the store that they belong to."""
        if self.runner and self.runner.recorder:
            seen = self.runner.recorder.known
            with editing(store) as known:
                known.inputs |= seen.inputs
                known.suspects |= seen.suspects
                known.reread |= seen.reread
                known.written |= seen.written
                known.opened |= seen.opened
                known.presumed |= seen.presumed
                known.unnamed |= seen.unnamed
                known.can_be_followed = seen.can_be_followed

    def _again(self, run: Run) -> Run:
        if self.runner is None:
            known = Provenance.load(self.folder) or Provenance()
            known.inputs, known.nearby, known.opened = {}, {}, set()
            recorder = Recorder(self.spec, None, known)
            self.runner = Runner(self.spec, list(run.parameters), Store(None, self.spec), recorder)
        task = Task.seeded(run.parameters, run.seed)
        ((_, repeated),) = self.runner.runs([task], lambda: 1, in_workers=True)
        if repeated.failure and repeated.failure.is_lost and not run.failure:
            raise MachineFault.during(task, repeated.failure.message)  # It shows nothing.
        return repeated


def _spread(settings: pd.DataFrame, posteriors: list[pd.DataFrame]) -> list[int]:
    """The rows at the ends of each range, nearest each posterior, and in the widest gaps left."""
    # Choices come to the posteriors' columns as indicators, and a fixed value tells nothing apart.
    settings = pd.get_dummies(settings, prefix_sep="[", dtype=float).fillna(0).astype(float)
    settings.columns = [name + "]" * ("[" in name) for name in settings]
    ordered = {name: np.sort(column) for name, column in settings.items()}

    def ranks(table: pd.DataFrame) -> np.ndarray:  # Unlike values, they suit any prior's scale.
        levels = np.linspace(0, 1, len(settings))
        return np.column_stack(
            [np.interp(own, ordered[name], levels) for name, own in table.items()]
        )

    points, chosen = ranks(settings), []
    for draws in (each.filter(ordered) for each in posteriors if ordered.keys() & {*each}):
        nearest = Counter(
            cdist(ranks(draws), ranks(settings[draws.columns])).argmin(axis=1).tolist()
        )
        chosen += [row for row, _ in nearest.most_common(_NEAR_THE_POSTERIOR)]
    chosen += [*points.argmin(axis=0), *points.argmax(axis=0)]
    for _ in range(_IN_THE_GAPS):
        chosen.append(cdist(points, points[chosen]).min(axis=1).argmax())
    return chosen


def _posteriors(store: Path) -> Iterator[pd.DataFrame]:
    """The latest rough draws of each design that is kept beside the runs."""
    for ledger in sorted(store.glob(f"[!.]*{DESIGN}")):
        waves: list[Wave] = storage.load(ledger)
        yield from [wave.posterior for wave in waves if wave.posterior is not None][-1:]


def _with_zones_of(fresh: Run, stored: Run) -> Run | None:
    """Format version 1 kept a program's times in UTC, without their zone. None if none is lost."""
    if fresh.output is None or stored.output is None:
        return None
    columns = {
        name: column.dt.tz_localize("UTC").dt.tz_convert(zone)
        for name, column in stored.output.items()
        if column.dtype.kind == "M" and column.dt.tz is None
        if (zone := getattr(fresh.output.dtypes.get(name), "tz", None))
    }
    return replace(stored, output=stored.output.assign(**columns)) if columns else None


def _values(run: Run) -> np.ndarray:
    return np.empty(0) if run.output is None else output_values(run.output).astype(float)


def _gaps(one: Run, other: Run) -> np.ndarray:
    """Each column's typical relative difference; infinite unless the tables have one shape."""
    left, right = one.output, other.output
    if left is None or right is None or len(left) != len(right) or [*left] != [*right]:
        return np.array([np.inf])
    return np.array([_gap(left[name], right[name]) for name in left])


def _gap(left: pd.Series, right: pd.Series) -> float:
    if not {left.dtype.kind, right.dtype.kind} <= set("fiu"):
        return float(not left.equals(right))
    ours, theirs = np.nan_to_num([left, right]).astype(float)
    return float(np.sqrt(np.mean(((ours - theirs) / (abs(np.r_[ours, theirs]).max() or 1)) ** 2)))
