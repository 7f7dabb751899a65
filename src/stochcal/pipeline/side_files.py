"""The files that a study's constraint, closed form or hooks read, which no key names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from stochcal.core.atomic import replace_text
from stochcal.core.file_digests import FileDigests
from stochcal.core.installed import is_installed
from stochcal.pipeline.plan import study_files
from stochcal.simulators.tracing import Trace, tracing
from stochcal.study.model import Study

_SUFFIX = ".read"


def has_side_code(study: Study) -> bool:
    return bool(study.constraint or study.closed_form or study.hooks or study.derived)


@contextmanager
def noting_side_files(study: Study, log: Path) -> Iterator[None]:
    """Keep beside a job's log the digests of the other files that it reads."""
    with tracing() if has_side_code(study) else nullcontext(Trace()) as trace:
        yield
    named, results = {*map(Path.resolve, study_files(study))}, log.resolve().parents[1]
    read = {Path(text).resolve() for text in trace.read - trace.written if not is_installed(text)}
    others = (path for path in read - named if path.is_file() and results not in path.parents)
    # Libraries and Snakemake keep their caches in hidden folders.
    digests = {str(p): FileDigests().file(p) for p in others if not _is_hidden(p, results)}
    if digests:
        replace_text(log.with_suffix(_SUFFIX), json.dumps(digests))


def outdated_notes(folder: Path, digests: FileDigests) -> list[Path]:
    """Those that hold the digest of a file which has since changed."""
    return [
        note
        for note in folder.glob(f"logs/*{_SUFFIX}")
        if any(
            not Path(name).is_file() or digests.file(Path(name)) != expected
            for name, expected in json.loads(note.read_bytes()).items()
        )
    ]


def _is_hidden(path: Path, results: Path) -> bool:
    return any(p.name.startswith(".") for p in {*path.parents} - {*results.parents})
