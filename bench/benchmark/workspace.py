"""Setting contenders up in the working folder, as entrants that are ready to race."""

import shutil
from contextlib import ExitStack
from enum import Enum
from pathlib import Path

from .databases.database import Database, Fingerprint
from .databases.duckdb import DuckDbFile, duckdb_cli
from .databases.postgres import PostgresDatabase, PostgresServer, throwaway_server
from .databases.trino import TrinoSchema, throwaway_trino
from .graph import model_tree
from .orders import Batch, history_query
from .process import BenchmarkError, Command
from .progress import say
from .race import Entrant
from .tools.dripstone import Dripstone
from .tools.tool import Compiler, Project, Refresher


class Engine(Enum):
    DUCKDB = "DuckDB"
    POSTGRES = "PostgreSQL"
    TRINO = "Trino"


class Workspace:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.postgres: PostgresServer | None = None
        self._trino: dict[str, TrinoSchema] = {}
        self._trino_url = ""
        self._folder = folder
        self._cleanup = cleanup
        self._expected: dict[tuple[type[Database], str], Fingerprint] = {}

    def within(self, name: str) -> "Workspace":
        """Keeps a contender's projects of another kind apart from its usual ones."""
        (self._folder / name).mkdir(exist_ok=True)
        return Workspace(self._folder / name, self._cleanup)

    def merge(self, tool: Refresher, engine: Engine, batch: Batch, models: int = 1) -> Entrant:
        project = self.built_project(tool, engine, batch, models)
        return self._batch_entrant(tool.name, project, batch, tool.refresh(project))

    def upsert(self, dripstone: Dripstone, batch: Batch) -> Entrant:
        project = self.built_project(dripstone, Engine.DUCKDB, batch, models=1)
        return self._batch_entrant(dripstone.name, project, batch, dripstone.upsert(project))

    def first_build(self, dripstone: Dripstone, config: str, rows: int) -> Entrant:
        project = self.project(f"{dripstone.name}-first-build", Engine.DUCKDB)
        dripstone.write_project(project, config)
        return self._first_build_entrant(dripstone.name, project, rows, dripstone.first_build(project))

    def create_table_as(self, rows: int) -> Entrant:
        project = self.project("create-table-as", Engine.DUCKDB)
        assert isinstance(project.database, DuckDbFile)
        statement = f"CREATE TABLE {project.tables[0]} AS SELECT * FROM {project.database.history}"
        command = duckdb_cli(project.folder, project.database.path, "-c", statement)
        return self._first_build_entrant("CREATE TABLE AS", project, rows, command)

    def compile(self, tool: Compiler, models: int) -> Entrant:
        folder = self._folder / f"{tool.name}-compile-{models}"
        tool.write_graph(folder, model_tree(models))

        def forget_earlier_runs() -> None:
            for cache in (".dripstone", "target"):
                shutil.rmtree(folder / cache, ignore_errors=True)

        def check(output: str) -> None:
            if (compiled := tool.count_compiled(folder, output)) != models:
                raise BenchmarkError(f"it compiled {compiled:,} models of {models:,}")

        return Entrant(tool.name, forget_earlier_runs, tool.compile(folder), check)

    def project(self, name: str, engine: Engine, models: int = 1) -> Project:
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        tables = ["orders"] if models == 1 else [f"orders_{number}" for number in range(1, models + 1)]
        if engine is Engine.DUCKDB:
            return Project(folder, DuckDbFile(folder, self._folder / "parquet"), tables)
        if engine is Engine.TRINO:
            self._trino_url = self._trino_url or self._cleanup.enter_context(throwaway_trino())
            schema = self._trino.setdefault(name, TrinoSchema(self._trino_url, name.replace("-", "_")))
            return Project(folder, schema, tables)
        self.postgres = self.postgres or self._cleanup.enter_context(throwaway_server())
        return Project(folder, PostgresDatabase(self.postgres, template=name), tables)

    def built_project(self, tool: Refresher, engine: Engine, batch: Batch, models: int) -> Project:
        """Each tool builds its own starting state, once for all workloads with tables of that size."""
        project = self.project(f"{tool.name}-{engine.name.lower()}-{models}x{batch.table_rows}", engine, models)
        tool.write_project(project)
        if not project.database.has_saved_start():
            say(f"  setting up {project.folder.name}")
            project.database.start_empty(history_query(batch.table_rows))
            project.database.offer_batch(batch.query())
            tool.first_build(project).run()
            # A first build that had already taken the batch would leave the timed run nothing to do.
            self._check_tables(project, history_query(batch.table_rows))
            project.database.save_start()
        return project

    def _batch_entrant(self, label: str, project: Project, batch: Batch, command: Command) -> Entrant:
        def reset() -> None:
            project.database.restore_start()
            project.database.offer_batch(batch.query())

        return Entrant(label, reset, command, lambda _: self._check_tables(project, batch.outcome_query()))

    def _first_build_entrant(self, label: str, project: Project, rows: int, command: Command) -> Entrant:
        history = history_query(rows)
        return Entrant(
            label,
            lambda: project.database.start_empty(history),
            command,
            lambda _: self._check_tables(project, history),
        )

    def _check_tables(self, project: Project, expected_query: str) -> None:
        database = project.database
        key = (type(database), expected_query)
        if key not in self._expected:
            [self._expected[key]] = database.fingerprints([f"({expected_query})"])
        for table, found in zip(project.tables, database.fingerprints(project.tables), strict=True):
            if found != self._expected[key]:
                raise BenchmarkError(f"{table} in {project.folder.name} has {found}, not {self._expected[key]}")
