"""Exceptions as Dripstone shows them: a cause, and the user's lines that led to it."""

import sys
from pathlib import Path
from typing import Any

from .channel import EngineError


class Refusal(Exception):
    """A mistake that the worker noticed itself."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


def explain(error: BaseException, project: Path) -> dict[str, Any]:
    import traceback

    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    message, hint = f"{type(error).__name__}: {error}".removesuffix(": "), None
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
        message = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, Refusal):
        message, hint = str(error), error.hint
    elif isinstance(error, EngineError):
        message = str(error)
    elif isinstance(error, ModuleNotFoundError):
        hint = (
            f"install it for {sys.executable}; Dripstone's own environment takes `pip_packages` in ascend_project.yaml"
        )
    frames = [
        (Path(file).relative_to(project).as_posix(), line) for file, line in places if _is_users(Path(file), project)
    ]
    return {"message": message, "hint": hint, "frames": frames}


def _is_users(file: Path, project: Path) -> bool:
    return file.is_relative_to(project) and not {".dripstone", "site-packages"} & set(file.relative_to(project).parts)
