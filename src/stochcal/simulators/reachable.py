"""A digest of the part of some Python files that a simulator can reach."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from stochcal.core.digest import file_digest, tree_digest

# With any of these, code can reach a name without spelling it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "modules", "__dict__", "__getattr__"}


def reachable_digests(files: Collection[Path], entries: Collection[str]) -> dict[Path, str]:
    """Each file's digest, without the definitions that neither `entries` nor top-level code use.

    So a constraint may share the simulator's file. Names count across all the files, whatever
    they are bound to, which errs towards keeping a definition.
    """
    try:
        trees = {file: ast.parse(file.read_bytes()) for file in files}
    except SyntaxError, ValueError:  # Loading the file reports this, with its line.
        return {file: file_digest(file) for file in files}
    statements = [statement for tree in trees.values() for statement in tree.body]
    modules = {file.parent.name if file.stem == "__init__" else file.stem for file in files}
    modules |= {
        node.asname
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.alias) and node.asname and node.name.split(".")[-1] in modules
    }
    used, unused = set(entries), {statement: _defined(statement) for statement in statements}
    while reached := [s for s, names in unused.items() if not names or not used.isdisjoint(names)]:
        for statement in reached:
            del unused[statement]
            used.update(_used(statement))
            if _passes_on(statement, modules) or not used.isdisjoint(_REFLECTION):
                return {file: tree_digest(tree) for file, tree in trees.items()}
    return {
        file: tree_digest(ast.Module([s for s in tree.body if s not in unused], []))
        for file, tree in trees.items()
    }


def _defined(statement: ast.stmt) -> set[str]:
    """The names that it binds, if that is all that it can do."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases} - {"*"}
        case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
            parts = target.elts if isinstance(target, ast.Tuple) else [target]
            names = {part.id for part in parts if isinstance(part, ast.Name)}
            acts = value and any(isinstance(n, ast.Call | ast.NamedExpr) for n in ast.walk(value))
            return set() if acts or len(names) < len(parts) else names
    return set()


def _used(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                yield name
            case ast.Constant(value=str(name)):
                yield name


def _passes_on(statement: ast.stmt, modules: set[str]) -> bool:
    """Whether it hands one of the modules to other code, which may then use all that is in it."""
    owners = {node.value for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
    return any(
        (node.id if isinstance(node, ast.Name) else node.attr) in modules and node not in owners
        for node in ast.walk(statement)
        if isinstance(node, ast.Name | ast.Attribute)
    )
