"""Timing whole processes side by side."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .process import BenchmarkError, Command
from .progress import say

Times = dict[str, list[float]]
"""The seconds that each run took, by entrant."""


@dataclass(frozen=True)
class Entrant:
    label: str
    reset: Callable[[], None]
    command: Command
    check: Callable[[str], None]
    """Given the command's output, raises a BenchmarkError unless the work was done."""
    own_time: Callable[[str], float] | None = None
    """Finds the seconds in the output of a command that times only a part of itself."""


def race(entrants: Sequence[Entrant], repeats: int) -> Times:
    """Entrants take turns, so that a drift in the machine's speed reaches them all alike."""
    times: Times = {entrant.label: [] for entrant in entrants}
    for _ in range(repeats):
        for entrant in entrants:
            seconds = _time(entrant)
            say(f"  {entrant.label}: {seconds:.3f} s")
            times[entrant.label].append(seconds)
    return times


def _time(entrant: Entrant) -> float:
    entrant.reset()
    # Whatever set-up left unwritten would otherwise compete with the entrant's commit.
    os.sync()
    started = time.perf_counter()
    output = entrant.command.run()
    seconds = time.perf_counter() - started
    try:
        entrant.check(output)
    except BenchmarkError as error:
        raise BenchmarkError(f"{entrant.label} did not leave the right result: {error}") from error
    return entrant.own_time(output) if entrant.own_time else seconds
