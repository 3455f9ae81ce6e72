"""The workloads whose models are written in Python."""

from dataclasses import replace

from .databases.duckdb import NO_DOWNLOADS
from .goals import Cost, Speedup
from .orders import Batch, history_query
from .process import BenchmarkError, Command
from .race import Entrant
from .tools.dripstone import Dripstone
from .tools.python_models import DbtWithPython, DripstoneWithPython, python
from .tools.tool import Project, Refresher
from .workloads import Entry, Sizes, Workload
from .workspace import Engine, Workspace

MANY_MODELS = 50

MAKE_FRAME = """\
import numpy as np
import pandas as pd


def make_frame():
    ids = np.arange({rows})
    return pd.DataFrame({{
        "id": ids,
        "amount": ids % 99991 / 100,
        "status": np.array(["placed", "paid", "packed"], dtype=object)[ids % 3],
        "created_at": pd.to_datetime(ids, unit="s"),
    }})
"""

READ_FRAME = """
from ascend.resources import read


@read()
def frame(context):
    return make_frame()
"""

WRITE_FRAME = f"""
import duckdb

rows = make_frame()
with duckdb.connect("dripstone.duckdb", config={NO_DOWNLOADS}) as connection:
    connection.execute("CREATE TABLE frame AS SELECT * FROM rows")
"""


def python_workloads(sizes: Sizes, plain: Dripstone) -> list[Workload]:
    dripstone = DripstoneWithPython(plain.binary)
    recent = Batch(sizes.rows, newest=sizes.rows // 200, added=sizes.rows // 200)
    small = Batch(1000, newest=1000, change_every=50, added=20)
    frame_rows = sizes.rows // 10
    code = MAKE_FRAME.format(rows=frame_rows)

    def merge(tool: Refresher, batch: Batch, models: int = 1, label: str = "") -> Entry:
        def set_up(space: Workspace) -> Entrant:
            entrant = space.within("python").merge(tool, Engine.DUCKDB, batch, models)
            return replace(entrant, label=label or entrant.label)

        return Entry(tool, set_up)

    def through_dripstone(space: Workspace) -> Entrant:
        project = space.within("python").project("dripstone-frame", Engine.DUCKDB)
        dripstone.write_components(project.folder, {"frame.py": code + READ_FRAME})
        return _frame_entrant(dripstone.name, project, dripstone.refresh(project), frame_rows)

    def through_client(space: Workspace) -> Entrant:
        project = space.within("python").project("client-frame", Engine.DUCKDB)
        command = Command([python(), "-c", code + WRITE_FRAME], project.folder)
        return _frame_entrant("DuckDB's Python client", project, command, frame_rows)

    return [
        Workload(
            "ibis",
            f"DuckDB, a Python model, {recent}",
            Speedup(2),
            [merge(dripstone, recent), merge(DbtWithPython(), recent)],
        ),
        # Starting Python for each model would take 25 times as long on two cores.
        Workload(
            "ibis-wide",
            f"DuckDB, {MANY_MODELS} Python models, each with {small}",
            Cost(10),
            [merge(dripstone, small, MANY_MODELS), merge(dripstone, small, label="one such model")],
        ),
        Workload(
            "pandas",
            f"DuckDB, a table built from a pandas frame of {frame_rows:,} rows",
            Cost(2),
            [Entry(dripstone, through_dripstone), Entry(dripstone, through_client)],
        ),
    ]


def _frame_entrant(label: str, project: Project, command: Command, rows: int) -> Entrant:
    expected = (
        "SELECT range, range % 99991 / 100, ['placed', 'paid', 'packed'][1 + range % 3], "
        f"make_timestamp(range * 1000000) FROM range({rows})"
    )

    def check(_: str) -> None:
        query = f"SELECT (SELECT count(*) FROM frame), count(*) FROM ({expected} EXCEPT FROM frame)"
        if (found := project.database.query(query).strip()) != f"{rows},0":
            raise BenchmarkError(f"the table's rows, and those that it lacks, number {found}")

    return Entrant(label, lambda: project.database.start_empty(history_query(1)), command, check)
