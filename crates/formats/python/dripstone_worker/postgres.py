"""Ibis's PostgreSQL compiler, with the operations put right that it gets wrong on a stock server."""

from __future__ import annotations

from typing import Any, ClassVar

import ibis.expr.datatypes as dt
from ibis.backends.sql.compilers.base import NULL, SQLGlotCompiler
from ibis.backends.sql.compilers.postgres import PostgresCompiler
from sqlglot import exp


def _element(array: Any, position: Any) -> Any:
    """Counts from one. Without `offset`, sqlglot adds one or not, by its version and by what it knows of the types."""
    return exp.Bracket(this=exp.paren(array), expressions=[exp.convert(position)], offset=1)


class Compiler(PostgresCompiler):
    # Ibis would otherwise write the inherited ones over the methods below.
    SIMPLE_OPS: ClassVar[dict[Any, str]] = {}

    # For the sake of its driver, Ibis would turn JSON columns into text.
    to_sqlglot = SQLGlotCompiler.to_sqlglot

    def visit_ArrayIndex(self, op: Any, *, arg: Any, index: Any) -> Any:
        index = exp.paren(index)
        return _element(arg, self.if_(index < 0, self.f.cardinality(arg), 0) + index + 1)

    def visit_RegexExtract(self, op: Any, *, arg: Any, pattern: Any, index: Any) -> Any:
        return _element(self.f.regexp_match(arg, self.f.concat("(", pattern, ")")), exp.paren(index) + 1)

    def json_extract_path_text(self, op: Any, arg: Any, *rest: Any) -> Any:
        function = "jsonb_extract_path_text" if op.arg.dtype.binary else "json_extract_path_text"
        return self.f.anon[function](arg, *rest or [exp.var("VARIADIC CAST('{}' AS TEXT[])")])

    def visit_UnwrapJSONInt64(self, op: Any, *, arg: Any) -> Any:
        text = self.json_extract_path_text(op, arg)
        is_integer = exp.and_(self.json_typeof(op, arg).eq("number"), text.rlike("^-?[0-9]+$"))
        return self.if_(is_integer, self.cast(text, op.dtype), NULL)

    def _argminmax(self, op: Any, *, arg: Any, key: Any, where: Any, desc: bool) -> Any:
        return self._end(op, arg, exp.and_(where, _is_known(key)), [exp.Ordered(this=key, desc=desc)])

    # Ibis expects an extension to provide `first` and `last`.
    def visit_First(self, op: Any, *, arg: Any, where: Any, order_by: Any, include_null: bool, end: int = 0) -> Any:
        return self._end(op, arg, where if include_null else exp.and_(where, _is_known(arg)), order_by, end)

    def visit_Last(self, op: Any, **arguments: Any) -> Any:
        return self.visit_First(op, **arguments, end=-1)

    def visit_Arbitrary(self, op: Any, *, arg: Any, where: Any) -> Any:
        return self.visit_First(op, arg=arg, where=where, order_by=(), include_null=False)

    def _end(self, op: Any, arg: Any, where: Any, order_by: Any, end: int = 0) -> Any:
        # Collected arrays would merge into one with more dimensions.
        is_array = op.dtype.is_array()
        values = self.agg.array_agg(self.cast(arg, dt.string) if is_array else arg, where=where, order_by=order_by)
        value = _element(values, self.f.cardinality(values.copy()) if end else 1)
        return self.cast(value, op.dtype) if is_array else value

    def visit_WindowFunction(self, op: Any, *, func: Any, **frame: Any) -> Any:
        """`OVER` belongs to the aggregate, not to the element taken from it."""
        window = super().visit_WindowFunction
        if not isinstance(func.this if isinstance(func, exp.Cast) else func, exp.Bracket):
            return window(op, func=func, **frame)
        aggregates = (exp.Filter, exp.ArrayAgg)
        return func.transform(lambda it: window(op, func=it.copy(), **frame) if isinstance(it, aggregates) else it)


def _is_known(value: Any) -> Any:
    return exp.paren(value).is_(exp.not_(NULL))
