"""The `context` argument of a component."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import ibis


class Flag(int):
    """A truth value that can also be called, since components write both `flag` and `flag()`."""

    def __call__(self) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


class ComponentExecutionContext:
    def __init__(
        self,
        *,
        flow_name: str,
        component_name: str,
        parameters: dict[str, Any],
        is_incremental: bool,
        own_table: Callable[[], ibis.Table],
        folder: Callable[[], str],
        condition: Callable[[str], str],
    ) -> None:
        self.flow_name = flow_name
        self.component_name = component_name
        self.parameters = parameters
        self.is_incremental = Flag(is_incremental)
        self._own_table = own_table
        self._folder = folder
        self._condition = condition

    def current_data(self) -> ibis.Table | None:
        """The component's own table. None whenever the run must load everything."""
        return self._own_table() if self.is_incremental else None

    def increment_condition(self, expression: str) -> str:
        """An SQL condition that holds where `expression` lies in the window being replaced."""
        return self._condition(expression)

    @property
    def tmp_dir(self) -> str:
        """A folder that is deleted when the component has finished."""
        return self._folder()
