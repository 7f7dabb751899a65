"""The library's own modules: finding them by name, and digests of their code."""

import ast
import functools
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from stochcal.core.digest import digest, tree_digest
from stochcal.core.file_digests import FileDigests

LIBRARY = Path(__file__).parents[1]


def resolve(name: str) -> Any:
    """What `module:name` names in this library, imported only now to keep start-up fast."""
    return pkgutil.resolve_name(f"stochcal.{name}")


def source_files(name: str) -> list[Path]:
    """Of a module or a package, which must exist: a digest of nothing would never change."""
    path = LIBRARY.joinpath(*name.split("."))
    return sorted(path.rglob("*.py")) or [path.with_suffix(".py").resolve(strict=True)]


class CodeDigests(FileDigests):
    """Modules go by their names within the library, such as `core.storage`."""

    def __init__(self, cache: Path) -> None:
        super().__init__(cache)
        # Parsing the library takes seconds, so every folder shares what is known of it.
        self._of_library = FileDigests(LIBRARY / "__pycache__" / "digests.json")
        # One start must see one version of each file.
        self.remembered = functools.cache(self.remembered)  # type: ignore[method-assign]

    def _found(self, path: Path, function: Callable[[Path], Any]) -> Any:
        is_ours = path.is_relative_to(LIBRARY)
        return self._of_library.remembered(path, function) if is_ours else function(path)

    def save(self) -> None:
        super().save()
        self._of_library.save()

    def reached(self, names: Iterable[str], unused: Callable[[str, str], bool]) -> list[str]:
        """These modules and all that they import, but for `unused(importer, imported)`."""
        found = list(dict.fromkeys(map(self._home, names)))
        for module in found:
            for name in self.remembered(self._modules[module], _modules_imported):
                if (home := self._home(name)) not in found and not unused(module, home):
                    found.append(home)
        return found

    def modules(self, names: Iterable[str]) -> str:
        return digest(sorted(self.file(self._modules[name]) for name in names))

    def function(self, module: str, name: str) -> tuple[str, list[str]]:
        """The digest of one function of a module, and what that function itself imports."""
        return self.remembered(self._modules[module], _functions_of)[name]

    @functools.cached_property
    def _modules(self) -> dict[str, Path]:
        files = {path.relative_to(LIBRARY).with_suffix(""): path for path in LIBRARY.rglob("*.py")}
        return {".".join(name.parts).removesuffix(".__init__"): f for name, f in files.items()}

    def _home(self, name: str) -> str:
        """The module that holds a name."""
        return name if name in self._modules else self._home(name.rpartition(".")[0])


def _functions_of(path: Path) -> dict[str, tuple[str, list[str]]]:
    nodes = (n for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.FunctionDef))
    return {node.name: (tree_digest(node), _imports(node)) for node in nodes}


def _modules_imported(path: Path) -> list[str]:
    return _imports(ast.parse(path.read_bytes()))


def _imports(tree: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    ours = (name for name in names if name.startswith("stochcal.") and "__" not in name)
    return [name.removeprefix("stochcal.") for name in ours]
