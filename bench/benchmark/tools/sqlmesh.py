"""SQLMesh on DuckDB, with INCREMENTAL_BY_UNIQUE_KEY models and its state in the same file."""

import json
from functools import cached_property
from pathlib import Path

from ..databases.duckdb import NO_DOWNLOADS, DuckDbFile
from ..files import write_files
from ..orders import COLUMN_NAMES, COLUMNS
from ..packages import describe, pip_install
from ..process import Command
from .tool import Project

# SQLMesh does not accept DuckDB 2.
PINS = {"sqlmesh": "0.236.4", "duckdb": "1.5.6"}

# SQLMesh works only on days that it has not seen: the plan is backdated to load the first, and `run` loads the second.
HISTORY_DAY = "2025-01-01"
BATCH_DAY = "2025-01-02"


class SqlMesh:
    name = "sqlmesh"

    def version(self) -> str:
        return describe(PINS)

    def write_project(self, project: Project) -> None:
        assert isinstance(project.database, DuckDbFile)
        connection = {"type": "duckdb", "database": project.database.path.name, "connector_config": NO_DOWNLOADS}
        config = {
            "gateways": {"bench": {"connection": connection}},
            "model_defaults": {"dialect": "duckdb", "start": HISTORY_DAY},
        }
        models = {f"models/{table}.sql": _model(table, project.database) for table in project.tables}
        for name, query in project.derived_queries("main.NAME").items():
            models[f"models/{name}.sql"] = f"MODEL (name main.{name}, kind FULL);\n\n{query}\n"
        write_files(project.folder, {"config.yaml": json.dumps(config, indent=2)} | models)

    def first_build(self, project: Project) -> Command:
        return self._command(project.folder, "plan", "--auto-apply", "--no-prompts", "--execution-time", BATCH_DAY)

    def refresh(self, project: Project) -> Command:
        return self._command(project.folder, "run", "--end", BATCH_DAY, "--skip-janitor")

    def _command(self, folder: Path, *arguments: str) -> Command:
        # A home of its own keeps the user's gateways out.
        return Command([self._environment / "bin/sqlmesh", *arguments], folder, {"SQLMESH_HOME": str(folder / "home")})

    @cached_property
    def _environment(self) -> Path:
        return pip_install(self.name, PINS)


def _model(table: str, database: DuckDbFile) -> str:
    return f"""\
MODEL (
  name main.{table},
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id),
  columns ({", ".join(f"{column.name} {column.type}" for column in COLUMNS)})
);

SELECT {COLUMN_NAMES}
FROM @IF(@start_ds = '{BATCH_DAY}', {database.batch}, {database.history})
"""
