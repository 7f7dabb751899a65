"""Digests that are the same on every machine and version of Python."""

import ast
import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """Of its bytes; for Python, of its syntax tree, so that comments do not count."""
    if path.suffix == ".py":
        return _source(path.read_bytes())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_digest(tree: ast.AST) -> str:
    return digest(_tree(tree))


@lru_cache(maxsize=256)
def _source(source: bytes) -> str:
    try:
        return tree_digest(ast.parse(source))
    except SyntaxError, ValueError:
        return hashlib.sha256(source).hexdigest()


def _tree(node: Any) -> Any:
    """A syntax tree without docstrings, or the empty fields that new Python versions add."""
    if isinstance(node, list):
        return [_tree(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    parts = {name: _tree(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, sorted(parts.items())]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
