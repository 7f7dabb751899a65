"""Which results folder is a study's, when several studies have one name."""

import json
import os
from contextlib import suppress
from pathlib import Path

from stochcal.core.atomic import replace_text
from stochcal.core.digest import digest

_OWNER = ".study"
INHERITED = ".inherited"
"""Marks a folder with runs of a study that has moved, and may come for them."""


def results_folder(root: Path, file: Path) -> Path:
    """`root/NAME`, unless another study file has it; then the study's own folder is named too."""
    file = _resolved(file)
    longer = f"{file.parent.name}-{file.stem}".translate(str.maketrans("{}", "()"))
    folders = [root / name for name in (file.stem, longer, f"{longer}-{digest(str(file))[:6]}")]
    owners = {folder: owner_of(folder) for folder in folders}
    own = (folder for folder in folders if owners[folder] == file)
    free = (folder for folder in folders if _is_free(folder, owners[folder], file))
    return next(own, None) or next(free, folders[-1])


def claim(folder: Path, file: Path | None) -> None:
    """Both paths are kept, since the folder may be moved with its study or without it."""
    paths = (
        [os.path.relpath(_resolved(file), folder.resolve()), str(_resolved(file))] if file else []
    )
    with suppress(OSError):
        if (folder / _OWNER).read_text() == json.dumps(paths):
            return
    if (before := owner_of(folder)) and not before.exists():
        (folder / INHERITED).touch()
    replace_text(folder / _OWNER, json.dumps(paths))


def owner_of(folder: Path) -> Path | None:
    """The study file, which may have gone since. None for a study in code, or if it is unknown."""
    try:
        texts = json.loads((folder / _OWNER).read_bytes())
    except OSError, ValueError:
        return None
    paths = [Path(os.path.normpath(folder.resolve() / text)) for text in texts]
    return next(filter(Path.exists, paths), paths[-1] if paths else None)


def _resolved(file: Path) -> Path:
    return file.absolute().parent.resolve() / file.name


def _is_free(folder: Path, owner: Path | None, file: Path) -> bool:
    if owner or (folder / _OWNER).exists() or folder.resolve().parents[1] == file.parent:
        return not (owner and owner.exists())
    return not any(
        (other := path.parent.resolve() / file.name) != file and other.exists()
        for path in _files_named_by(folder / "study.nc")
    )


def _files_named_by(snapshot: Path) -> list[Path]:
    """Format version 1 names no study file, but its simulator and observations mostly lie by it."""
    if not snapshot.exists():
        return []
    import h5py

    with suppress(OSError, KeyError, ValueError), h5py.File(snapshot, "r") as stored:
        keys = json.loads(json.loads(stored.attrs["layout"])["fields"]["keys"])
        named = keys["observations"]["file"], keys["simulator"].get("python")
        return [Path(text) for text in named if text]
    return []
