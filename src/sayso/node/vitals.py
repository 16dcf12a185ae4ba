"""The state of the whole gate, for whoever monitors it."""

from typing import NamedTuple

from sayso.controls import halts_sql
from sayso.db.base import Tx
from sayso.identity import credentials
from sayso.kernel.checks import concerns
from sayso.node import cluster, vitals_sql
from sayso.node.runtime import Engine
from sayso.node.vitals_sql import Backlog
from sayso.values.errors import Forbidden
from sayso.values.reasons import ADMIN, INVESTIGATOR
from sayso.writes import facts

MONITOR = "monitor"


class Vitals(NamedTuple):
    open: dict[tuple[str, str], Backlog]
    overdue_seconds: float
    outbox: Backlog
    unsealed: Backlog
    halts: int
    is_reconciling: bool
    accepted: dict[str, bool]
    is_current: bool


async def read(engine: Engine, token: str) -> Vitals:
    def body(tx: Tx) -> Vitals:
        actor = credentials.authenticate(tx, token, "access").caller
        # The figures cover every tenant, and would tell an agent when nobody is watching.
        roles = (MONITOR, ADMIN, INVESTIGATOR)
        if actor.tenant != engine.home or not any(map(actor.acts_as, roles)):
            raise Forbidden(
                f"Metrics are for a service of the home tenant with the role {MONITOR}."
            )
        tools, halts = engine.tools.items(), halts_sql.halts(tx)
        return Vitals(
            vitals_sql.open_operations(tx),
            vitals_sql.overdue_seconds(tx),
            vitals_sql.outbox(tx),
            vitals_sql.unsealed(tx),
            sum(each.kind == "halt" for each in halts),
            concerns.reconciliation(halts) is not None,
            {name: facts.is_accepted(tx, engine, name, tool.build) for name, tool in tools},
            cluster.is_current(tx, engine),
        )

    return await engine.store.read(body)
