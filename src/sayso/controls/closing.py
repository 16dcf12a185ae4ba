"""A person takes a write that ended badly off Needs attention. The write stays as it is."""

from sayso.audit import audit_sql
from sayso.controls import closings_sql
from sayso.controls.closings_sql import Closing
from sayso.db.base import Tx
from sayso.identity import visibility
from sayso.kernel.lifecycle import State
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine
from sayso.values.errors import Conflict, Forbidden
from sayso.wire import requests

FINAL = (State.FAILED, State.REFUSED)


async def close(engine: Engine, identity: Identity, request: requests.Closure) -> None:
    def body(tx: Tx, op: Operation) -> None:
        person = visibility.person_acting(tx, engine, identity, op)
        if not visibility.oversees(engine, person, op):
            raise Forbidden("You made this request, so someone else must close it.")
        if op.state not in FINAL:
            raise Conflict("This has not ended, so it cannot be closed.", code="still_open")
        if closings_sql.of(tx, op) is None:
            closings_sql.add(tx, op.id, Closing(person.name, tx.now, request.comment))
            audit_sql.record(tx, op.tenant, person.name, "closed", op.id)

    await engine.change(await engine.find(request.id), body)
