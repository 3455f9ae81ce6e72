"""A throwaway PostgreSQL server, and databases in it that are restored from templates."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..files import REPOSITORY
from ..orders import COLUMN_NAMES
from ..process import BenchmarkError, Command, clean_environment
from .database import Database

# All contenders take turns in one database, so that none is timed while another's leftovers are being vacuumed.
WORKING_DATABASE = "bench"


@dataclass(frozen=True)
class PostgresServer:
    url: str
    psql: str

    def execute(self, sql: str, database: str = "postgres") -> str:
        options = ["--no-psqlrc", "--quiet", "--csv", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return Command([self.psql, *options, f"{self.url}/{database}"]).run(sql)

    def version(self) -> str:
        return "PostgreSQL " + self.execute("SHOW server_version").split()[0]


@contextmanager
def throwaway_server() -> Iterator[PostgresServer]:
    # `cat` keeps the server up until its input closes, which also happens if this process is killed.
    announce_and_wait = 'echo "$DRIPSTONE_TEST_POSTGRES" "$(command -v psql)"; exec cat'
    with subprocess.Popen(
        [REPOSITORY / "scripts/postgres", "sh", "-c", announce_and_wait],
        env=clean_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as holder:
        assert holder.stdout is not None
        url, _, psql = holder.stdout.readline().strip().partition(" ")
        if not url:
            raise BenchmarkError("PostgreSQL did not start")
        yield PostgresServer(url, psql)


class PostgresDatabase(Database):
    history = "history"
    batch = "batch"
    row_hash = f"hash_record_extended(ROW({COLUMN_NAMES}), 0)"

    def __init__(self, server: PostgresServer, template: str) -> None:
        self.url = f"{server.url}/{WORKING_DATABASE}"
        self._server = server
        self._template = template

    def start_empty(self, history_query: str) -> None:
        self._recreate_from("template0")
        # First builds are not timed here, and a view leaves half as much to restore.
        self.query(f"CREATE VIEW {self.history} AS {history_query}")

    def offer_batch(self, batch_query: str) -> None:
        self.query(f"""
            DROP TABLE IF EXISTS {self.batch};
            CREATE TABLE {self.batch} AS {batch_query};
            VACUUM ANALYZE {self.batch};
            CHECKPOINT""")

    def has_saved_start(self) -> bool:
        return bool(self._server.execute(f"SELECT 1 FROM pg_database WHERE datname = '{self._template}'"))

    def save_start(self) -> None:
        # A table in service has been visited by autovacuum.
        self.query("VACUUM ANALYZE")
        self._server.execute(f'ALTER DATABASE {WORKING_DATABASE} RENAME TO "{self._template}"')

    def restore_start(self) -> None:
        self._recreate_from(self._template)

    def query(self, sql: str) -> str:
        return self._server.execute(sql, WORKING_DATABASE)

    def _recreate_from(self, template: str) -> None:
        # FILE_COPY syncs the copy, and writes no log for it.
        self._server.execute(f"""
            DROP DATABASE IF EXISTS {WORKING_DATABASE} WITH (FORCE);
            CREATE DATABASE {WORKING_DATABASE} TEMPLATE "{template}" STRATEGY FILE_COPY""")
