"""Which of some operations a search finds, for one reader."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.queries import finding_sql, walks
from sayso.queries.finding_sql import Stored
from sayso.queries.search import texts
from sayso.queries.search.terms import Query
from sayso.writes.sql import operations_sql


class Candidate(NamedTuple):
    """An operation that has been read, and not loaded: that costs ten times as much."""

    tx: Tx
    engine: Engine
    stored: Stored
    approvals: list[str]

    @property
    def cost(self) -> int:
        return 1 + (len(self.stored.body) + len(self.stored.texts)) // walks.BYTES_PER_UNIT

    def match(self, identity: Identity, query: Query) -> walks.Step[Operation]:
        """What they may not see costs the same whether it matches or not, so it tells nothing."""
        engine, row, cost = self.engine, self.stored, self.cost
        rough = texts.roughly(engine, row, self.approvals)
        if rough is None or query.finds(rough):
            op = operations_sql.get(self.tx, row.id)
            if visibility.may_see(engine, identity, op):
                it = texts.of_operation(engine, identity.caller, op, self.approvals)
                return walks.Step(row.id, op if query.finds(it) else None, cost + walks.cost_of(op))
        return walks.Step(row.id, None, cost)


def candidates(tx: Tx, engine: Engine, ids: Sequence[str]) -> Iterator[Candidate]:
    """In the order of the ids, and read only as they are asked for."""
    for part in finding_sql.in_parts(tx, ids):
        approvals = finding_sql.approvals_in_words(tx, part)
        rows = {row.id: row for row in finding_sql.stored(tx, part)}
        yield from (Candidate(tx, engine, rows[it], approvals[it]) for it in part if it in rows)
