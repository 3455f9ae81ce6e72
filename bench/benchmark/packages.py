"""Installing pinned packages into the cache, one folder for each set of pins."""

import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from .files import CACHE, name_for
from .process import Command
from .progress import say

Pins = Mapping[str, str]


def describe(pins: Pins) -> str:
    return ", ".join(f"{package} {version}" for package, version in pins.items())


def pip_install(label: str, pins: Pins) -> Path:
    """Returns a virtual environment."""

    def install(folder: Path) -> None:
        Command([sys.executable, "-m", "venv", folder]).run()
        Command([folder / "bin/pip", "install", *(f"{name}=={version}" for name, version in pins.items())]).run()

    return _install_once(label, pins, install)


def npm_install(label: str, pins: Pins) -> Path:
    """Returns a node_modules folder."""

    def install(folder: Path) -> None:
        packages = [f"{name}@{version}" for name, version in pins.items()]
        Command(["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *packages]).run()

    return _install_once(label, pins, install) / "node_modules"


def _install_once(label: str, pins: Pins, install: Callable[[Path], None]) -> Path:
    folder = CACHE / name_for(label, describe(pins) + sys.version)
    marker = folder / "installed"
    if not marker.exists():
        say(f"Installing {describe(pins)} into {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        install(folder)
        marker.touch()
    return folder
