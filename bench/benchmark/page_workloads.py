"""The workloads of `dripstone serve`, timed in headless Chromium by a script beside the page's tests."""

from .files import REPOSITORY
from .goals import Budget
from .process import Command
from .race import Entrant
from .tools.dripstone import Dripstone
from .workloads import Entry, Sizes, Workload
from .workspace import Workspace


def page_workloads(sizes: Sizes, dripstone: Dripstone) -> list[Workload]:
    def workload(name: str, summary: str, seconds: float, *arguments: str) -> Workload:
        def set_up(_: Workspace) -> Entrant:
            script = [str(REPOSITORY / "scripts/browser"), "node", "browser/measure.js", *arguments]
            command = Command(script, environment={"DRIPSTONE_BINARY": str(dripstone.binary.resolve())})
            # The script makes its own project, and stops its clock only once the page shows the right thing.
            return Entrant(dripstone.name, lambda: None, command, lambda _: None, own_time=float)

        return Workload(name, summary, Budget(seconds), [Entry(dripstone, set_up)])

    models = sizes.compile_models
    return [
        workload("page-save", "from saving a model of 1,000 rows to its new rows on the page", 0.3, "save"),
        workload(
            "page-view", f"from starting `serve` to {models:,} models' statuses on the page", 1, "view", f"{models}"
        ),
    ]
