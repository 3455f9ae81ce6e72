"""The two jobs that a contender can be timed at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..databases.database import Database
from ..graph import Graph
from ..process import Command


@dataclass(frozen=True)
class Project:
    """Tables that are first built from the database's history, and later merged with its batch on `id`."""

    folder: Path
    database: Database
    tables: Sequence[str]
    derived: Mapping[str, str] = field(default_factory=dict)
    """Plain queries by name, with each model that they read as `{name}`."""

    def derived_queries(self, reference: str) -> dict[str, str]:
        """`reference` is how the tool refers to a model, with NAME for its name."""
        names = {name: reference.replace("NAME", name) for name in [*self.tables, *self.derived]}
        return {name: query.format_map(names) for name, query in self.derived.items()}


class Tool(Protocol):
    name: str

    def version(self) -> str: ...


class Refresher(Tool, Protocol):
    def write_project(self, project: Project) -> None: ...

    def first_build(self, project: Project) -> Command: ...

    def refresh(self, project: Project) -> Command: ...


class Compiler(Tool, Protocol):
    def write_graph(self, folder: Path, graph: Graph) -> None: ...

    def compile(self, folder: Path) -> Command: ...

    def count_compiled(self, folder: Path, output: str) -> int: ...
