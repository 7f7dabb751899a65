"""Find the store of runs that belongs to today's simulator. Nothing here imports NumPy."""

import shutil
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest
from stochcal.core.file_digests import FileDigests
from stochcal.simulators.keys import reachable_key, simulator_key
from stochcal.simulators.mentions import Mentions
from stochcal.simulators.provenance import DIGESTS, Provenance, editing, saved_at
from stochcal.simulators.rewrites import Rewrites
from stochcal.simulators.surroundings import CODE, Surroundings
from stochcal.study.simulators import CommandSimulator, PythonSimulator, SimulatorSpec

FAILED, DESIGN = ".failed.nc", ".design.nc"
_CURRENT = "current.txt"


def current_store(root: Path, spec: SimulatorSpec) -> Path:
    """The one that was chosen when the workflow began."""
    if isinstance(spec, PythonSimulator | CommandSimulator):
        return root / (root / _CURRENT).read_text().strip()
    return root / simulator_key(spec)


def records(store: Path, failed: bool = False) -> list[Path]:
    found = store.glob(f"[!.]*{FAILED}" if failed else "[!.]*.nc")
    return sorted(path for path in found if failed or len(path.suffixes) == 1)


def drop_failures(store: Path) -> None:
    """But for time-outs, which wait for a longer limit."""
    for record in records(store, failed=True):
        if b'"kind": "timeout"' in record.read_bytes():
            continue
        shutil.rmtree(store / record.name.removesuffix(FAILED), ignore_errors=True)
        record.unlink()


@dataclass(frozen=True)
class Choice:
    store: Path
    label: str
    """What the store's label will be, if its runs hold."""
    is_certain: bool
    """If not, a stored run must be repeated first."""


class Catalogue:
    """The stores in `root`: one for each version of a user's simulator."""

    def __init__(
        self, root: Path, spec: PythonSimulator | CommandSimulator, study_files: Collection[Path]
    ) -> None:
        self.root, self.spec = root.absolute(), spec
        self.around = around = Surroundings(spec, FileDigests(self.root / DIGESTS))
        self.study_files = {*map(around.name, study_files)} - around.declared

    @cached_property
    def key(self) -> str:
        return simulator_key(self.spec, self.around.digests.file)

    @cached_property
    def declared(self) -> str:
        return reachable_key(self.spec, self.around.digests.file)

    def candidates(self, root: Path) -> list[Path]:
        """The stores there whose known inputs are as they are now, the last one used first."""
        last = None
        with suppress(OSError):
            last = current_store(root, self.spec)
        stores = (store for store in root.glob("[!.]*/") if self._may_serve(store))
        return sorted(stores, key=lambda store: (store != last, store.name))

    def choose(self) -> Choice:
        stores = self.candidates(self.root)
        used = [store for store in stores if records(store)]
        certain = next((store for store in used if not self.changes(store)), None)
        if used and not certain:
            known = Provenance.load(used[0]) or Provenance()
            choice = Choice(used[0], digest([known.label, self._nearby(known)]), False)
        else:
            store = certain or (stores[0] if stores else self.new_store())
            if not certain:  # Where nothing has ever run, a failure says little of its setting.
                drop_failures(store)
            choice = Choice(store, self.accept(store), True)
        self.around.digests.save()
        return choice

    def label(self) -> str:
        """Of the store in use."""
        return (Provenance.load(current_store(self.root, self.spec)) or Provenance()).label

    def new_store(self) -> Path:
        names = (f"{self.key}-{n}" if n > 1 else self.key for n in count(1))
        return next(store for name in names if not (store := self.root / name).exists())

    def accept(self, store: Path, label: str = "", on_a_cluster: bool = False) -> str:
        """Note that the store's runs hold as things are now, and return its label."""
        with editing(store) as known:
            known.declared, known.study_files = self.declared, self.study_files
            known.lineage = known.lineage or uuid.uuid4().hex
            known.label = label or known.label or known.lineage
            known.inputs = {n: d for n, d in known.inputs.items() if not self._has_gone(n)}
            known.nearby = self._nearby(known)
            if on_a_cluster:  # A node's variables and programs are not those that a start sees.
                known.nearby = {
                    n: d for n, d in known.nearby.items() if Surroundings.is_file_name(n)
                }
        with suppress(OSError):
            if current_store(self.root, self.spec) == store:
                return known.label
        replace_text(self.root / _CURRENT, f"{store.name}\n")
        return known.label

    def _may_serve(self, store: Path) -> bool:
        known = Provenance.load(store)
        if not (known and known.declared):
            return store.name == self.key
        same = (self.around.digest_like(n, d) in (d, None) for n, d in known.inputs.items())
        return known.declared == self.declared and all(same) and not self._is_edited(store, known)

    def _is_edited(self, store: Path, known: Provenance) -> bool:
        """Whether someone else has changed a file that the runs read and write."""
        return any(
            Rewrites(self.around).last_edit(name) > saved_at(store)
            for name in known.reread - self.study_files
            if self.around.digest(name, exact=False) not in (known.nearby.get(name), None)
        )

    def _has_gone(self, name: str) -> bool:
        return not (name.startswith(CODE) or self.around.path(name).exists())

    def _nearby(self, known: Provenance) -> dict[str, str]:
        return self.around.nearby(known, self.study_files)

    def changes(self, store: Path) -> set[str]:
        """What has changed around the simulator since the store's runs were last known to hold."""
        known = Provenance.load(store)
        if not (known and known.declared):
            return {"all"}
        # Where its folder is missing too, it may be on another node's own disk.
        at_hand = (n for n in known.inputs if n[0] != "/" or Path(n).parent.exists())
        if gone := {*filter(self._has_gone, at_hand)}:
            return gone
        now, names = self._nearby(known), self.around.unexplained(known.nearby, known)
        then = {name: value for name in names if (value := known.nearby.get(name))}
        changed = {name for name in now.keys() & then.keys() if now[name] != then[name]}
        come_or_gone = {*filter(self.around.is_file_name, now.keys() ^ then.keys())}
        changed |= come_or_gone & (known.suspects | known.reread)
        others = come_or_gone - changed - self.study_files
        return changed | (self._that_may_matter(others, known, store) if others else set())

    def _that_may_matter(self, names: set[str], known: Provenance, store: Path) -> set[str]:
        """Of files that have come or gone: those named, or like an input that lies beside them."""
        inputs = map(self.around.path, known.inputs)
        kinds = {(path.parent, path.suffix) for path in inputs if path.suffix != ".py"}
        mentions = Mentions(self.around, {*self.around.declared, *known.inputs} - known.unnamed)
        last_run = max(record.stat().st_mtime for record in records(store))
        return {
            name
            for name, path in zip(names, map(self.around.path, names), strict=True)
            if (path.parent, path.suffix) in kinds or mentions.names(path)
            if not (path.exists() and path.stat().st_ctime <= last_run)  # The runs' own leavings.
        }
