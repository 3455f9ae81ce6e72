"""The models of the compile workload: a binary tree, each reading the newer rows of its parent."""

import re
from collections.abc import Mapping

Graph = Mapping[str, str | None]
"""Each model's parent. The root has none, and reads ROOT_SOURCE."""

ROOT_SOURCE = "raw_orders"


def model_tree(models: int) -> Graph:
    return {f"model_{number}": f"model_{number // 2}" if number > 1 else None for number in range(1, models + 1)}


def newer_rows_filter(own_table: str) -> str:
    return f"WHERE updated_at > (SELECT max(updated_at) FROM {own_table})"


def count_models_named(output: str) -> int:
    return len(set(re.findall(r"\bmodel_\d+\b", output)))
