"""Tell an edit of a file that the runs rewrite from their own writing, by when it happened.

Each such file has a note beside the study, since other studies may share it. The note's date is the
time until which runs may have written the file. It holds the file's name and its last edit's time.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest
from stochcal.core.file_digests import stamp
from stochcal.simulators.surroundings import Surroundings


class Rewrites:
    def __init__(self, around: Surroundings) -> None:
        self.around, self.folder = around, around.folder / ".stochcal-rewrites"

    def last_edit(self, name: str) -> int:
        """In nanoseconds. With no note, any change is an edit."""
        changed, note = stamp(self.around.path(name))[0], self._note(name)
        with suppress(OSError, ValueError):
            if changed <= note.stat().st_mtime_ns:
                return int(json.loads(note.read_bytes())[1])
        return changed

    def keep_edits(self) -> None:
        """Before runs start, since their writing will hide them."""
        for note in self.folder.glob("[!.]*"):
            with suppress(OSError, ValueError):
                name, noted = json.loads(note.read_bytes())
                if (edit := self.last_edit(name)) != noted:
                    replace_text(note, json.dumps([name, edit]))

    def allow(self, names: Iterable[str], seconds: float) -> None:
        """Note that runs may write these files until so long from now."""
        for name in names:
            with suppress(OSError):
                if not (note := self._note(name)).exists():
                    replace_text(note, json.dumps([name, 0]))
                note.touch()  # The file system's clock may not be this machine's.
                if seconds:
                    os.utime(note, (until := note.stat().st_mtime + seconds, until))

    def _note(self, name: str) -> Path:
        return self.folder / digest(name)
