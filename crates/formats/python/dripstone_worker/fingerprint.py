"""Text that changes exactly when a component's code does, or that of a project module that it imports."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .modules import import_folders

# Decorators' options that decide no row.
INCIDENTAL = {"description", "retry_strategy", "tags", "tests", "timeout"}


def fingerprint(tree: ast.Module, path: Path) -> str:
    spelt: dict[Path, str] = {}
    waiting = list(_imports(tree, path.absolute()))
    while waiting:
        file = waiting.pop()
        if file not in spelt:
            spelt[file], imports = _module(file)
            waiting.extend(imports)
    return " ".join([_spell(tree), *(spelt[file] for file in sorted(spelt))])


@cache
def _module(file: Path) -> tuple[str, list[Path]]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        # The import will say what is wrong with it.
        return "", []
    return _spell(tree), list(_imports(tree, file))


def _imports(tree: ast.Module, file: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            folders, names = import_folders(Path.cwd()), [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = list(file.parents[node.level - 1 : node.level]) if node.level else import_folders(Path.cwd())
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for folder in folders:
            for name in names:
                yield from _files_on_the_way(folder, name)


@cache
def _files_on_the_way(folder: Path, name: str) -> list[Path]:
    parts = name.split(".")
    steps = [folder.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
    return [file for step in steps for file in (step.with_suffix(".py"), step / "__init__.py") if file.is_file()]


def _spell(node: object, in_decorator: bool = False) -> str:
    """Unlike `ast.dump`, the same in every version of Python, and blind to docstrings."""
    if isinstance(node, list):
        return ",".join(filter(None, (_spell(item, in_decorator) for item in node)))
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    if isinstance(node, ast.keyword) and in_decorator and node.arg in INCIDENTAL:
        return ""
    if isinstance(node, ast.ImportFrom) and node.module == "ascend.resources":
        return ""
    if isinstance(node, ast.AST):
        fields = (
            (name, _spell(value, in_decorator or name == "decorator_list")) for name, value in ast.iter_fields(node)
        )
        return f"{type(node).__name__}({' '.join(f'{name}={text}' for name, text in fields if text)})"
    return "" if node is None else str(node)
