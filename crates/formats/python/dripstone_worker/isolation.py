"""Workers are reused, so what one request leaves behind must not reach the next."""

import contextvars
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .modules import forget_project_modules


def isolated(work: Callable[..., Any], *arguments: Any) -> Any:
    folder, variables, path = Path.cwd(), dict(os.environ), list(sys.path)
    try:
        # The precision of decimals, for one, is a context variable.
        return contextvars.copy_context().run(work, *arguments)
    finally:
        os.chdir(folder)
        if os.environ != variables:
            os.environ.clear()
            os.environ.update(variables)
        forget_project_modules()
        sys.path[:] = path
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        if "duckdb" in sys.modules:
            # A table left in it would be found before the next component's variable of that name.
            sys.modules["duckdb"].close()
