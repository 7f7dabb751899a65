"""Digests of files and of library code, remembered from one run to the next."""

import ast
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from stochcal.digest import digest, file_digest, tree_digest

LIBRARY = Path(__file__).parents[1]
# A file system's clock is coarse: a file this young could change again and keep its times.
_SETTLED_SECONDS = 2


class Digests:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._seen: dict[Path, dict[str, Any]] = {}
        try:
            self._kept = json.loads(cache.read_bytes())
        except (OSError, ValueError):
            self._kept = {}

    def save(self) -> None:
        settled = time.time_ns() - _SETTLED_SECONDS * 10**9
        fresh = {str(path): e for path, e in self._seen.items() if e["stamp"][0] < settled}
        if self._kept | fresh != self._kept:
            with suppress(OSError):
                self.cache.parent.mkdir(parents=True, exist_ok=True)
                part = self.cache.with_suffix(f".{os.getpid()}")
                part.write_text(json.dumps(self._kept | fresh))
                part.replace(self.cache)

    def file(self, path: Path) -> str:
        """Of its bytes; for Python, of its syntax tree, so that comments do not count."""
        return str(self._entry(path)["digest"])

    def code(self, modules: Iterable[str]) -> str:
        """Of these library modules, and of all that they import, directly or not."""
        found = list(dict.fromkeys(path for name in modules for path in self._sources(name)))
        for path in found:
            for name in self._entry(path)["imports"]:
                found.extend(source for source in self._sources(name) if source not in found)
        return digest(sorted(self.file(path) for path in found))

    def stage(self, name: str) -> str:
        """Of a function in `stages.py`, and of the modules that it imports."""
        function = self._stage_functions[name]
        return digest([tree_digest(function), self.code(["stochcal.storage", *_imports(function)])])

    @cached_property
    def _stage_functions(self) -> dict[str, ast.AST]:
        tree = ast.parse(Path(__file__).with_name("stages.py").read_bytes())
        return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

    @cached_property
    def _modules(self) -> dict[str, Path]:
        files = {path.relative_to(LIBRARY).with_suffix(""): path for path in LIBRARY.rglob("*.py")}
        return {".".join(name.parts).removesuffix(".__init__"): f for name, f in files.items()}

    def _sources(self, dotted: str) -> list[Path]:
        parts = dotted.split(".")[1:]
        names = (".".join(parts[: end + 1]) for end in range(len(parts)))
        return [self._modules[name] for name in names if name in self._modules]

    def _entry(self, path: Path) -> dict[str, Any]:
        if path not in self._seen:
            status = path.stat()
            # No program can set the change time, so an edit that keeps mtime and size still shows.
            stamp = [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]
            entry = self._kept.get(str(path))
            if not entry or entry["stamp"] != stamp:
                entry = {"stamp": stamp, "digest": file_digest(path)}
                if path.suffix == ".py" and path.is_relative_to(LIBRARY):
                    entry["imports"] = _imports(ast.parse(path.read_bytes()))
            self._seen[path] = entry
        return self._seen[path]


def _imports(tree: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.startswith("stochcal.")]
