"""The workloads whose tables are written in LookML."""

from pathlib import Path

from .databases.duckdb import DuckDbFile, duckdb_cli
from .files import write_files
from .goals import Budget, Speedup
from .graph import count_models_named
from .process import BenchmarkError, Command
from .race import Entrant
from .tools.dripstone import Dripstone
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

DAYS = 365
FIELDS_PER_VIEW = 20

DAILY = """\
explore: events {
  aggregate_table: daily {
    query: { dimensions: [seen_date, country] measures: [count, revenue, visitors] }
    materialization: { interval_trigger: "24 hours" increment_key: seen_date }
  }
}
view: events {
  dimension_group: seen { type: time sql: ${TABLE}.seen_at ;; }
  dimension: country { type: number }
  measure: count { type: count }
  measure: revenue { type: sum sql: ${TABLE}.amount ;; }
  measure: visitors { type: count_distinct sql: ${TABLE}.visitor_id ;; }
}
"""

EXPECTED = (
    "SELECT CAST(seen_at AS date), country, count(*), sum(amount), count(DISTINCT visitor_id) FROM events GROUP BY ALL"
)

VIEW = """\
view: source_{number} {{
  sql_table_name: raw.source_{number} ;;
  dimension: id {{ primary_key: yes type: number }}
  dimension_group: created {{ type: time timeframes: [raw, date, week, month] sql: ${{TABLE}}.created_at ;; }}
{fields}
  measure: total {{ type: sum sql: ${{field_1}} ;; filters: [field_2: "-void"] }}
}}
explore: source_{number} {{
  join: other {{ from: source_{other} sql_on: ${{other.id}} = ${{source_{number}.field_3}} ;; }}
}}
view: model_{number} {{
  derived_table: {{
    datagroup_trigger: nightly
    increment_key: created_date
    explore_source: source_{number} {{
      column: created_date {{}}
      column: total {{}}
      column: other_total {{ field: other.total }}
    }}
  }}
}}
"""

MODEL = """\
include: "/views/*.view"
datagroup: nightly { sql_trigger: SELECT current_date ;; }
"""


def lookml_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    files = max(sizes.compile_models // 2, 1)
    return [
        Workload(
            "lkml-compile",
            f"{files:,} LookML files, each with an explore and an incremental table",
            Budget(0.5),
            [Entry(dripstone, lambda space: _compile(space, dripstone, files))],
        ),
        Workload(
            "lkml-day",
            f"DuckDB, an aggregate table with a distinct count: one new day on {sizes.rows:,} rows over a year",
            Speedup(10),
            [
                Entry(dripstone, lambda space: _new_day(space, dripstone, sizes.rows, dripstone.name)),
                Entry(dripstone, lambda space: _new_day(space, dripstone, sizes.rows, "a rebuild", "--full-refresh")),
            ],
        ),
    ]


def _compile(space: Workspace, dripstone: Dripstone, files: int) -> Entrant:
    folder = space.project(f"lookml-compile-{files}", Engine.DUCKDB).folder
    fields = "\n".join(
        f'  dimension: field_{number} {{ label: "Field {number}" sql: ${{TABLE}}.column_{number} ;; }}'
        for number in range(FIELDS_PER_VIEW)
    )
    views = {
        f"views/source_{number}.view.lkml": VIEW.format(number=number, other=number // 2, fields=fields)
        for number in range(files)
    }
    write_files(folder, {"all.model.lkml": MODEL, **views})

    def check(output: str) -> None:
        if (compiled := count_models_named(output)) != files:
            raise BenchmarkError(f"it compiled {compiled:,} tables of {files:,}")

    return Entrant(dripstone.name, lambda: None, dripstone.compile(folder), check)


def _new_day(space: Workspace, dripstone: Dripstone, rows: int, label: str, *flags: str) -> Entrant:
    project = space.project(f"lookml-day-{rows}", Engine.DUCKDB)
    database = project.database
    assert isinstance(database, DuckDbFile)
    write_files(project.folder, {"site.model.lkml": DAILY})
    if not database.has_saved_start():
        database.path.unlink(missing_ok=True)
        _execute(database.path, f"CREATE TABLE events AS {_events(0, rows, rows)}")
        dripstone.refresh(project).run()
        _execute(database.path, f"INSERT INTO events {_events(rows, rows + rows // DAYS, rows)}")
        database.save_start()

    def check(_: str) -> None:
        surplus, missing = f"FROM events__daily EXCEPT ALL {EXPECTED}", f"{EXPECTED} EXCEPT ALL FROM events__daily"
        if (found := database.query(f"SELECT count(*) FROM (({surplus}) UNION ALL ({missing}))").strip()) != "0":
            raise BenchmarkError(f"{found} rows differ from those of the query")

    command = Command([*dripstone.refresh(project).words, *flags], project.folder)
    return Entrant(label, database.restore_start, command, check)


def _events(first: int, end: int, rows_per_year: int) -> str:
    """In order of time, as events arrive."""
    return f"""
        SELECT TIMESTAMP '2024-01-01' + to_seconds(range * {DAYS * 86400} // {rows_per_year}) AS seen_at,
            range * 7919 % 104729 % 20 AS country,
            range * 2654435761 % 1000003 AS visitor_id,
            CAST(range * 48271 % 99991 / 100 AS decimal(12, 2)) AS amount
        FROM range({first}, {end})"""


def _execute(database: Path, statement: str) -> None:
    duckdb_cli(database.parent, database).run(statement)
