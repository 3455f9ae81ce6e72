"""Every workload."""

from .auto_workloads import auto_workloads
from .dialect_workloads import dialect_workloads
from .lookml_workloads import lookml_workloads
from .page_workloads import page_workloads
from .partition_workloads import partition_workloads
from .python_workloads import python_workloads
from .tools.dripstone import Dripstone
from .trino_workloads import trino_workloads
from .workloads import Sizes, Workload, sql_workloads


def all_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    families = (
        sql_workloads,
        auto_workloads,
        partition_workloads,
        lookml_workloads,
        python_workloads,
        page_workloads,
        trino_workloads,
        dialect_workloads,
    )
    return [workload for family in families for workload in family(sizes, dripstone)]
