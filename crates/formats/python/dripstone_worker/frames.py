"""Between Arrow and the other kinds of table that a component may take or return."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .failures import Refusal

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the component has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """An integer column with NULLs stays one: as floats, large values would be rounded."""
    import pandas as pd
    import pyarrow as pa

    frame = table.to_pandas(integer_object_nulls=True)
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_integer(field.type) and column.null_count:
            nullable = pd.api.types.pandas_dtype(str(field.type).replace("u", "U").replace("int", "Int"))
            frame[field.name] = nullable.__from_arrow__(column)
    return frame


def from_arrow(table: pa.Table, kind: str) -> Any:
    if kind == "pandas":
        return to_pandas(table)
    if kind == "polars":
        import polars as pl

        return pl.from_arrow(table)
    if kind == "duckdb":
        import duckdb

        return duckdb.from_arrow(table)
    return table.to_pylist() if kind == "dict" else table


def to_arrow(result: Any) -> pa.Table:
    import pyarrow as pa

    if isinstance(result, Iterator):
        result = list(result)
    if is_a(result, "pandas", "DataFrame"):
        # A named index holds data, as after a `groupby`; any other only numbers the rows.
        named = [name for name in result.index.names if name is not None and name not in result.columns]
        frame = result.reset_index(named) if named else result
        return _from_columns([(str(name), column) for name, column in frame.items()])
    if is_a(result, "polars", "LazyFrame"):
        result = result.collect()
    if is_a(result, "polars", "DataFrame") or is_a(result, "ibis", "Table"):
        return result.to_arrow() if hasattr(type(result), "to_arrow") else result.to_pyarrow()
    if hasattr(type(result), "__arrow_c_stream__"):
        return pa.table(result)
    if isinstance(result, Mapping):
        return _from_columns(list(result.items()))
    if isinstance(result, list) and all(isinstance(row, Mapping) for row in result):
        names = dict.fromkeys(name for row in result for name in row)
        return _from_columns([(name, [row.get(name) for row in result]) for name in names])
    if isinstance(result, list):
        return pa.concat_tables(map(to_arrow, result), promote_options="permissive")
    raise Refusal(
        f"the component returned a {type(result).__name__}, which is not a table",
        "return an Ibis table, a pandas or Polars frame, Arrow data, a DuckDB relation or a list of dictionaries",
    )


def _from_columns(columns: list[tuple[str, Any]]) -> pa.Table:
    import pyarrow as pa

    return pa.table([_array(name, values) for name, values in columns], names=[name for name, _ in columns])


def _array(name: str, values: Any) -> pa.Array:
    from decimal import Decimal

    import pyarrow as pa

    try:
        try:
            return pa.array(values)
        except OverflowError:
            return pa.array([Decimal(value) if isinstance(value, int) else value for value in values], from_pandas=True)
    except pa.ArrowException as error:
        raise Refusal(f"the column `{name}` has no one type: {error}", "convert its values to one type") from error
