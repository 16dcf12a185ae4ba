"""Tell the gate of calls that an agent makes by itself, from a thread of its own.

Nothing here may slow the agent or raise into it. What cannot be reported is dropped, and counted.
"""

import atexit
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pydantic_core

from sayso.adapters._calls import Connection
from sayso.client.blocking import finish
from sayso.values import documents
from sayso.values.errors import Conflict, InvalidInput, SaysoError

log = logging.getLogger("sayso")

MOST_CALLS, MOST_BYTES = 10_000, 32 * 1024 * 1024  # that wait to be reported
_AT_EXIT_SECONDS = 1.0


class _Call(NamedTuple):
    gate: Connection
    tool: str
    text: bytes  # its arguments
    began_at: float


class Reporter:
    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = {}  # by process: a fork has none of its parent's threads

    def report(self, gate: Connection, tool: str, given: Callable[[], Mapping[str, Any]]) -> None:
        """Before the call, which may change its arguments, or the record that the gate reads."""
        try:
            text = pydantic_core.to_json(dict(given()), fallback=str, bytes_mode="base64")
        except Exception:  # whatever it was, the agent's own call goes on
            text = None
        queue = self._queues.get(os.getpid()) or self._queues.setdefault(os.getpid(), _Queue())
        queue.add(gate, tool, text)


class _Queue:
    """Its thread lives only while something waits."""

    def __init__(self) -> None:
        self._changed, self._calls = threading.Condition(), deque[_Call]()
        self._bytes = self._missed = 0
        self._is_sending = False
        self._trouble: str | None = None

    def add(self, gate: Connection, tool: str, text: bytes | None) -> None:
        with self._changed:
            if not text or len(self._calls) >= MOST_CALLS or self._bytes + len(text) > MOST_BYTES:
                self._missed += 1
                return
            self._calls.append(_Call(gate, tool, text, time.monotonic()))
            self._bytes += len(text)
            if not self._is_sending:
                self._start()

    def _start(self) -> None:
        try:
            threading.Thread(target=self._send_all, name="sayso-observe", daemon=True).start()
        except RuntimeError:  # no more threads, or Python is ending. The next call tries again.
            return
        self._is_sending = True
        atexit.register(self._flush, os.getpid())

    def _flush(self, process: int) -> None:
        if process == os.getpid():
            with self._changed:
                self._changed.wait_for(lambda: not self._calls, _AT_EXIT_SECONDS)

    def _send_all(self) -> None:
        while True:
            call = self._calls[0]
            try:
                counted = finish(self._send(call, self._missed))
            except Exception as error:
                self._warn(str(error) if isinstance(error, SaysoError) else type(error).__name__)
                counted = -1  # and never sent again: a second copy would pass for a duplicate
            with self._changed:
                self._calls.popleft()
                self._bytes, self._missed = self._bytes - len(call.text), self._missed - counted
                if not self._calls:
                    self._is_sending = False
                    self._changed.notify_all()
                    atexit.unregister(self._flush)
                    return

    async def _send(self, call: _Call, missed: int) -> int:
        """Returns how many of the missed calls the gate has now counted."""
        arguments = json.loads(call.text)
        documents.check({"arguments": arguments})  # past a limit, the gate would not count it
        try:
            async with call.gate.client() as client:
                age = time.monotonic() - call.began_at
                await client.observe(call.tool, arguments, missed=missed, age_seconds=age)
        except SaysoError as error:
            # The gate counts a call that it cannot judge.
            if (
                not isinstance(error, InvalidInput | Conflict)
                and error.code != "source_unavailable"
            ):
                raise
        self._trouble = None
        return missed

    def _warn(self, trouble: str) -> None:
        if self._trouble != trouble:
            log.warning("Calls are not being reported to Sayso. The agent goes on. %s", trouble)
        self._trouble = trouble
