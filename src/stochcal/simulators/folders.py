"""The folder that a simulator runs in."""

import shutil
from collections.abc import Iterable
from pathlib import Path


def copy_into(folder: Path, paths: Iterable[Path], study: Path) -> None:
    """Copy inputs to the same place as in the study, and link them under their bare names.

    They are copies because a program that rewrites its input must not reach the original.
    """
    places = {}
    for path in paths:
        inside = path.is_relative_to(study) and ".." not in path.relative_to(study).parts
        places[path] = place = path.relative_to(study) if inside else Path(path.name)
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, folder / place, dirs_exist_ok=True)
        elif not (folder / place).exists():
            shutil.copy2(path, folder / place)
    for path, place in places.items():
        if not (folder / path.name).exists():
            (folder / path.name).symlink_to(place)
