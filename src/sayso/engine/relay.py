"""A decision that arrives through a channel, which has proved who made it."""

from collections.abc import Mapping

from sayso.core.errors import Conflict
from sayso.core.principals import Identity
from sayso.engine import credentials, decide, sight
from sayso.engine.runtime import Engine, no_such_operation
from sayso.store import audit, authority, outbox
from sayso.store.base import Tx
from sayso.wire import replies, requests

_SESSION_SECONDS = 60
_REMEMBER_SECONDS = 86_400


async def relay(
    engine: Engine,
    names: Mapping[str, str],
    request: requests.Decision,
    grounds: str,
    *,
    via: str,
    account: str,
    request_id: str,
) -> replies.Operation:
    """`names` says who the channel's `account` is, in each tenant where it is anybody."""
    # A copy could otherwise bring back an approval that was withdrawn since, or one that was
    # turned down at the time. So this commits even if the decision fails.
    if not await engine.store.write(
        lambda tx: outbox.is_first_copy(tx, request_id, _REMEMBER_SECONDS), ["relayed"]
    ):
        raise Conflict("This request was taken before.", code="replayed")
    op = await engine.find(request.id)

    def admit(tx: Tx) -> Identity:
        person = authority.principal(tx, op.tenant, names.get(op.tenant, ""))
        if person is None or person.kind != "person":
            raise no_such_operation()
        # A session for this one decision, so that `decide` checks what it always checks.
        _, text = credentials.issue(
            tx, person, None, purpose="session", label=via, valid_seconds=_SESSION_SECONDS
        )
        identity = credentials.authenticate(tx, text, "session")
        sight.require(engine, identity, op)
        detail = {"via": via, "account": account, "verdict": request.verdict}
        audit.record(tx, op.tenant, person.name, "relayed", op.id, **detail, digest=request.digest)
        return identity

    identity = await engine.store.write(admit)
    try:
        return await decide.decide(engine, identity, request, grounds, via=via)
    finally:
        await engine.store.write(lambda tx: authority.revoke_token(tx, identity.token_id))
