"""What a file declares, found without running its imports where its decorators do not need them."""

import ast
import copy
import json
from pathlib import Path
from typing import Any

from ascend import resources

from .failures import Refusal
from .fingerprint import fingerprint
from .modules import load, parse

DECORATORS = {"pyspark", "read", "singular_test", "snowpark", "task", "transform"}


def describe(path: str, text: str, may_import: bool) -> list[dict[str, Any]] | None:
    """None if the file has to be imported and may not be."""
    tree = parse(path, text)
    if not any(map(_could_declare, tree.body)):
        return []
    outline = _outline(tree)
    if outline is None and not may_import:
        return None
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    lines = {node.name: node.decorator_list[0].lineno for node in functions if node.decorator_list}
    digest = fingerprint(tree, Path(path))
    return [
        {
            "role": role,
            "function": function.__name__,
            "line": lines.get(function.__name__, 1),
            "options": {name: _plain(name, value) for name, value in options.items()},
            "fingerprint": digest,
        }
        for role, options, function in load(path, outline or tree)
    ]


def _plain(name: str, value: object) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=_as_text))
    except (TypeError, ValueError) as error:
        raise Refusal(f"`{name}` cannot be read: {error}", "use text, numbers, lists and dictionaries") from error


def _as_text(value: object) -> str:
    import datetime
    import decimal

    if isinstance(value, datetime.date | decimal.Decimal):
        return str(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _is_decorated(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and bool(node.decorator_list)


def _could_declare(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return bool(node.decorator_list)
    return any(isinstance(part, ast.Call) or getattr(part, "decorator_list", None) for part in ast.walk(node))


def _names(*nodes: ast.AST) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _bound(node: ast.Import | ast.ImportFrom) -> set[str]:
    return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}


def _outline(tree: ast.Module) -> ast.Module | None:
    """The file cut down to its decorators and their constants. None if anything else could bear on them."""
    kept: list[ast.stmt] = []
    imported: set[str] = set()
    constants: set[str] = set()
    for node in tree.body:
        known = imported | constants
        if isinstance(node, ast.ImportFrom) and node.module == resources.__name__:
            imported |= _bound(node)
            kept.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            if _bound(node) & known or ("*" in _bound(node) and known):
                return None
        elif isinstance(node, ast.FunctionDef):
            used = _names(*node.decorator_list)
            if used and used <= known:
                kept.append(_without_body(node))
            elif used or _names(node) & imported & DECORATORS:
                return None
            # A component may be named like a decorator, or like a constant.
            imported.discard(node.name)
            constants.discard(node.name)
        elif isinstance(node, ast.Assign) and _is_constant(node, known):
            constants |= _names(*node.targets)
            kept.append(node)
        elif _names(node) & known:
            return None
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            # It may call something that changes them.
            constants.clear()
    return ast.Module(kept, []) if any(map(_is_decorated, kept)) else None


def _is_constant(node: ast.Assign, known: set[str]) -> bool:
    return all(isinstance(target, ast.Name) for target in node.targets) and _names(node.value) <= known


def _without_body(function: ast.FunctionDef) -> ast.FunctionDef:
    empty = copy.copy(function)
    empty.args = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
    empty.returns = None
    empty.body = [ast.copy_location(ast.Pass(), function)]
    return empty
