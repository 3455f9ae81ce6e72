"""Dripstone and dbt with Python models, in one environment each."""

from functools import cache
from pathlib import Path

from ..databases.duckdb import DuckDbFile
from ..files import REPOSITORY, write_files
from ..orders import COLUMN_NAMES
from ..packages import pip_install
from ..process import Command
from .dbt import Dbt
from .dripstone import Dripstone
from .tool import Project

FLOW = "main"

IBIS_MERGE = """\
from ascend.resources import ref, transform


@transform(inputs=[ref("history"), ref("batch")], materialized="incremental", unique_key="id")
def orders(history, batch, context):
    return (batch if context.is_incremental else history).select({columns})
"""

DBT_MERGE = """\
def model(dbt, session):
    dbt.config(materialized="incremental", unique_key="id")
    return session.read_parquet("batch.parquet" if dbt.is_incremental else "history.parquet").project("{columns}")
"""


@cache
def python() -> Path:
    """With the packages that Dripstone's tests pin, DuckDB's own client among them."""
    lines = (REPOSITORY / "crates/formats/python/requirements.txt").read_text().split()
    return pip_install("python", dict(line.split("==") for line in lines)) / "bin/python"


class DripstoneWithPython(Dripstone):
    def write_project(self, project: Project, config: str = "") -> None:
        sources = {"history": DuckDbFile.history, "batch": DuckDbFile.batch}
        views = {
            f"{name}.sql": f'{{{{ config(materialized="view") }}}} FROM {source}' for name, source in sources.items()
        }
        code = IBIS_MERGE.format(columns=COLUMN_NAMES.split(", "))
        self.write_components(project.folder, views | {f"{table}.py": code for table in project.tables})

    def write_components(self, folder: Path, files: dict[str, str]) -> None:
        write_files(folder / "flows" / FLOW / "components", files)

    def _command(self, folder: Path, *arguments: str) -> Command:
        words = super()._command(folder, *arguments).words
        return Command(words, folder, {"DRIPSTONE_PYTHON": str(python())})


class DbtWithPython(Dbt):
    def write_project(self, project: Project) -> None:
        super().write_project(Project(project.folder, project.database, tables=[]))
        code = DBT_MERGE.format(columns=COLUMN_NAMES)
        write_files(project.folder, {f"models/{table}.py": code for table in project.tables})
