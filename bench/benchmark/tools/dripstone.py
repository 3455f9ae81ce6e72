"""Dripstone, with an ordinary SQLX project and no settings."""

import os
import subprocess
from pathlib import Path

from ..databases.duckdb import DuckDbFile
from ..databases.postgres import PostgresDatabase
from ..databases.trino import TrinoSchema
from ..files import REPOSITORY, write_files
from ..graph import Graph, count_models_named
from ..process import BenchmarkError, Command
from . import sqlx
from .tool import Project

RELEASE_BINARY = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/dripstone"


def build_release() -> None:
    # Not a Command: the build needs the user's own environment, and shows its progress.
    if subprocess.run([REPOSITORY / "scripts/cargo", "build", "--release"]).returncode != 0:
        raise BenchmarkError("Dripstone did not build")


class Dripstone:
    name = "dripstone"

    def __init__(self, binary: Path) -> None:
        self.binary = binary

    def version(self) -> str:
        return Command([self.binary, "--version"]).run().strip()

    def write_project(self, project: Project, config: str = sqlx.MERGE) -> None:
        write_files(project.folder, sqlx.table_definitions(project, config))

    def first_build(self, project: Project) -> Command:
        return self.refresh(project)

    def refresh(self, project: Project) -> Command:
        database = project.database
        target = ["--target", database.url] if isinstance(database, PostgresDatabase | TrinoSchema) else []
        return self._command(project.folder, "run", *target)

    def upsert(self, project: Project) -> Command:
        [table] = project.tables
        return self._command(project.folder, "upsert", DuckDbFile.batch_file, table, "--keys", "id")

    def write_graph(self, folder: Path, graph: Graph) -> None:
        write_files(folder, sqlx.graph_definitions(graph))

    def compile(self, folder: Path) -> Command:
        return self._command(folder, "compile")

    def count_compiled(self, folder: Path, output: str) -> int:
        return count_models_named(output)

    def _command(self, folder: Path, *arguments: str) -> Command:
        return Command([self.binary, *arguments, "--project", folder], folder)
