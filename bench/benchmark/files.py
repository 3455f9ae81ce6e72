"""Where things are on disk, and writing projects there."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dripstone" / "bench"


def name_for(label: str, recipe: str) -> str:
    """A file name that changes with the recipe, so that nothing stale is reused."""
    return f"{label}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Leaves unchanged files alone, since the peers' caches go by modification time."""
    for name, text in files.items():
        path = folder / name
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
