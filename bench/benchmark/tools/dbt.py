"""dbt, with partial parsing between runs and its default delete+insert strategy, which beats its merge here."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from ..databases.database import Database
from ..databases.duckdb import NO_DOWNLOADS, DuckDbFile
from ..databases.postgres import PostgresDatabase
from ..files import write_files
from ..graph import ROOT_SOURCE, Graph, newer_rows_filter
from ..orders import COLUMN_NAMES
from ..packages import describe, pip_install
from ..process import Command
from .tool import Project

# dbt-core 1.12 downloads a binary of its own while it installs.
PINS = {"dbt-core": "1.11.17", "dbt-duckdb": "1.12.0", "dbt-postgres": "1.11.0", "duckdb": "2.0.1"}

# More threads make the wide workload slower: its time goes on Python, which runs one thread at a time.
THREADS = 1

Settings = Mapping[str, object]


class Dbt:
    name = "dbt"

    def version(self) -> str:
        return describe(PINS)

    def write_project(self, project: Project) -> None:
        database = project.database
        source = f"{{% if is_incremental() %}}{database.batch}{{% else %}}{database.history}{{% endif %}}"
        # On DuckDB an index would only slow the merge down.
        indexes = {"+indexes": [{"columns": ["id"], "unique": True}]} if isinstance(database, PostgresDatabase) else {}
        _write(project.folder, _connection(database), dict.fromkeys(project.tables, source), indexes)
        queries = project.derived_queries("{{ ref('NAME') }}").items()
        config = "{{ config(materialized='table') }}"
        write_files(project.folder, {f"models/{name}.sql": f"{config}\n{query}\n" for name, query in queries})

    def first_build(self, project: Project) -> Command:
        return self.refresh(project)

    def refresh(self, project: Project) -> Command:
        return self._command(project.folder, "run")

    def write_graph(self, folder: Path, graph: Graph) -> None:
        newer_rows = f"{{% if is_incremental() %}}{newer_rows_filter('{{ this }}')}{{% endif %}}"
        sources = {model: f"{{{{ ref('{parent}') }}}}" if parent else ROOT_SOURCE for model, parent in graph.items()}
        _write(folder, {"type": "duckdb"}, {model: f"{source}\n{newer_rows}" for model, source in sources.items()}, {})

    def compile(self, folder: Path) -> Command:
        return self._command(folder, "parse", "--no-partial-parse")

    def count_compiled(self, folder: Path, output: str) -> int:
        projects = json.loads((folder / "target/perf_info.json").read_text())["projects"]
        parsers = [parser for project in projects for parser in project["parsers"]]
        return sum(parser["parsed_path_count"] for parser in parsers if parser["parser"] == "model")

    def _command(self, folder: Path, *arguments: str) -> Command:
        # No other contender writes its whole graph out as JSON.
        return Command([self._environment / "bin/dbt", *arguments, "--profiles-dir", ".", "--no-write-json"], folder)

    @cached_property
    def _environment(self) -> Path:
        return pip_install(self.name, PINS)


def _connection(database: Database) -> Settings:
    if isinstance(database, DuckDbFile):
        return {"type": "duckdb", "path": database.path.name, "config_options": NO_DOWNLOADS}
    assert isinstance(database, PostgresDatabase)
    url = urlsplit(database.url)
    return {
        "type": "postgres",
        "host": url.hostname,
        "port": url.port,
        "user": url.username,
        "password": "",
        "dbname": url.path.lstrip("/"),
        "schema": "public",
    }


def _write(folder: Path, connection: Settings, from_clauses: dict[str, str], model_settings: Settings) -> None:
    models = {"+materialized": "incremental", "+unique_key": "id", **model_settings}
    profile = {"target": "bench", "outputs": {"bench": {**connection, "threads": THREADS}}}
    settings = {
        "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench", "models": {"bench": models}}, indent=2),
        "profiles.yml": json.dumps({"bench": profile}, indent=2),
    }
    queries = {f"models/{name}.sql": f"SELECT {COLUMN_NAMES}\nFROM {clause}\n" for name, clause in from_clauses.items()}
    write_files(folder, settings | queries)
