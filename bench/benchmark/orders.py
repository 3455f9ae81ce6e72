"""The data, as SQL that DuckDB and PostgreSQL both run. Every value is a function of the row's id."""

from dataclasses import dataclass
from typing import NamedTuple


class Column(NamedTuple):
    name: str
    type: str
    expression: str


# `revision` is 1 in a row that a batch changes, and 0 otherwise.
COLUMNS = [
    Column("id", "bigint", "id"),
    Column("customer_id", "integer", "id * 2654435761 % 1000003"),
    Column("quantity", "integer", "1 + id * 40503 % 65521 % 20"),
    Column("amount", "decimal(12, 2)", "(id * 48271 % 99991 + revision * 100) * 0.01"),
    Column("status", "text", "(ARRAY['placed', 'paid', 'packed', 'shipped'])[1 + id * 7919 % 104729 % 3 + revision]"),
    Column("reference", "text", "substr(md5(CAST(id AS text)), 1, 16)"),
    Column("created_at", "timestamp", "TIMESTAMP '2024-01-01' + id * INTERVAL '1 second'"),
    Column("updated_at", "timestamp", "TIMESTAMP '2024-01-01' + (id + revision * 86400) * INTERVAL '1 second'"),
]
COLUMN_NAMES = ", ".join(column.name for column in COLUMNS)


def history_query(rows: int) -> str:
    """What a table starts with."""
    return _orders_query(1, rows)


@dataclass(frozen=True)
class Batch:
    """Of a table's `newest` rows, sends every `send_every`-th and changes every `change_every`-th; then adds some."""

    table_rows: int
    newest: int
    added: int
    send_every: int = 1
    change_every: int = 1

    def __str__(self) -> str:
        sent = self.newest // self.send_every
        changed = self.newest // self.change_every
        which = f"newest {sent:,}" if self.send_every == 1 else f"every {self.send_every}th"
        fate = "changed" if changed == sent else f"sent again, {changed:,} of them changed"
        return f"{self.table_rows:,} rows: {which} {fate}, {self.added:,} added"

    def query(self) -> str:
        sent = f"id > {self.table_rows} OR id % {self.send_every} = 0"
        return _orders_query(self._first_id, self._last_id, self._changed, sent)

    def outcome_query(self) -> str:
        """What the table must hold after the merge, worked out without merging."""
        return _orders_query(1, self._last_id, self._changed)

    @property
    def _first_id(self) -> int:
        return self.table_rows - self.newest + 1

    @property
    def _last_id(self) -> int:
        return self.table_rows + self.added

    @property
    def _changed(self) -> str:
        return f"id BETWEEN {self._first_id} AND {self.table_rows} AND id % {self.change_every} = 0"


def _orders_query(first_id: int, last_id: int, changed: str = "false", included: str = "true") -> str:
    columns = ", ".join(f"CAST({column.expression} AS {column.type}) AS {column.name}" for column in COLUMNS)
    return f"""
        SELECT {columns}
        FROM (
            SELECT id, CASE WHEN {changed} THEN 1 ELSE 0 END AS revision
            FROM generate_series(CAST({first_id} AS bigint), {last_id}) AS series (id)
            WHERE {included}
        ) AS ids"""
