"""Running other programs, shielded from the settings of whoever runs the benchmark."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# These could point a contender at a real warehouse, or change what is measured.
FOREIGN_SETTINGS = ("DBT_", "DRIPSTONE_", "PG", "POSTGRES_", "PYTHONPATH", "SQLMESH_")

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}

LINES_SHOWN_ON_FAILURE = 30


class BenchmarkError(Exception):
    """A program failed or left the wrong result, so its time means nothing."""


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_SETTINGS)} | NO_TELEMETRY


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    folder: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return shlex.join(map(str, self.words))

    def run(self, stdin: str = "") -> str:
        """Returns the standard output."""
        try:
            done = subprocess.run(
                self.words,
                cwd=self.folder,
                env={**clean_environment(), **self.environment},
                input=stdin,
                capture_output=True,
                encoding="utf-8",
            )
        except OSError as error:
            raise BenchmarkError(f"cannot start {self.words[0]}: {error.strerror}") from error
        if done.returncode != 0:
            last_lines = (done.stdout + done.stderr).splitlines()[-LINES_SHOWN_ON_FAILURE:]
            raise BenchmarkError("\n".join([f"`{self}` ended with status {done.returncode}:", *last_lines]))
        return done.stdout
