"""Rows to and from the target, as Parquet files that Dripstone's own connection writes and reads."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .channel import Channel, EngineError
from .failures import Refusal

if TYPE_CHECKING:
    import pyarrow as pa

# DuckDB reads a file with one thread for each group of rows, and its own groups are this long.
ROW_GROUP = 122_880
NANOSECONDS_A_DAY = 86_400 * 10**9

# Numbers that Parquet has no room for. They travel as text.
WIDE_NUMBERS = {"bignum", "numeric"}
# DuckDB would write these as floats, also inside lists and structs.
HUGE_INTEGER = re.compile(r"\bU?HUGEINT(?=[\[,)]|$)")
TEXTUAL = {"uuid", "json", "jsonb"}


class Warehouse:
    def __init__(self, channel: Channel, dialect: str) -> None:
        self.ask = channel.ask
        self.dialect = dialect
        self.has_given_rows = False
        self.has_taken_rows = False
        self._numbers = count()
        self._fetched_types: dict[str, str] = {}

    def quote(self, name: str) -> str:
        mark = "`" if self.dialect == "bigquery" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def name(self, table: dict[str, Any]) -> str:
        return ".".join(self.quote(part) for part in table.values() if part)

    def folder(self) -> str:
        return str(self.ask("folder"))

    def columns(self, query: str) -> dict[str, str]:
        """The engine's spelling of each column's type."""
        columns = self.ask("columns", query)
        if columns is None:
            self.ask("rows", f"SELECT * FROM (\n{query}\n) AS described LIMIT 0")
            raise EngineError("the query's columns cannot be worked out")
        return dict(columns)

    def cell(self, query: str) -> Any:
        """The only value of a query: a truth value, or a number or text as text."""
        self.has_given_rows = True
        rows = self.ask("rows", query)
        return next(iter(rows[0].values())) if rows else None

    def fetch(self, query: str) -> pa.Table:
        import pyarrow.parquet as pq

        self.has_given_rows = True
        types = self.columns(query)
        self._fetched_types |= types
        outputs = ", ".join(f"{self._exported(name, kind)} AS {self.quote(name)}" for name, kind in types.items())
        file = self._new_file()
        self.ask("export", [f"SELECT {outputs} FROM (\n{query}\n) AS fetched", str(file)])
        with pq.ParquetFile(file) as opened:
            table = opened.read()
        file.unlink()
        for position, (name, kind) in enumerate(types.items()):
            table = table.set_column(position, name, _restored(name, table.column(position), kind.lower()))
        return table

    def store(self, table: pa.Table, destination: str | None = None) -> str:
        """A query for the target that gives these rows.

        A column without values takes the type of its namesake in `destination`, or else in the rows fetched.
        """
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.has_taken_rows = True
        names = table.column_names
        folded = [name.lower() for name in names]
        if repeated := [name for name in names if folded.count(name.lower()) > 1]:
            raise Refusal(f"the result has more than one column called `{repeated[0]}`", "rename or drop one")
        columns = [self._storable(name, column) for name, column in zip(names, table.columns, strict=True)]
        file = self._new_file()
        pq.write_table(
            pa.table(columns, names=names),
            file,
            row_group_size=ROW_GROUP,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
        )
        query = str(self.ask("import", str(file)))
        values = {}
        # Parquet knows a duration only as a number.
        interval = "to_microseconds({})" if self.dialect == "duckdb" else "{} * INTERVAL '1 microsecond'"
        for name, column in zip(names, columns, strict=True):
            if pa.types.is_duration(column.type):
                values[name] = interval.format(self.quote(name))
        # pandas calls such a column's type float, whatever it would have held.
        blank = [name for name in names if table.column(name).null_count == table.num_rows]
        stored = self.columns(f"SELECT * FROM {destination}") if blank and destination else {}
        untyped = [name for name in blank if pa.types.is_null(table.column(name).type)]
        stored = {name: kind for name, kind in self._fetched_types.items() if name in untyped} | stored
        values |= {name: f"CAST(NULL AS {stored[name]})" for name in blank if name in stored}
        if not values:
            return query
        outputs = ", ".join(f"{values.get(name, self.quote(name))} AS {self.quote(name)}" for name in names)
        return f"SELECT {outputs} FROM ({query}) AS stored"

    def _new_file(self) -> Path:
        return Path(self.folder()) / f"dripstone-rows-{next(self._numbers)}.parquet"

    def _exported(self, name: str, kind: str) -> str:
        column = self.quote(name)
        if kind.lower() == "interval":
            has_months = f"EXTRACT(year FROM {column}) <> 0 OR EXTRACT(month FROM {column}) <> 0"
            microseconds = f"CAST(EXTRACT(epoch FROM {column}) * 1000000 AS BIGINT)"
            return f"CASE WHEN {has_months} THEN 'months' ELSE CAST({microseconds} AS TEXT) END"
        if self.dialect == "trino":
            return {"uuid": f"CAST({column} AS varchar)", "json": f"json_format({column})"}.get(kind, column)
        if HUGE_INTEGER.search(kind):
            return f"CAST({column} AS {HUGE_INTEGER.sub('DECIMAL(38, 0)', kind)})"
        return f"CAST({column} AS TEXT)" if kind.lower() in WIDE_NUMBERS | TEXTUAL else column

    def _storable(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """In a type that the engine reads without rounding."""
        import pyarrow as pa

        kind = column.type
        if pa.types.is_nested(kind) and _holds_duration(kind):
            raise Refusal(f"the column `{name}` has durations inside it, which cannot be stored", "use numbers or text")
        if pa.types.is_duration(kind) and self.dialect == "trino":
            raise Refusal(f"the column `{name}` holds durations, which Iceberg cannot store", "use numbers or text")
        if pa.types.is_interval(kind):
            spans = column.to_pylist()
            if any(span and span.months for span in spans):
                raise _has_months(name)
            lengths = [span and span.days * NANOSECONDS_A_DAY + span.nanoseconds for span in spans]
            return self._storable(name, pa.array(lengths, pa.duration("ns")))
        if pa.types.is_timestamp(kind) and kind.unit == "ns":
            wanted = pa.timestamp("us", kind.tz)
        elif pa.types.is_duration(kind):
            wanted = pa.duration("us")
        elif pa.types.is_decimal256(kind):
            wanted = pa.decimal128(38, min(kind.scale, 38))
        else:
            return column
        try:
            return column.cast(wanted)
        except pa.ArrowInvalid as error:
            if self.dialect == "duckdb" and kind == pa.timestamp("ns"):
                return column
            hint = "round it to microseconds, or to 38 digits, or return it as text"
            raise Refusal(f"the column `{name}` cannot be stored without loss: {error}", hint) from error


def _holds_duration(kind: pa.DataType) -> bool:
    import pyarrow as pa

    return pa.types.is_duration(kind) or any(_holds_duration(kind.field(n).type) for n in range(kind.num_fields))


def _has_months(name: str) -> Refusal:
    return Refusal(f"the column `{name}` holds months, which have no fixed length", "cast it to text, or leave it out")


def _restored(name: str, column: pa.ChunkedArray, kind: str) -> pa.Array | pa.ChunkedArray:
    from decimal import Decimal

    import pyarrow as pa

    if kind == "interval":
        try:
            return column.cast(pa.int64()).cast(pa.duration("us"))
        except pa.ArrowInvalid as error:
            raise _has_months(name) from error
    if kind not in WIDE_NUMBERS:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.decimal128(38, 0))
    return pa.array([text and Decimal(text) for text in column.to_pylist()])
