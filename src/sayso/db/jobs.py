"""A read or a write that waits for its transaction, which it may share with others."""

import asyncio
import threading
import time
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Any

from sayso.db.base import Ahead, Tx
from sayso.values.errors import Unavailable


@dataclass(slots=True, eq=False)
class Job:
    body: Callable[[Tx], Any]
    is_brief: bool = False
    ahead: Ahead = None
    locks: Set[int] = frozenset()
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    asked_at: float = field(default_factory=time.monotonic)
    tx: Tx | None = None
    result: Any = None
    error: Exception | None = None

    def run(self, tx: Tx) -> None:
        """Whatever goes wrong in the body is kept as an exception that its caller can be given."""
        self.tx = tx
        try:
            self.result = self.body(tx)
        except BaseException as error:
            is_exit = isinstance(error, KeyboardInterrupt | SystemExit)
            if is_exit and threading.current_thread() is threading.main_thread():
                raise  # it comes from a signal's handler, and is meant for the host program
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                self.error = error
            else:  # a future cannot carry StopIteration, and an extension's panic is no Exception
                self.error = RuntimeError(f"A transaction raised {type(error).__name__}.")
                self.error.__cause__ = error

    def answer(self) -> None:
        """On the event loop, once its transaction has ended."""
        if self.tx and not self.error:
            for callback in self.tx.after_commit:
                self.future.get_loop().call_soon(callback)  # one that fails then stops no other
        if self.future.cancelled():
            return
        if self.error:
            self.future.set_exception(self.error)
        else:
            self.future.set_result(self.result)


def not_running() -> Unavailable:
    return Unavailable("The gate is not running.")
