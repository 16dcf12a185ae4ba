"""Send a connection's statements together, when something first needs an answer.

This is libpq's pipeline mode, through `psycopg.pq`. With psycopg's cursors, a node would spend
longer on each statement than the server does.
"""

import hashlib
import itertools
import re
import selectors
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
# A batch must leave in one piece, and libpq starts to send at 8 KiB. A server that has part of a
# batch no longer counts the node as idle, so a node that froze just then would keep its locks.
_BATCH_BYTES = 7_000

_GOOD = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)
# Neither holds a descriptor of its own. Only the first can watch one above 1023.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

_Shape = tuple[bytes, tuple[int, ...] | None]  # a statement's text, and the types of its values


@dataclass(slots=True, eq=False)
class Part:
    """Statements that follow one savepoint. If the server refuses one, only these are undone."""

    has_begun: bool = False
    error: Exception | None = None


@dataclass(slots=True, eq=False)
class Statement:
    """As much of a cursor as the gate uses. Asking it anything sends it."""

    pipeline: "Pipeline"
    part: Part | None
    shape: _Shape
    values: Sequence[Buffer | None]
    formats: list[Format] | None
    size: int  # in bytes, at most
    result: PGresult | None = None

    @property
    def rowcount(self) -> int:
        return self.answer().command_tuples or 0

    def fetchall(self) -> list[Row]:
        return self.pipeline.rows_of(self.answer())

    def answer(self) -> PGresult:
        if self.result is None:
            self.pipeline.send()
        if self.part and self.part.error:
            raise self.part.error
        assert self.result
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
        self._was_refused = False
        self._loss: BaseException | None = None  # what ended the whole transaction

    def start_afresh(self) -> None:
        """Between transactions. What the last one left unsent must never be sent."""
        self._unsent, self._unsent_bytes, self._loss = [], 0, None
        # A prepared statement is refused for good once a migration has changed its columns.
        if self._was_refused or len(self._uses) > _MOST_SHAPES:
            self._uses, self._names, self._was_refused = Counter(), {}, False
            self.add("DEALLOCATE ALL").answer()

    def add(self, sql: str, values: Sequence[object] = (), part: Part | None = None) -> Statement:
        if part and not part.has_begun:
            part.has_begun = True
            self.add("SAVEPOINT part")
        statement = self._encode(sql, values, part)
        if self._unsent_bytes + statement.size > _BATCH_BYTES:
            self.send()
        if part and part.error:
            raise part.error
        self._unsent.append(statement)
        self._unsent_bytes += statement.size
        return statement

    def undo(self, part: Part) -> None:
        """The latest part, which the server has not refused but its owner has given up."""
        self._unsent = [each for each in self._unsent if each.part is not part]
        if part.has_begun:
            self.add("ROLLBACK TO part")

    def send(self) -> None:
        """Raises only if the whole transaction is lost. A refused part is left with its error."""
        if self._loss:
            raise self._loss
        batch, self._unsent, self._unsent_bytes = self._unsent, [], 0
        try:
            while batch and (error := self._exchange(batch)):
                # The server has skipped all that came after the refused statement, even a COMMIT.
                refused, *skipped = (each for each in batch if each.result is None)
                self._was_refused = True
                if refused.part is None:
                    raise error
                refused.part.error = error
                others = (each for each in skipped if each.part is not refused.part)
                batch = [self._encode("ROLLBACK TO part", (), None), *others]
        except BaseException as loss:
            self._loss = loss
            raise

    def rows_of(self, result: PGresult) -> list[Row]:
        self._types.set_pgresult(result)
        return self._types.load_rows(0, result.ntuples, tuple)

    def _encode(self, sql: str, values: Sequence[object], part: Part | None) -> Statement:
        dumped = self._types.dump_sequence(values, [PyFormat.AUTO] * len(values))
        shape = _numbered(sql), self._types.types
        size = 80 + 6 * len(values) + sum(map(len, filter(None, dumped)))
        if shape not in self._names:
            size += 50 + 4 * len(values) + len(shape[0])
        return Statement(self, part, shape, dumped, self._types.formats, size)

    def _exchange(self, batch: list[Statement]) -> psycopg.Error | None:
        """One round trip. Returns the first error."""
        try:
            is_large = batch[0].size > _BATCH_BYTES
            answers = self._send_alone(*batch) if is_large else self._send_together(batch)
        except BaseException:
            self._wire.finish()  # or half of this batch could be committed with the next
            raise
        error = None
        for asked, result in answers:
            if result.status not in _GOOD:
                error = error or error_from_result(result)
                if not isinstance(asked, Statement):
                    del self._names[asked]  # it was not prepared after all
            elif isinstance(asked, Statement):
                asked.result = result
        return error

    def _send_alone(self, it: Statement) -> list[tuple[Statement | _Shape, PGresult]]:
        """Outside a pipeline, one call into libpq sends all of it."""
        self._put_unprepared(it)
        self._flush()
        return [(it, result) for result in iter(self._next, None)]

    def _send_together(self, batch: list[Statement]) -> list[tuple[Statement | _Shape, PGresult]]:
        self._wire.enter_pipeline_mode()
        asked = [each for statement in batch for each in self._put(statement)]
        self._wire.pipeline_sync()
        self._flush()
        results = []
        while (result := self._next()) and result.status != ExecStatus.PIPELINE_SYNC:
            results.append(result)
            self._wire.get_result()  # the None that ends each statement's results
        if result is None:
            raise psycopg.OperationalError("The connection was lost.")
        self._wire.exit_pipeline_mode()
        return list(zip(asked, results, strict=True))

    def _put(self, it: Statement) -> tuple[Statement | _Shape, ...]:
        """Returns what the server will answer: the statement, after its shape if that is new."""
        if name := self._names.get(it.shape):
            self._wire.send_query_prepared(name, it.values, it.formats)
            return (it,)
        self._uses[it.shape] += 1
        if self._uses[it.shape] < _USES_TO_PREPARE:
            self._put_unprepared(it)
            return (it,)
        name = self._names[it.shape] = _name_of(it.shape)
        self._wire.send_prepare(name, *it.shape)
        return it.shape, *self._put(it)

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
