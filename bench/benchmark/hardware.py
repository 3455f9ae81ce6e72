"""A line about the machine, to stand beside its figures."""

import os
import platform
import re
import sys
from pathlib import Path

from .process import Command


def describe_hardware() -> str:
    if sys.platform == "darwin":
        processor = Command(["sysctl", "-n", "machdep.cpu.brand_string"]).run().strip()
        cores = os.cpu_count()
    else:
        model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        processor = model[1] if model else platform.machine()
        cores = len(os.sched_getaffinity(0))
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{processor}, {cores} cores, {gibibytes:.0f} GiB, {platform.system()} {platform.machine()}"
