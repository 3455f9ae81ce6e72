"""A DuckDB file in a project's folder, fed from Parquet files beside it."""

import os
import shutil
from functools import cache
from pathlib import Path

from ..files import name_for
from ..orders import COLUMN_NAMES
from ..packages import pip_install
from ..process import Command
from .database import Database

CLI_PINS = {"duckdb-cli": "2.0.1"}
NO_DOWNLOADS = {"autoinstall_known_extensions": False}


@cache
def _native_cli() -> Path:
    # The package's own `duckdb` command is a Python wrapper, whose start-up would count in a timed run.
    return next(pip_install("duckdb", CLI_PINS).glob("lib/*/site-packages/duckdb_cli/duckdb"))


def duckdb_cli(folder: Path, *arguments: str | Path) -> Command:
    settings = "; ".join(f"SET {name} = {value}" for name, value in NO_DOWNLOADS.items())
    return Command([_native_cli(), "-no-init", "-bail", "-csv", "-noheader", "-cmd", settings, *arguments], folder)


class DuckDbFile(Database):
    history = "read_parquet('history.parquet')"
    batch_file = "batch.parquet"
    batch = f"read_parquet('{batch_file}')"
    row_hash = f"hash({COLUMN_NAMES})"

    def __init__(self, folder: Path, parquet_folder: Path) -> None:
        # Dripstone's default target; the peers are told to use it too.
        self.path = folder / "dripstone.duckdb"
        self._start = folder / "start.duckdb"
        self._folder = folder
        self._parquet_folder = parquet_folder

    def start_empty(self, history_query: str) -> None:
        self._remove()
        self._link_parquet("history.parquet", history_query)

    def offer_batch(self, batch_query: str) -> None:
        self._link_parquet(self.batch_file, batch_query)

    def has_saved_start(self) -> bool:
        return self._start.exists()

    def save_start(self) -> None:
        # A contender may leave its commit in the write-ahead log, and only the main file is saved.
        duckdb_cli(self._folder, self.path).run("CHECKPOINT")
        self.path.rename(self._start)

    def restore_start(self) -> None:
        self._remove()
        shutil.copyfile(self._start, self.path)
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def query(self, sql: str) -> str:
        return duckdb_cli(self._folder, "-readonly", self.path).run(sql)

    def _remove(self) -> None:
        for file in self._folder.glob(f"{self.path.name}*"):
            if file.is_file():
                file.unlink()

    def _link_parquet(self, link_name: str, query: str) -> None:
        """Projects name a link, so that one definition and one starting database serve every batch."""
        link = self._folder / link_name
        file = self._parquet_folder / f"{name_for(link.stem, query)}.parquet"
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            duckdb_cli(file.parent).run(f"COPY ({query}) TO 'unfinished.parquet'")
            file.with_name("unfinished.parquet").rename(file)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(file, self._folder))
