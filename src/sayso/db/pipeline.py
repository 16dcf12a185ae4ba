"""Send a connection's statements together, when something first needs an answer.

This is libpq's pipeline mode, through `psycopg.pq`. A cursor would take longer over each
statement than the server does.
"""

import hashlib
import itertools
import re
import selectors
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from sayso.db.base import Row

_USES_TO_PREPARE = 3
_MOST_SHAPES = 256
# libpq starts to send at 8 KiB. Once the server has one whole message of a batch, it no longer
# counts the node as idle, and would let a frozen one keep its locks.
_BATCH_BYTES = 7_000

_GOOD = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)
# Neither holds a descriptor of its own. Only the first can watch one above 1023.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_Shape = tuple[bytes, tuple[int, ...] | None]  # a statement's text, and the types of its values
_Exchange = tuple[list["Statement | None"], list[PGresult]]  # what was asked, and the answers


class Statement:
    """As much of a cursor as the engine uses. Asking it anything sends it."""

    def __init__(
        self,
        pipeline: "Pipeline",
        shape: _Shape,
        values: Sequence[Buffer | None],
        formats: list[Format] | None,
    ) -> None:
        self._pipeline, self.shape, self.values, self.formats = pipeline, shape, values, formats
        self.result: PGresult | None = None

    @property
    def rowcount(self) -> int:
        return self._answer().command_tuples or 0

    def fetchall(self) -> list[Row]:
        return self._pipeline.rows_of(self._answer())

    def _answer(self) -> PGresult:
        if self.result is None:
            self._pipeline.send()
        if self.result is None:
            raise psycopg.errors.InFailedSqlTransaction("An earlier statement was refused.")
        return self.result


class Pipeline:
    """It also keeps the connection's prepared statements, so psycopg must prepare none."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._wire, self._types = connection.pgconn, Transformer(connection)
        self._selector = _Selector()
        self._socket = self._selector.register(self._wire.socket, selectors.EVENT_READ).fd
        self._unsent: list[Statement] = []
        self._unsent_bytes = 0
        self._uses: Counter[_Shape] = Counter()
        self._names: dict[_Shape, bytes] = {}
        self._has_failed = False

    def start_afresh(self) -> None:
        """Between transactions. What the last one left unsent must never be sent."""
        self._unsent, self._unsent_bytes = [], 0
        # A batch that failed may have skipped a statement that it was to prepare.
        if self._has_failed or len(self._uses) > _MOST_SHAPES:
            self._uses, self._names, self._has_failed = Counter(), {}, False
            self.add("DEALLOCATE ALL")
            self.send()

    def add(self, sql: str, values: Sequence[object] = ()) -> Statement:
        text, types = _numbered(sql), self._types
        dumped = types.dump_sequence(values, [PyFormat.AUTO] * len(values))
        statement = Statement(self, (text, types.types), dumped, types.formats)
        size = 100 + len(text) + 10 * len(values) + sum(map(len, filter(None, dumped)))
        if self._unsent and self._unsent_bytes + size > _BATCH_BYTES:
            self.send()
        self._unsent.append(statement)
        self._unsent_bytes += size
        return statement

    def send(self) -> None:
        """Raises the first error. The server skips the statements after it, even a COMMIT."""
        batch, is_large = self._unsent, self._unsent_bytes > _BATCH_BYTES
        self._unsent, self._unsent_bytes = [], 0
        try:
            asked, results = self._send_alone(*batch) if is_large else self._send_together(batch)
        except BaseException:
            self._wire.finish()  # or half of this batch could be committed with the next
            raise
        if failure := next((each for each in results if each.status not in _GOOD), None):
            self._has_failed = True
            raise error_from_result(failure)
        for statement, result in zip(asked, results, strict=True):
            if statement:
                statement.result = result

    def rows_of(self, result: PGresult) -> list[Row]:
        self._types.set_pgresult(result)
        return self._types.load_rows(0, result.ntuples, tuple)

    def _send_alone(self, it: Statement) -> _Exchange:
        """Outside a pipeline, one call into libpq sends all of it."""
        self._put_unprepared(it)
        self._flush()
        return [it], list(iter(self._next, None))

    def _send_together(self, batch: list[Statement]) -> _Exchange:
        self._wire.enter_pipeline_mode()
        asked = [each for statement in batch for each in self._put(statement)]
        self._wire.pipeline_sync()
        self._flush()
        results = []
        while (result := self._next()) and result.status != ExecStatus.PIPELINE_SYNC:
            results.append(result)
            self._next()  # the None that ends each statement's results
        if result is None:
            raise psycopg.OperationalError("The connection was lost.")
        self._wire.exit_pipeline_mode()
        return asked, results

    def _put(self, it: Statement) -> tuple[Statement | None, ...]:
        """Returns whose results will come of it."""
        if name := self._names.get(it.shape):
            self._wire.send_query_prepared(name, it.values, it.formats)
            return (it,)
        self._uses[it.shape] += 1
        if self._uses[it.shape] < _USES_TO_PREPARE:
            self._put_unprepared(it)
            return (it,)
        name = self._names[it.shape] = _name_of(it.shape)
        self._wire.send_prepare(name, *it.shape)
        return None, *self._put(it)

    def _put_unprepared(self, it: Statement) -> None:
        text, types = it.shape
        self._wire.send_query_params(text, it.values, types, it.formats)

    def _flush(self) -> None:
        while self._wire.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._selector.select()
            self._selector.modify(self._socket, selectors.EVENT_READ)
            self._wire.consume_input()

    def _next(self) -> PGresult | None:
        while self._wire.is_busy():  # or getting it would wait with the GIL held
            self._selector.select()
            self._wire.consume_input()
        return self._wire.get_result()


def _name_of(shape: _Shape) -> bytes:
    # Behind a pooler that shares sessions, a counter could name another node's statement.
    return b"sayso_" + hashlib.blake2b(repr(shape).encode(), digest_size=16).hexdigest().encode()


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
