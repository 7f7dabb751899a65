"""Record what a simulator's runs read, and stop if any of it changes under them."""

import os
import stat
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from stochcal.core.errors import StudyError
from stochcal.core.file_digests import FileDigests, stamp
from stochcal.core.installed import is_software, is_system_data
from stochcal.simulators.mentions import Mentions
from stochcal.simulators.provenance import DIGESTS, Provenance, editing
from stochcal.simulators.rewrites import Rewrites
from stochcal.simulators.run import Task
from stochcal.simulators.surroundings import (
    CLUTTER,
    CODE,
    LISTING,
    VARIABLE,
    Surroundings,
    entries_of,
    walk,
)
from stochcal.simulators.tracing import Trace, Watcher, tracing
from stochcal.study.simulators import CommandSimulator, PythonSimulator

# Some simulators leave a file for every run.
_MOST_NOTED = 1000
# In nanoseconds: a file's times lag the clock by up to this.
_TICK = 20_000_000
# In seconds: if this process is killed, its runs may have written this long after its last note.
_GRACE = 3
# The machine's own records, which any program may consult.
_MACHINE = tuple(f"/var/{name}/" for name in ("cache", "db", "lib/sss", "run", "spool"))
_CODE = {".py", ".m", ".so", ".a", ".yaml", ".yml"}
_NOTES = tuple(suffix for suffix in CLUTTER if suffix not in (".yaml", ".yml"))


