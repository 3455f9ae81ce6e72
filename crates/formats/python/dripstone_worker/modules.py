"""Running the project's own files."""

import ast
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from ascend.resources import Declaration, declarations

# The parts of each name of a module run from the project's files.
_loaded: list[list[str]] = []


def import_folders(project: Path) -> list[Path]:
    return [project / "src", project]


class _UncachedLoader(SourceFileLoader):
    """Cached bytecode would litter the project, and miss an edit made within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        _loaded.append(fullname.split("."))
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def add_import_folders(project: Path) -> None:
    def find(entry: str) -> FileFinder:
        if Path(entry) != project and not any(Path(entry).is_relative_to(project / top) for top in ("src", "flows")):
            raise ImportError
        return FileFinder(entry, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_UncachedLoader, [".py"]))

    sys.path_hooks.insert(0, find)
    source, root = map(str, import_folders(project))
    sys.path.insert(1, source)
    sys.path.append(root)


def forget_project_modules() -> None:
    """The next import runs them afresh. Their packages go too, since they hold them as attributes."""
    names = {".".join(parts[:length]) for parts in _loaded for length in range(1, len(parts) + 1)}
    _loaded.clear()
    for name in names:
        sys.modules.pop(name, None)


def parse(path: str, text: str) -> ast.Module:
    return ast.parse(text, str(Path(path).absolute()))


def load(path: str, tree: ast.Module) -> list[Declaration]:
    """Runs a file as a new module, and gives the components that it declares."""
    module = ModuleType(path.removesuffix(".py").replace("/", "."))
    module.__file__ = str(Path(path).absolute())
    module.__package__ = module.__name__.rpartition(".")[0]
    sys.modules[module.__name__] = module
    _loaded.append(module.__name__.split("."))
    declarations.clear()
    exec(compile(tree, module.__file__, "exec", dont_inherit=True), vars(module))
    # Importing another component's file also runs its decorator.
    return [found for found in declarations if not _is_other_components(found, module.__name__)]


def _is_other_components(declaration: Declaration, module: str) -> bool:
    home = declaration.function.__module__
    function = declaration.function
    return home != module and getattr(sys.modules.get(home), function.__name__, None) is function
