"""The workloads that time translating BigQuery's SQL. Their models read the same in both dialects."""

from functools import partial

from .databases.duckdb import DuckDbFile, duckdb_cli
from .files import write_files
from .goals import Budget, Cost
from .process import BenchmarkError, Command
from .race import Entrant
from .tools.dripstone import Dripstone
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

SECONDS_PER_MODEL = 0.002

SOURCES = """
    CREATE TABLE customers AS SELECT range AS id, 'r' || range % 4 AS region FROM range(20);
    CREATE TABLE orders AS SELECT range AS id, range % 20 AS customer_id, range % 7 AS quantity,
        CAST(range % 90 AS DOUBLE) AS amount, if(range % 9 = 0, 'void', 'paid') AS status,
        TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_hours(range) AS placed_at
    FROM range(200)"""

QUERY = """\
WITH paid AS (
  SELECT customer_id, CAST(placed_at AS DATE) AS day, quantity, amount
  FROM orders
  WHERE status != 'void' AND placed_at >= '2026-01-02'
)
SELECT c.region, p.day, COUNT(*) AS orders, COUNT(DISTINCT p.customer_id) AS customers,
  SUM(p.amount) AS revenue, SUM(CASE WHEN p.quantity > 3 THEN 1 ELSE 0 END) / COUNT(*) AS large_share
FROM paid AS p
LEFT JOIN customers AS c ON c.id = p.customer_id
GROUP BY c.region, p.day"""


def dialect_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    def entries(models: int, *selection: str) -> list[Entry]:
        contenders = {dripstone.name: "bigquery", "untranslated": "duckdb"}
        return [
            Entry(dripstone, partial(_rebuild, dripstone, label, dialect, models, selection))
            for label, dialect in contenders.items()
        ]

    return [
        Workload(
            "translate",
            f"DuckDB, {sizes.wide_models:,} small tables with a join and aggregates, one at a time, in BigQuery's SQL",
            Budget(SECONDS_PER_MODEL * sizes.wide_models, times_other=1),
            entries(sizes.wide_models),
        ),
        Workload(
            "translate-one",
            f"DuckDB, one such table selected from {sizes.compile_models:,}",
            Cost(1.1),
            entries(sizes.compile_models, "--select", "model_0"),
        ),
    ]


def _rebuild(
    dripstone: Dripstone, label: str, dialect: str, models: int, selection: tuple[str, ...], space: Workspace
) -> Entrant:
    project = space.project(f"translate-{dialect}-{models}", Engine.DUCKDB)
    database = project.database
    assert isinstance(database, DuckDbFile)
    files = {f"definitions/model_{number}.sqlx": f'config {{ type: "table" }}\n{QUERY}\n' for number in range(models)}
    write_files(project.folder, {"dripstone.yaml": f"dialect: {dialect}\n", **files})
    if not database.has_saved_start():
        database.path.unlink(missing_ok=True)
        duckdb_cli(database.path.parent, database.path).run(SOURCES)
        database.save_start()

    def check(_: str) -> None:
        table = "FROM model_0" if selection else f"FROM model_{models - 1}"
        differences = f"({table} EXCEPT ALL ({QUERY})) UNION ALL (({QUERY}) EXCEPT ALL {table})"
        if (found := database.query(f"SET TimeZone = 'UTC'; SELECT count(*) FROM ({differences})").strip()) != "0":
            raise BenchmarkError(f"{found} rows differ from those of the query")

    command = Command([*dripstone.refresh(project).words, "--jobs", "1", *selection], project.folder)
    return Entrant(label, database.restore_start, command, check)
