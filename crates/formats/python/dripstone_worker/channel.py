"""Lines of JSON to and from Dripstone, on descriptors that users' code knows nothing of."""

import json
import os
import select
import signal
import threading
from typing import Any

# Dripstone looks for this line: first before the messages, then after each request's output.
MARK = b"\0dripstone\n"


class EngineError(Exception):
    """The warehouse refused a query."""


class Channel:
    def __init__(self) -> None:
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        self._output = os.dup(2)
        self._turn = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if hasattr(os, "fork"):
            self._start_watchdog()
        self._outgoing.write(MARK)

    def receive(self) -> Any:
        line = self._incoming.readline()
        if not line:
            os._exit(0)
        return json.loads(line)

    def ask(self, question: str, argument: object = None) -> Any:
        with self._turn:
            self._send({question: argument})
            answer = self.receive()
        if "error" in answer:
            raise EngineError(answer["error"])
        return answer["value"]

    def finish(self, outcome: dict[str, Any]) -> None:
        os.write(self._output, MARK)
        self._send(outcome)

    def _send(self, message: dict[str, Any]) -> None:
        self._outgoing.write(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")
        self._outgoing.flush()

    def _start_watchdog(self) -> None:
        """Ends the worker and all it started when Dripstone hangs up. A thread would starve while C code runs."""
        os.setpgid(0, 0)
        worker = os.getpid()
        if os.fork() != 0:
            return
        try:
            for descriptor in (1, 2, self._output, self._outgoing.fileno()):
                os.close(descriptor)
            hang_up = select.poll()
            hang_up.register(self._incoming, select.POLLHUP)
            while not hang_up.poll(1000) and os.getppid() == worker:
                pass
        finally:
            os.killpg(0, signal.SIGKILL)
