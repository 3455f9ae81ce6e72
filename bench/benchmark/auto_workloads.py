"""The workloads of plain queries, which Dripstone keeps up to date by itself and the peers rebuild."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from .databases.duckdb import DuckDbFile, duckdb_cli
from .goals import Budget, Cost, Speedup
from .orders import Batch, history_query
from .process import BenchmarkError, Command
from .progress import say
from .race import Entrant
from .tools.dbt import Dbt
from .tools.dripstone import Dripstone
from .tools.sqlmesh import SqlMesh
from .tools.tool import Project, Refresher
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

CUSTOMERS = "SELECT CAST(id AS integer) AS id, 'region ' || id % 20 AS region FROM range(1000003) AS ids (id)"
DAG = {
    "sales": """SELECT o.*, c.region
FROM {orders} AS o JOIN read_parquet('customers.parquet') AS c ON c.id = o.customer_id""",
    "daily": """SELECT CAST(created_at AS date) AS day, region,
  count(DISTINCT customer_id) AS buyers, sum(amount) AS paid
FROM {sales} GROUP BY 1, 2""",
    "totals": "SELECT customer_id, count(*) AS orders, sum(amount) AS paid FROM {orders} GROUP BY 1",
    "ranking": """SELECT customer_id, paid, rank() OVER (ORDER BY paid DESC) AS place
FROM (SELECT * FROM {totals} ORDER BY paid DESC, customer_id LIMIT 100) AS best""",
}


def _check(project: Project, _output: str) -> None:
    def digest(relation: str) -> str:
        return f"(SELECT (count(*), sum(hash(t))) FROM {relation} AS t)"

    queries = project.derived_queries("NAME").items()
    tests = [f"SELECT '{name}' WHERE {digest(name)} <> {digest(f'({query})')}" for name, query in queries]
    if wrong := project.database.query(" UNION ALL ".join(tests)).split():
        raise BenchmarkError(f"{', '.join(wrong)} differ from their queries")


def _built(space: Workspace, tool: Refresher, name: str, derived: Mapping[str, str], rows: int) -> Project:
    project = replace(space.project(f"{tool.name}-{name}-{rows}", Engine.DUCKDB), derived=derived)
    tool.write_project(project)
    if not project.database.has_saved_start():
        say(f"  setting up {project.folder.name}")
        duckdb_cli(project.folder).run(f"COPY ({CUSTOMERS}) TO 'customers.parquet'")
        project.database.start_empty(history_query(rows))
        project.database.offer_batch(Batch(rows, newest=0, added=0).query())
        tool.first_build(project).run()
        project.database.save_start()
    return project


def _entrant(label: str, project: Project, batch: Batch, command: Command, before: Command | None = None) -> Entrant:
    def reset() -> None:
        project.database.restore_start()
        project.database.offer_batch(batch.query())
        if before:
            before.run()

    def check(output: str) -> None:
        if int(project.database.query("SELECT count(*) FROM orders")) != batch.table_rows + batch.added:
            raise BenchmarkError("the batch was not merged")
        _check(project, output)

    return Entrant(label, reset, command, check)


def _with(command: Command, *arguments: str) -> Command:
    return replace(command, words=[*command.words, *arguments])


def auto_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    rows = sizes.rows
    few = Batch(rows, newest=rows // 2000, added=rows // 2000)
    most = Batch(rows, newest=rows * 3 // 4, added=0)
    small = {f"total_{n}": f"SELECT status, sum(amount) + {n} AS paid FROM {{orders}} GROUP BY 1" for n in range(200)}

    def dag(space: Workspace, tool: Refresher) -> Entrant:
        project = _built(space, tool, "dag", DAG, rows)
        return _entrant(tool.name, project, few, tool.refresh(project))

    def after_merge(space: Workspace) -> Entrant:
        project = _built(space, dripstone, "dag", DAG, rows)
        merge, rest = (_with(dripstone.refresh(project), flag, "orders") for flag in ("--select", "--exclude"))
        return _entrant(dripstone.name, project, most, rest, before=merge)

    def rebuild(space: Workspace, batch: Batch) -> Entrant:
        project = _built(space, dripstone, "dag", DAG, rows)
        assert isinstance(project.database, DuckDbFile)
        queries = project.derived_queries("NAME").items()
        script = "; ".join(f"CREATE OR REPLACE TABLE {name} AS {query}" for name, query in queries)
        command = duckdb_cli(project.folder, project.database.path, "-c", script)
        merge = _with(dripstone.refresh(project), "--select", "orders")
        return _entrant("CREATE TABLE AS", project, batch, command, before=merge)

    def first_build(space: Workspace) -> Entrant:
        project = _built(space, dripstone, "dag", DAG, rows)
        command = _with(dripstone.refresh(project), "--exclude", "orders", "--full-refresh")
        return _entrant(dripstone.name, project, replace(few, newest=0, added=0), command)

    def unchanged(space: Workspace) -> Entrant:
        project = _built(space, dripstone, "unchanged", small, 100_000)
        return _entrant(dripstone.name, project, Batch(100_000, newest=0, added=0), dripstone.refresh(project))

    tools: list[Refresher] = [dripstone, Dbt(), SqlMesh()]
    return [
        Workload(
            "dag",
            f"DuckDB, {few}, under a join, two aggregates and a ranking",
            Speedup(20),
            [Entry(tool, partial(dag, tool=tool)) for tool in tools],
        ),
        Workload("unchanged", "DuckDB, 200 auto models, nothing changed", Budget(0.3), [Entry(dripstone, unchanged)]),
        Workload(
            "dag-most",
            f"DuckDB, the four auto models of dag after {most}",
            Cost(1.5),
            [Entry(dripstone, after_merge), Entry(dripstone, partial(rebuild, batch=most))],
        ),
        Workload(
            "first-auto",
            f"DuckDB, the four auto models of dag built from {rows:,} rows",
            Cost(2),
            [Entry(dripstone, first_build), Entry(dripstone, partial(rebuild, batch=replace(few, newest=0, added=0)))],
        ),
    ]
