"""Dataform, which runs only on BigQuery and so enters only the compile workload."""

import json
import shutil
from functools import cached_property
from pathlib import Path

from ..files import write_files
from ..graph import Graph, count_models_named
from ..packages import describe, npm_install
from ..process import Command
from . import sqlx

CORE = "@dataform/core"
PINS = {"@dataform/cli": "3.0.69", CORE: "3.0.62"}


class Dataform:
    name = "dataform"

    def version(self) -> str:
        return f"{describe(PINS)}, Node.js {Command(['node', '--version']).run().strip()}"

    def write_graph(self, folder: Path, graph: Graph) -> None:
        settings = {
            "workflow_settings.yaml": json.dumps(
                {"defaultProject": "bench", "defaultDataset": "main", "defaultLocation": "US"}
            ),
            "package.json": json.dumps({"dependencies": {CORE: PINS[CORE]}}),
        }
        write_files(folder, settings | sqlx.graph_definitions(graph))
        # Pinning the core in the settings instead would run `npm install` inside every timed compile.
        shutil.copytree(self._node_modules / CORE, folder / "node_modules" / CORE, dirs_exist_ok=True)

    def compile(self, folder: Path) -> Command:
        return Command([self._node_modules / ".bin/dataform", "compile", folder], folder)

    def count_compiled(self, folder: Path, output: str) -> int:
        return count_models_named(output)

    @cached_property
    def _node_modules(self) -> Path:
        return npm_install(self.name, PINS)
