"""Progress lines, kept out of the report on standard output."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
