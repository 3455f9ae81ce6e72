"""SQLX files, which Dripstone and Dataform both read."""

from ..graph import ROOT_SOURCE, Graph, newer_rows_filter
from ..orders import COLUMN_NAMES
from .tool import Project

MERGE = 'config { type: "incremental", uniqueKey: ["id"] }'
AUTO = 'config { type: "incremental", incrementalStrategy: "auto" }'
APPEND = 'config { type: "incremental" }'


def table_definitions(project: Project, config: str) -> dict[str, str]:
    source = f'${{when(incremental(), "{project.database.batch}", "{project.database.history}")}}'
    queries = project.derived_queries('${ref("NAME")}').items()
    derived = {f"definitions/{name}.sqlx": f"{AUTO}\n\n{query}\n" for name, query in queries}
    return dict(_definition(table, config, source) for table in project.tables) | derived


def graph_definitions(graph: Graph) -> dict[str, str]:
    newer_rows = f"${{when(incremental(), `{newer_rows_filter('${self()}')}`)}}"
    sources = {model: f'${{ref("{parent}")}}' if parent else ROOT_SOURCE for model, parent in graph.items()}
    return dict(_definition(model, MERGE, f"{source}\n{newer_rows}") for model, source in sources.items())


def _definition(name: str, config: str, from_clause: str) -> tuple[str, str]:
    return f"definitions/{name}.sqlx", f"{config}\n\nSELECT {COLUMN_NAMES}\nFROM {from_clause}\n"
