"""Every workload."""

from .lookml_workloads import lookml_workloads
from .python_workloads import python_workloads
from .tools.dripstone import Dripstone
from .workloads import Sizes, Workload, sql_workloads


def all_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    return sql_workloads(sizes, dripstone) + python_workloads(sizes, dripstone) + lookml_workloads(sizes, dripstone)
