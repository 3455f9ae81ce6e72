"""A merge on Trino, beside the bare statement."""

from dataclasses import replace

from .databases.trino import TABLE, TrinoSchema
from .goals import Cost
from .orders import COLUMN_NAMES, COLUMNS, Batch
from .race import Entrant
from .tools.dripstone import Dripstone
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

BARE_MERGE = f"""
    MERGE INTO {TABLE} AS t USING {TrinoSchema.batch} AS s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET {", ".join(f"{column.name} = s.{column.name}" for column in COLUMNS[1:])}
    WHEN NOT MATCHED THEN INSERT ({COLUMN_NAMES}) VALUES ({", ".join(f"s.{column.name}" for column in COLUMNS)})"""


def trino_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    rows, half = sizes.rows // 2, sizes.rows // 200

    def workload(name: str, batch: Batch) -> Workload:
        def refresh(space: Workspace) -> Entrant:
            entrant = space.merge(dripstone, Engine.TRINO, batch)
            # A server in service has compiled its hot code.
            for _ in range(3):
                entrant.reset()
                entrant.command.run()
            return entrant

        def bare(space: Workspace) -> Entrant:
            database = space.built_project(dripstone, Engine.TRINO, batch, models=1).database
            assert isinstance(database, TrinoSchema)
            return replace(refresh(space), label="bare MERGE", command=database.statement(BARE_MERGE))

        return Workload(name, f"Trino, {batch}", Cost(1.5), [Entry(dripstone, refresh), Entry(dripstone, bare)])

    return [
        workload("trino-recent", Batch(rows, newest=half, added=half)),
        workload("trino-spread", Batch(rows, newest=rows, send_every=100, change_every=100, added=half)),
    ]
