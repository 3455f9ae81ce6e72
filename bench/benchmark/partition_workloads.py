"""The workloads whose input is many small files, loaded by a Rill model."""

import shutil
from dataclasses import dataclass

from .databases.duckdb import DuckDbFile, duckdb_cli
from .files import write_files
from .goals import Budget
from .orders import history_query
from .process import BenchmarkError, Command
from .race import Entrant
from .tools.dripstone import Dripstone
from .tools.tool import Project
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

ROWS_PER_FILE = 100
SECONDS_PER_PARTITION = 0.002

MODEL = """\
type: model
incremental: true
partitions:
  glob: data/*.parquet
sql: SELECT * FROM read_parquet('{{ .partition.uri }}')
"""


@dataclass(frozen=True)
class Folder:
    """A project with `files` copies of one small file."""

    project: Project
    database: DuckDbFile
    files: int

    @staticmethod
    def make(space: Workspace, name: str, files: int) -> "Folder":
        project = space.project(f"{name}-{files}", Engine.DUCKDB)
        assert isinstance(project.database, DuckDbFile)
        folder = Folder(project, project.database, files)
        write_files(project.folder, {"models/orders.yaml": MODEL})
        if not (project.folder / "data").exists():
            duckdb_cli(project.folder).run(f"COPY ({history_query(ROWS_PER_FILE)}) TO 'one.parquet'")
            (project.folder / "data").mkdir()
            for number in range(files):
                folder.add(number)
        return folder

    def add(self, number: int) -> None:
        shutil.copyfile(self.project.folder / "one.parquet", self.project.folder / f"data/{number:06}.parquet")

    def first_load(self, label: str, command: Command) -> Entrant:
        return Entrant(label, lambda: self.database.path.unlink(missing_ok=True), command, self.check)

    def check(self, _: str) -> None:
        expected = "SELECT count(*), sum(amount) FROM read_parquet('data/*.parquet')"
        if self.database.query("SELECT count(*), sum(amount) FROM orders") != self.database.query(expected):
            raise BenchmarkError("the table's rows are not the files'")


def partition_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    files = max(sizes.rows // 1000, 1)

    def by_partition(space: Workspace) -> Entrant:
        folder = Folder.make(space, "files-first", files)
        return folder.first_load(dripstone.name, dripstone.refresh(folder.project))

    def at_once(space: Workspace) -> Entrant:
        folder = Folder.make(space, "files-first", files)
        statement = "CREATE TABLE orders AS FROM read_parquet('data/*.parquet')"
        command = duckdb_cli(folder.project.folder, folder.database.path, "-c", statement)
        return folder.first_load("one read_parquet", command)

    def one_more(space: Workspace) -> Entrant:
        folder = Folder.make(space, "files-new", files)
        refresh = dripstone.refresh(folder.project)
        if not folder.database.has_saved_start():
            refresh.run()
            folder.database.save_start()
            folder.add(files)
        return Entrant(dripstone.name, folder.database.restore_start, refresh, folder.check)

    return [
        Workload(
            "files-first",
            f"DuckDB, first load of {files:,} files of {ROWS_PER_FILE} rows, a partition each",
            Budget(files * SECONDS_PER_PARTITION, times_other=3),
            [Entry(dripstone, by_partition), Entry(dripstone, at_once)],
        ),
        Workload("files-new", f"DuckDB, {files:,} files loaded and one new", Budget(1), [Entry(dripstone, one_more)]),
    ]
