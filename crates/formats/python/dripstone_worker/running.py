"""Calling a component, and turning what it returns into a query."""

from __future__ import annotations

import inspect
import logging
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from ascend.application.context import ComponentExecutionContext
from ascend.resources import TestResult

from . import frames
from .channel import Channel
from .failures import Refusal
from .modules import load, parse
from .warehouse import Warehouse

if TYPE_CHECKING:
    from .backend import Backend

Table = dict[str, Any]
"""A database, a schema and a name."""


class Job(NamedTuple):
    path: str
    text: str
    function: str
    flow: str
    component: str
    kind: str
    table: Table
    inputs: list[tuple[str, Table]]
    input_format: str
    is_reshaped: bool
    is_incremental: bool
    parameters: dict[str, Any]
    dialect: str


def run(job: Job, channel: Channel) -> dict[str, Any]:
    return _Run(job, Warehouse(channel, job.dialect)).outcome()


class _Run:
    def __init__(self, job: Job, warehouse: Warehouse) -> None:
        self.job = job
        self.warehouse = warehouse

    @cached_property
    def backend(self) -> Backend:
        """Made on first use, since importing Ibis takes longer than many components do."""
        from .backend import Backend

        return Backend(self.warehouse)

    def outcome(self) -> dict[str, Any]:
        job = self.job
        logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s", force=True)
        functions = {found.function.__name__: found.function for found in load(job.path, parse(job.path, job.text))}
        if job.function not in functions:
            raise Refusal(f"running the file did not declare `{job.function}`", "declare it at the top of the file")
        if "ibis" in sys.modules and not find_spec("duckdb"):
            sys.modules["ibis"].set_backend(self.backend)
        result = self._call(functions[job.function])
        if job.kind == "assertion":
            return {"failures": _failures(result, job.function)}
        if job.kind == "operation":
            if inspect.isgenerator(result):
                list(result)
            return {}
        return {"query": self._query(result)}

    def _call(self, function: Callable[..., Any]) -> Any:
        job = self.job
        context = ComponentExecutionContext(
            flow_name=job.flow,
            component_name=job.component,
            parameters=job.parameters,
            is_incremental=job.is_incremental,
            own_table=lambda: self.backend.named(**job.table),
            folder=self.warehouse.folder,
            condition=lambda expression: self.warehouse.ask("condition", expression),
        )
        signature = inspect.signature(function)
        positional, named = _bind(signature, job.inputs, self._input, context, job.kind)
        return function(*positional, **named)

    def _input(self, table: Table) -> Any:
        if self.job.input_format == "ibis":
            return self.backend.named(**table)
        rows = self.warehouse.fetch(f"SELECT * FROM {self.warehouse.name(table)}")
        return frames.from_arrow(rows, self.job.input_format)

    def _query(self, result: Any) -> str | None:
        job = self.job
        is_ibis = frames.is_a(result, "ibis", "Table") and not self.backend.is_foreign(result)
        if job.is_reshaped:
            self._check_row_by_row(result if is_ibis else None)
        if is_ibis:
            query = self.backend.query(result)
        elif result is not None and (rows := frames.to_arrow(result)).num_columns:
            query = self.warehouse.store(rows, self.warehouse.name(job.table) if job.is_incremental else None)
        elif job.is_incremental:
            return None
        else:
            what = "nothing" if result is None else "a table without columns"
            raise Refusal(f"`{job.function}` returned {what}", "return a table; it may have no rows")
        if job.kind == "view" and self.warehouse.has_taken_rows:
            raise Refusal("a view cannot hold rows that come from Python", 'use `materialized="table"`')
        return query

    def _check_row_by_row(self, expr: Any) -> None:
        from .backend import combines_rows

        if expr is None or self.warehouse.has_given_rows or combines_rows(expr):
            raise Refusal(
                "`reshape` is supported only where the result is an Ibis expression that works row by row",
                "Dripstone passes each input whole: remove `reshape`, and group by the period where that matters",
            )


def _bind(
    signature: inspect.Signature,
    inputs: list[tuple[str, Table]],
    open_input: Callable[[Table], Any],
    context: ComponentExecutionContext,
    kind: str,
) -> tuple[list[Any], dict[str, Any]]:
    """Gives each parameter the input of its name, and the others the remaining inputs in order."""
    starred = {parameter.kind for parameter in signature.parameters.values()}
    plain = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    values: dict[str, Any] = {}
    left = list(inputs)
    for parameter in plain:
        matches = [entry for entry in left if entry[0] == parameter.name]
        if matches:
            left.remove(matches[0])
            values[parameter.name] = open_input(matches[0][1])
        elif parameter.name == "context" or ComponentExecutionContext.__name__ in str(parameter.annotation):
            values[parameter.name] = context

    unbound = [p for p in plain if p.name not in values]
    required = [p for p in unbound if p.default is p.empty]
    if len(required) > len(left) and not any(value is context for value in values.values()):
        unnamed_context = required[0 if kind == "assertion" else -1]
        values[unnamed_context.name] = context
        unbound.remove(unnamed_context)
    for parameter in unbound:
        if left:
            values[parameter.name] = open_input(left.pop(0)[1])
        elif parameter.default is not parameter.empty:
            values[parameter.name] = parameter.default
        else:
            raise Refusal(f"no input is left for the parameter `{parameter.name}`", "add a `ref` for it, or remove it")

    positional = [values[p.name] for p in plain if p.kind != p.KEYWORD_ONLY]
    named = {p.name: values[p.name] for p in plain if p.kind == p.KEYWORD_ONLY}
    if inspect.Parameter.VAR_POSITIONAL in starred:
        positional += [open_input(table) for _, table in left]
    elif inspect.Parameter.VAR_KEYWORD in starred:
        named |= {name: open_input(table) for name, table in left}
    return positional, named


def _failures(result: Any, function: str) -> list[tuple[str, str]]:
    results = list(result) if isinstance(result, Iterable) and not isinstance(result, TestResult) else [result]
    if not all(isinstance(each, TestResult) for each in results):
        raise Refusal(f"`{function}` did not give a TestResult", "return or yield `TestResult(name, passed)`")
    return [(str(each.name), str(each.message or "failed")) for each in results if not each.passed]