class Recorder:
    """A file is an input once a run has read it.

    A watched folder does not tell who opened a file, so what only a watch saw is an input only if
    the simulator's own texts name it too. Where a run was partly out of sight, naming is enough.
    Otherwise a file that is only named is a suspect.
    """

    def __init__(
        self,
        spec: PythonSimulator | CommandSimulator,
        store: Path | None,
        known: Provenance | None = None,
    ) -> None:
        self.store = store
        self.around = Surroundings(spec, FileDigests(store and store.parent / DIGESTS))
        self.known = known or (store and Provenance.load(store)) or Provenance()
        self.scratch = [store.parent] if store else []
        """Where the runs' own folders are."""
        self.watcher, self._rewrites = Watcher(), Rewrites(self.around)
        self._declared = {name: self.around.digest(name) for name in self.around.declared}
        self._stamps: dict[Path, list[int]] = {}
        self._settled: set[str] = set()
        self._roots: list[Path] = []
        self._spans: list[tuple[Task, int, int]] = []
        self._changed_once: dict[str, int] = {}
        self._edits: list[int] = []
        self._absent: set[str] = set()
        self._named: tuple[int, set[str]] = -1, set()

    @cached_property
    def mentions(self) -> Mentions:
        around = self.around
        self._add_inputs([*map(around.name, around.modules.values())])
        self._add_inputs(CODE + module for module in around.modules)
        return Mentions(around, {*self._declared, *self.known.inputs} - self.known.unnamed)

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Around some runs. What has happened since the last ones was not their doing."""
        self.check_unchanged()
        self._follow_mentions()
        self._rewrites.keep_edits()
        self.watcher.take()
        try:
            self.poll()
            yield
        finally:
            self.around.digests.save()
            self._rewrites.allow(self.known.reread & self.known.written, 0)

    def poll(self) -> None:
        self.watcher.poll()
        self._rewrites.allow(self.known.reread & self.known.written, _GRACE)

    def record(self, task: Task, python: Trace, followed: Trace, start: int) -> None:
        """After a run that began at `start`, in nanoseconds, and before it is stored."""
        self._spans.append((task, start, time.time_ns()))
        watched = self.watcher.take()
        with tracing() as own:
            self.check_unchanged(python.written | followed.written, under_way=True)
            self._sort_out(python, followed, watched, start)
            while followed.is_partial and self._presume(followed.written | watched.written, start):
                pass
        if followed.was_given_up and self.known.can_be_followed:
            with self._editing() as known:
                known.can_be_followed = False
        self.poll()
        if own.read:  # This process has just read these itself.
            self.watcher.trace.read -= own.read

    def _sort_out(self, python: Trace, followed: Trace, watched: Trace, start: int) -> None:
        texts_before = len(self.mentions.read)
        for link, real in followed.links.items():  # A run may link its data into its own folder.
            if not os.path.lexists(link) or any(map(Path(link).is_relative_to, self.scratch)):
                for paths in (followed.read, followed.written, followed.made):
                    paths |= {real} if link in paths else set()
        sure, written = python.read | followed.read, python.written | followed.written
        read, absent, unchanged, unnamed = (sure | watched.read) - followed.made, set(), {}, set()
        for text in (read | written | watched.written) - self._settled:
            if not (name := self._name(path := Path(text))):
                self._settled.add(text)
            elif (changed := _time_of_change(path)) is None:
                if text in sure and text not in written and not os.path.lexists(path):
                    absent.add(name)
            elif text not in python.read and self._is_machines(path):
                continue
            elif text in watched.written or changed > start - _TICK * (text in written):
                counts = text in read and text in sure
                counts &= not self.around.may_be_no_part(name, self.known)
                self._note_changed(name, text in read, text in python.written, start, counts)
            elif text in read:
                unchanged[name] = text in sure
                if text not in python.read and not path.is_relative_to(self.around.folder):
                    unnamed |= set() if self._leads_on(name) else {name}
        self._absent = {name for name in absent if self.mentions.names(self.around.path(name))}
        self.add_suspects(self._absent)
        self._judge(unchanged, unnamed)
        if len(self.mentions.read) > texts_before:
            self._follow_mentions()

    def _presume(self, seen_written: set[str], start: int) -> bool:
        """Take what the texts name for read. True if that leads to further texts."""
        around, known, texts = self.around, self.known, len(self.mentions.read)
        if self._named[0] != texts:
            self._named = texts, {*islice(self._named_files(), _MOST_NOTED)}
        unchanged = set()
        for name in self._named[1] - known.inputs.keys():
            if str(path := around.path(name)) in seen_written:
                continue
            if (_time_of_change(path) or 0) > start:
                self._note_changed(name, True, False, start)
            elif name not in known.written and os.path.lexists(path):
                unchanged.add(name)
        doubtful = {name for name in unchanged if around.may_be_no_part(name, known)}
        self._add_opened(doubtful)
        leading = {*filter(self._leads_on, inputs := unchanged - doubtful)}
        self._add_inputs(inputs, presumed=True, unnamed=inputs - leading)
        self.mentions.add(leading)
        self._follow_mentions()
        return len(self.mentions.read) > texts

    def _named_files(self) -> Iterator[str]:
        """By their paths; or, in the study's folder or a named one, by a likely word."""
        listings = chain(
            (entries for _, entries in walk([self.around.folder])),
            map(entries_of, sorted(self.mentions.named_folders)),
        )
        near = (Path(entry) for entries in listings for entry in entries)
        for path in chain(map(self.around.path, sorted(self.mentions.files)), near):
            name = None if path.name.endswith(_NOTES) else self._name(path)
            if name and _time_of_change(path) and not self._is_machines(path):
                # Code and studies lie among many of their like that no run uses.
                is_data = _CODE.isdisjoint(path.suffixes) and path.name[0] != "."
                if self.mentions.names(path) and (is_data or self._is_spelt_out(name)):
                    yield name

    def _is_spelt_out(self, name: str) -> bool:
        path = Path(name)
        return self.mentions.has(path.stem if path.suffix in (".py", ".m") else path.name)

    def _leads_on(self, name: str) -> bool:
        """Whether its text is the simulator's own. A far library's words could name anything."""
        path = self.around.path(name)
        is_library = ".so" in path.suffixes and not path.is_relative_to(self.around.folder)
        return self._is_spelt_out(name) and not is_library

    def _is_machines(self, path: Path) -> bool:
        """Such as a list of users, or a ticket that a program finds in the temporary folder."""
        is_temporary = str(path.parent) in ("/tmp", tempfile.gettempdir())
        return (is_temporary or str(path).startswith(_MACHINE)) and not (
            path.is_relative_to(self.around.folder) or self.mentions.has(path.name)
        )

    def note_finished(self) -> None:
        """The last run did without the files that it sought in vain, so making one is an edit."""
        around = self.around
        near = (n for n in self._absent if around.path(n).is_relative_to(around.folder))
        if new := {*near} - self.known.reread:
            with self._editing() as known:
                known.reread |= new

    def take_spoilt(self) -> list[Task]:
        """The runs that were under way when a file changed which has since proved an input."""
        spoilt = [s for s in self._spans if any(s[1] - _TICK < t < s[2] for t in self._edits)]
        self._spans = (
            [span for span in self._spans if span not in spoilt] if spoilt else self._spans
        )
        return [task for task, _, _ in spoilt]

    def check_unchanged(self, written: Collection[str] = (), under_way: bool = False) -> None:
        """Or one model's output would be stored as another's."""
        for name, expected in (self.known.inputs | self._declared).items():
            if name.startswith(CODE):
                continue
            path = self.around.path(name)
            now = stamp(path) if path.exists() else []
            if not now and name in self.known.unnamed:
                continue  # It may be on another node's own disk.
            if (
                self._stamps.get(path) != now
                and self.around.digest_like(name, expected) != expected
            ):
                by_runs = str(path) in written or (under_way and name in self.known.presumed)
                if by_runs and name in self.known.inputs:
                    with self._editing() as known:  # Perhaps a cache: let repeated runs decide.
                        known.nearby[name] = known.inputs.pop(name, "")
                        known.written.add(name)
                        known.reread.add(name)
                raise StudyError(
                    f"{path}, an input of the simulator, changed while it was running: start the "
                    "study again"
                )
            self._stamps[path] = now

    def add_suspects(self, names: Iterable[str]) -> None:
        new = {*names} - self.known.suspects
        if new and len(self.known.suspects) < _MOST_NOTED:
            with self._editing() as known:
                self._suspect(known, new)

    def _suspect(self, known: Provenance, names: set[str]) -> None:
        known.suspects |= names
        for name in names:
            known.nearby.setdefault(name, self.around.digest(name, exact=False) or "")

    def _add_opened(self, names: set[str]) -> None:
        if new := names - self.known.opened:
            with self._editing() as known:
                known.opened |= new
                self._suspect(known, new)

    def _add_inputs(
        self, names: Iterable[str], presumed: bool = False, unnamed: Collection[str] = ()
    ) -> None:
        if new := {*names} - self.known.inputs.keys():
            found = {name: self.around.digest(name, exact=not presumed) or "" for name in new}
            with self._editing() as known:
                known.inputs = found | known.inputs
                known.presumed = known.presumed | new if presumed else known.presumed - new
                known.unnamed |= new.intersection(unnamed)
                known.written -= new
                known.reread -= new

    def _name(self, path: Path) -> str | None:
        """None for a file that is accounted for, or that is nobody's model."""
        name = self.around.name(path)
        known = name in self._declared or name in self.known.inputs
        foreign = is_software(path) or any(map(path.is_relative_to, self.scratch))
        foreign |= is_system_data(path) and not self.mentions.spells_out(path)
        foreign |= not {"__pycache__", ".git"}.isdisjoint(path.parts)
        return None if known or foreign else name

    def _note_changed(
        self, name: str, was_read: bool, by_python: bool, start: int, counts: bool = False
    ) -> None:
        """A run's output or scratch file, or else the user's edit: later runs will tell."""
        known, path = self.known, self.around.path(name)
        if name in known.written:
            if self._changed_once.get(name, start) < start:
                del self._changed_once[name]
        elif len(known.written) >= _MOST_NOTED:
            return
        elif known.nearby.get(name) and not by_python:
            self._changed_once[name] = _time_of_change(path) or start
        elif not (counts or name in known.nearby or self.mentions.names(path)):
            return
        if name not in known.written or was_read or name in known.reread:
            with self._editing() as known:
                known.written.add(name)
                known.reread |= {name} if was_read else set()
                known.nearby[name] = self.around.digest(name, exact=False) or ""

    def _judge(self, read: dict[str, bool], unnamed: set[str]) -> None:
        """`read` says of each file whether a run surely read it. Each input may name others."""
        around, known, path = self.around, self.known, self.around.path
        while named := {n for n, sure in read.items() if sure or self.mentions.names(path(n))}:
            outputs = named & (known.written - self._changed_once.keys())
            doubtful = {name for name in named - outputs if around.may_be_no_part(name, known)}
            self._add_inputs(inputs := named - outputs - doubtful, unnamed=unnamed)
            self._edits += [self._changed_once.pop(n) for n in inputs if n in self._changed_once]
            for name in outputs - known.reread:
                self._note_changed(name, True, True, 0)
            # Within the study's folder, a file that joins its like is seen anyway.
            far = (Path(n) for n in inputs if not path(n).is_relative_to(around.folder))
            listings = {f"{LISTING}{f.parent}/*{f.suffix}" for f in far if f.suffix != ".py"}
            self._add_opened(doubtful)
            self.add_suspects(listings)
            self.mentions.add(inputs - unnamed)
            read = dict.fromkeys(read.keys() - named, False)
        inside = {name for name in read if path(name).is_relative_to(around.folder)}
        self.add_suspects(inside - known.study_files)

    def _follow_mentions(self) -> None:
        """Watch wherever the simulator's texts lead, and around the study."""
        mentions, folder = self.mentions, self.around.folder
        ours = {*map(self.around.path, {*self._declared, *self.known.study_files})}
        files = {name for name in mentions.files if self.around.path(name) not in ours}
        self.add_suspects(files | {VARIABLE + name for name in mentions.variables})
        roots = [folder, *(f for f in mentions.folders if not folder.is_relative_to(f))]
        if (
            roots := list(dict.fromkeys([*roots, *mentions.relatives(), folder.parent]))
        ) != self._roots:
            self._roots = roots
            for each, entries in walk(roots):
                self.watcher.watch(each, [Path(entry) for entry in entries if entry.is_symlink()])

    @contextmanager
    def _editing(self) -> Iterator[Provenance]:
        with editing(self.store) if self.store else nullcontext(self.known) as known:
            yield known
        vars(self.known).update(vars(known))


def _time_of_change(path: Path) -> int | None:
    """None but for a plain file. A program may try any path, and other runs remove theirs."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_ctime_ns
    return None
