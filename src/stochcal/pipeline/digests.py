"""Digests of files and of library code, remembered from one run to the next."""

import ast
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from stochcal.digest import digest, file_digest, tree_digest
from stochcal.pipeline.folder import replace_text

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
                replace_text(self.cache, json.dumps(self._kept | fresh))

    def file(self, path: Path) -> str:
        """Of its bytes; for Python, of its syntax tree, so that comments do not count."""
        return str(self._entry(path)["digest"])

    def code(self, names: Iterable[str], unused: Callable[[str, str], bool]) -> str:
        """Of these library modules, and of all that they import, directly or not.

        `unused(importer, imported)` says which imports cannot bear on the result.
        """
        found = list(dict.fromkeys(map(self._home, names)))
        for module in found:
            for name in self._entry(self._modules[module])["imports"]:
                if (home := self._home(name)) not in found and not unused(module, home):
                    found.append(home)
        return self.modules(found)

    def modules(self, names: Iterable[str]) -> str:
        """Of these library modules alone."""
        return digest(sorted(self.file(self._modules[name]) for name in names))

    def stage(self, name: str, unused: Callable[[str, str], bool]) -> str:
        """Of a function in `stages.py`, and of the modules that it imports."""
        function = self._stage_functions[name]
        imported = self.code(["stochcal.storage", *_imports(function)], unused)
        return digest([tree_digest(function), imported])

    @cached_property
    def _stage_functions(self) -> dict[str, ast.AST]:
        tree = ast.parse(Path(__file__).with_name("stages.py").read_bytes())
        return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

    @cached_property
    def _modules(self) -> dict[str, Path]:
        files = {path.relative_to(LIBRARY).with_suffix(""): path for path in LIBRARY.rglob("*.py")}
        return {
            ".".join(["stochcal", *name.parts]).removesuffix(".__init__"): file
            for name, file in files.items()
        }

    def _home(self, name: str) -> str:
        """The module that holds a name. The packages above it only pass it on."""
        return name if name in self._modules else self._home(name.rpartition(".")[0])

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
    return [name for name in names if name.startswith("stochcal.") and "__" not in name]
