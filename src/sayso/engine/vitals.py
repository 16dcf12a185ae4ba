"""The state of the whole gate, for whoever monitors it."""

from typing import NamedTuple

from sayso.core import restoring
from sayso.core.errors import Forbidden
from sayso.core.reasons import ADMIN, INVESTIGATOR
from sayso.engine import cases, credentials, nodes
from sayso.engine.runtime import Engine
from sayso.store import authority, rules, vitals
from sayso.store.base import Tx
from sayso.store.vitals import Backlog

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
        tools, halts = engine.tools.items(), authority.halts(tx)
        return Vitals(
            vitals.open_operations(tx),
            vitals.overdue_seconds(tx),
            vitals.outbox(tx),
            vitals.unsealed(tx),
            sum(each.kind == "halt" for each in halts),
            restoring.reconciliation(halts) is not None,
            {name: cases.is_accepted(tx, engine, name, tool.build) for name, tool in tools},
            nodes.difference(engine, rules.in_force(tx)) is None,
        )

    return await engine.store.read(body)
