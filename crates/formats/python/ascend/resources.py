"""The decorators that make a function a component. Dripstone checks their options, so they only record them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict, TypeVar

__all__ = ["TestResult", "pyspark", "read", "ref", "singular_test", "snowpark", "task", "test", "transform"]

Function = TypeVar("Function", bound=Callable[..., Any])


class Decorator(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


class Ref(TypedDict):
    name: str
    flow: str | None
    alias: str | None
    reshape: str | Mapping[str, Any] | None


Test = Mapping[str, Mapping[str, Any]]


class Declaration(NamedTuple):
    role: str
    options: dict[str, Any]
    function: Callable[..., Any]


declarations: list[Declaration] = []
"""What the decorators have recorded since the worker last emptied it."""


class TestResult(NamedTuple):
    name: str
    passed: bool
    table: Any = None
    message: str | None = None

    @classmethod
    def empty(cls, name: str, passed: bool, message: str | None = None) -> TestResult:
        return cls(name, passed, None, message)


def ref(
    name: str, flow: str | None = None, *, alias: str | None = None, reshape: str | Mapping[str, Any] | None = None
) -> Ref:
    """Another component, or a table of another format."""
    return Ref(name=name, flow=flow, alias=alias, reshape=reshape)


def test(name: str, **options: Any) -> Test:
    """A built-in test, such as `test("not_null", column="id")`."""
    return {name: options}


def transform(*, inputs: Sequence[Ref | str] = (), tests: Sequence[Test] = (), **options: Any) -> Decorator:
    """Makes a table from its inputs."""
    return _declare("transform", {"inputs": inputs, "tests": tests, **options})


def read(*, tests: Sequence[Test] = (), **options: Any) -> Decorator:
    """Makes a table from rows that the function fetches itself."""
    return _declare("read", {"tests": tests, **options})


def task(*, dependencies: Sequence[Ref | str] = (), **options: Any) -> Decorator:
    """Runs after its dependencies, which it is given as arguments, and makes no table."""
    return _declare("task", {"dependencies": dependencies, **options})


def singular_test(*, inputs: Sequence[Ref | str] = (), severity: str = "error", **options: Any) -> Decorator:
    """Returns or yields `TestResult`s."""
    return _declare("singular_test", {"inputs": inputs, "severity": severity, **options})


def pyspark(**options: Any) -> Decorator:
    """Takes its place in the graph, but cannot run."""
    return _declare("pyspark", options)


def snowpark(**options: Any) -> Decorator:
    """Takes its place in the graph, but cannot run."""
    return _declare("snowpark", options)


def _declare(role: str, options: dict[str, Any]) -> Decorator:
    def record(function: Function, /) -> Function:
        declarations.append(Declaration(role, options, function))
        return function

    return record
