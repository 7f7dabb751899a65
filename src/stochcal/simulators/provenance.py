"""What a store's runs depended on, kept beside them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from stochcal.core.atomic import replace_text

_FILE = "provenance.json"
DIGESTS = ".digests.json"


@dataclass
class Provenance:
    """Files go by their paths from the study's folder. The fields' names are the file's keys."""

    declared: str = ""
    """The digest of what the study declares of the simulator."""
    lineage: str = ""
    """Shared by a store and its copies."""
    label: str = ""
    """Changes whenever what was fitted to these runs must be fitted again."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The digests of the files that the runs have read. A change to one means new runs."""
    nearby: dict[str, str] = field(default_factory=dict)
    """The digests of whatever else may matter. After a change, a repeated run decides."""
    suspects: set[str] = field(default_factory=set)
    """What the runs may have used. It counts as nearby, wherever it is."""
    written: set[str] = field(default_factory=set)
    """The files that the runs themselves write, which are no evidence of an edit."""
    reread: set[str] = field(default_factory=set)
    """Those that they read too, or seek in vain. A change by someone else means new runs."""
    opened: set[str] = field(default_factory=set)
    """The suspects that the runs have read, though they may be no part of the model."""
    presumed: set[str] = field(default_factory=set)
    """The inputs that are only named, by a simulator whose runs were partly out of sight."""
    unnamed: set[str] = field(default_factory=set)
    """The inputs whose text is not the simulator's own, such as a program's libraries."""
    can_be_followed: bool = True
    """False once a run has had to start again without its follower."""
    study_files: set[str] = field(default_factory=set)
    """The study's other files, such as its observations. They are suspects at most."""

    @classmethod
    def load(cls, store: Path) -> Provenance | None:
        try:
            keys = json.loads((store / _FILE).read_bytes())
            return cls(**keys | {k: set(v) for k, v in keys.items() if isinstance(v, list)})
        except FileNotFoundError, ValueError, TypeError:
            return None

    def save(self, store: Path) -> None:
        replace_text(store / _FILE, json.dumps(asdict(self), default=sorted, indent=1))


def saved_at(store: Path) -> int:
    return (store / _FILE).stat().st_mtime_ns


@contextmanager
def editing(store: Path) -> Iterator[Provenance]:
    """The stored record, to be changed while no other job can."""
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / ".provenance.lock"):
        provenance = Provenance.load(store) or Provenance()
        before = asdict(provenance)
        yield provenance
        if asdict(provenance) != before:
            provenance.save(store)
