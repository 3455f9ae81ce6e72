"""Between Arrow and the other kinds of table that a component may take or return."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Any

from .failures import Refusal

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

PANDAS_BLANKS = {"NAType", "NaTType"}
UNPORTABLE = {"BIGNUM", "BIT", "TIME WITH TIME ZONE", "UHUGEINT", "VARINT"}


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
        # A generator may fill and yield one dictionary again and again.
        result = [dict(part) if isinstance(part, Mapping) else part for part in result]
    if is_a(result, "pandas", "Series") or is_a(result, "polars", "Series"):
        result = result.to_frame()
    if is_a(result, "pandas", "DataFrame"):
        return _from_pandas(result)
    if is_a(result, "duckdb", "DuckDBPyRelation"):
        result = _with_portable_types(result)
    if is_a(result, "polars", "LazyFrame"):
        result = result.collect()
    if is_a(result, "polars", "DataFrame"):
        import polars as pl

        return result.cast({pl.Int128: pl.Decimal(38, 0)}).to_arrow()
    if is_a(result, "ibis", "Table"):
        return result.to_pyarrow()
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
        f"the component returned a value of type {type(result).__name__}, which is not a table",
        "return an Ibis table, a pandas or Polars frame, Arrow data, a DuckDB relation or a list of dictionaries",
    )


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    import pandas as pd

    def title(label: object) -> str:
        return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)

    def storable(column: pd.Series) -> pd.Series:
        """Arrow would keep only pandas's own codes for these."""
        kind = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
        return column.astype("string") if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype) else column

    columns = [(title(label), column) for label, column in frame.items()]
    levels = []
    for position, label in enumerate(frame.index.names):
        level = frame.index.get_level_values(position)
        # Unnamed integers only number the rows. Anything else is data, as after `groupby` or `resample`.
        if label is None and (level.empty or level.inferred_type == "integer"):
            continue
        name = title(label) if label is not None else "index" if frame.index.nlevels == 1 else f"level_{position}"
        if not any(name == other and level.equals(pd.Index(column)) for other, column in columns):
            levels.append((name, level.to_series()))
    return _from_columns([(name, storable(column)) for name, column in levels + columns])


def _with_portable_types(relation: Any) -> Any:
    """DuckDB gives Arrow its inner bytes for these types, or drops a part."""
    names = ['"{}"'.format(name.replace('"', '""')) for name in relation.columns]
    odd = [name for name, kind in zip(names, relation.types, strict=True) if str(kind) in UNPORTABLE]
    casts = ", ".join(f"CAST({name} AS TEXT) AS {name}" for name in odd)
    return relation.project(f"* REPLACE ({casts})") if odd else relation


def _from_columns(columns: list[tuple[str, Any]]) -> pa.Table:
    import pyarrow as pa

    return pa.table([_array(name, values) for name, values in columns], names=[name for name, _ in columns])


def _array(name: str, values: Any) -> pa.Array:
    from decimal import Decimal

    import pyarrow as pa

    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise Refusal(f"the column `{name}` is one value, not a list", "for one row, return `[{…}]`")
    nan_is_null = is_a(values, "pandas", "Series")
    if isinstance(values, Mapping):
        # As `DataFrame.to_dict()` gives it, keyed by the index.
        values = list(values.values())
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == "object":
        values = _alike(name, values)
    try:
        try:
            return pa.array(values, from_pandas=nan_is_null or None)
        except OverflowError:
            return pa.array([Decimal(value) if isinstance(value, int) else value for value in values], from_pandas=True)
    except pa.ArrowException as error:
        raise Refusal(f"the column `{name}` has no one type: {error}", "convert its values to one type") from error


def _alike(name: str, values: Any) -> Any:
    """Arrow takes a column's type from its first value, and cuts later dates and times down to it."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or any(kind.__name__ in PANDAS_BLANKS for kind in kinds):
        values = [None if _is_blank(value, kinds) else value for value in values]
    if not any(issubclass(kind, datetime | time) for kind in kinds):
        return values
    if date in kinds:
        values = [datetime.combine(value, time()) if type(value) is date else value for value in values]
    has_zone = {value.tzinfo is not None for value in values if isinstance(value, datetime | time)}
    if len(has_zone) > 1:
        raise Refusal(f"the column `{name}` has times both with and without a zone", "give them all a zone")
    if time in kinds and True in has_zone:
        return [value and value.isoformat() for value in values]
    return values


def _is_blank(value: object, kinds: set[type]) -> bool:
    """Outside a column of numbers, NaN is how pandas says that a value is missing."""
    if isinstance(value, float) and math.isnan(value):
        return not all(issubclass(kind, int | float) for kind in kinds)
    return type(value).__name__ in PANDAS_BLANKS
