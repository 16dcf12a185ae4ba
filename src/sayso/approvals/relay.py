"""A decision that arrives through a channel, which has proved who made it."""

from collections.abc import Mapping
from dataclasses import replace

from sayso.approvals import decide
from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials, principals_sql, tokens_sql, visibility
from sayso.kernel.model.principals import Credential, Identity
from sayso.node.runtime import Engine, no_such_operation
from sayso.outbox import outbox_sql
from sayso.values.errors import Conflict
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
        lambda tx: outbox_sql.is_first_copy(tx, request_id, _REMEMBER_SECONDS), ["relayed"]
    ):
        raise Conflict("This request was taken before.", code="replayed")
    op = await engine.find(request.id)

    def admit(tx: Tx) -> Identity:
        person = principals_sql.principal(tx, op.tenant, names.get(op.tenant, ""))
        if person is None or person.kind != "person":
            raise no_such_operation()
        # A session for this one decision, so that `decide` checks what it always checks.
        _, text = credentials.issue(
            tx, person, None, purpose="session", label=via, valid_seconds=_SESSION_SECONDS
        )
        identity = credentials.authenticate(tx, text, "session")
        visibility.require(engine, identity, op)
        detail = {"via": via, "account": account, "verdict": request.verdict}
        audit_sql.record(
            tx, op.tenant, person.name, "relayed", op.id, **detail, digest=request.digest
        )
        # The session is only the gate's means. What the person used is their account there.
        return replace(identity, credential=Credential(account, "account", "the settings", via))

    identity = await engine.store.write(admit)
    try:
        return await decide.decide(engine, identity, request, grounds, via=via)
    finally:
        await engine.store.write(lambda tx: tokens_sql.revoke_token(tx, identity.token_id))
