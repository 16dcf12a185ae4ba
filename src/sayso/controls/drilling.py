"""Pass a guarded receiver's redemption on to the drill whose operation it is.

A drill runs gates of its own, but the receiver asks only the project's gate. So a development gate
leaves the question in its database, where `drill.relay` answers it.
"""

import asyncio
import time

from sayso.controls import drills_sql
from sayso.kernel.model.principals import Identity
from sayso.node.runtime import Engine, new_id
from sayso.values.errors import Forbidden, Unavailable
from sayso.wire import replies, requests
from sayso.writes import redeem as own

_PATIENCE_SECONDS = 9.0  # a guard waits for 10
_POLL_SECONDS = 0.01


async def redeem(
    engine: Engine, identity: Identity, request: requests.Redemption
) -> replies.Redeemed:
    """Through the database, so only whoever could approve anything anyway can pose as a drill."""
    store, service = engine.store, identity.caller
    is_receiver = service.kind == "service" and service.tenant == engine.home
    if not (
        engine.development
        and is_receiver
        and await store.read(lambda tx: drills_sql.is_announced(tx, request.id, service.name))
    ):
        return await own.redeem(engine, identity, request)
    question, deadline = new_id("ask"), time.monotonic() + _PATIENCE_SECONDS
    await store.write(lambda tx: drills_sql.ask(tx, question, request.id, request.write_digest))
    while time.monotonic() < deadline:
        match await store.read(lambda tx: drills_sql.answer_to(tx, question)):
            case None:
                await asyncio.sleep(_POLL_SECONDS)
            case {"redeemed": redeemed}:
                return replies.Redeemed(**redeemed)
            case {"refused": message, "code": code}:
                raise Forbidden(message, code=code)
            case _:
                break
    raise Unavailable("The drill that this request belongs to gave no answer.")
