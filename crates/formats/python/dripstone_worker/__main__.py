"""Serves Dripstone's requests, one at a time, until it hangs up."""

import faulthandler
import gc
from pathlib import Path
from typing import Any

from .channel import Channel
from .failures import explain
from .isolation import isolated
from .modules import add_import_folders


def serve(request: dict[str, Any], channel: Channel) -> Any:
    if "describe" in request:
        from .describing import describe

        return describe(**request["describe"])

    from .running import Job, run

    return run(Job(**request["run"]), channel)


def main() -> None:
    channel = Channel()
    faulthandler.enable()
    # By default much of the time that it takes to import Ibis or pandas goes on collections that free nothing.
    gc.set_threshold(200_000)
    project = Path.cwd()
    add_import_folders(project)
    while True:
        request = channel.receive()
        try:
            outcome = {"done": isolated(serve, request, channel)}
        except BaseException as error:
            outcome = {"failed": explain(error, project)}
        channel.finish(outcome)


if __name__ == "__main__":
    main()
