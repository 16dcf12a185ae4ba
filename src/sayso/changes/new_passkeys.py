"""A second person confirms each new passkey.

Whoever holds the host can make a token for anybody. So as soon as somebody else has a passkey,
the confirmation must be signed with it. And whoever invited a person could have joined in their
place, so the inviter's word alone is not enough.
"""

import math
from collections.abc import Sequence

from sayso.audit import audit_sql
from sayso.changes import changes_sql, path
from sayso.changes.kinds import ChangeKind
from sayso.db.base import Tx
from sayso.identity import people, principals_sql
from sayso.identity.sign_in import accounts_sql, challenges, passkeys_sql
from sayso.kernel.administration.authority import Deciders
from sayso.kernel.model.operations import Operation
from sayso.kernel.model.principals import Principal
from sayso.node.runtime import Engine
from sayso.outbox.announcements import Announcement, announce
from sayso.values.passkeys import Passkey
from sayso.values.reasons import ADMIN

# Otherwise, to remove everyone's keys would be a quiet way round the signature.
_FRESH_START_HOURS = 72


def ask(tx: Tx, engine: Engine, owner: Principal) -> Deciders | str:
    """Who must confirm a passkey of this person's, or else why nobody can."""
    everyone = [it for it in principals_sql.persons(tx, owner.tenant) if it.name != owner.name]
    # An account that nobody has confirmed counts as its inviter, so it is no second person.
    able = [each for each in everyone if each.roles and not (each.disabled or each.inviters)]
    able = [each for each in able if each.name not in owner.inviters]
    keys = passkeys_sql.of_tenant(tx, owner.tenant)
    holders = {it.key.person for it in keys if challenges.works(engine, it)}
    signers = [each for each in able if each.name in holders]
    # With only two people there is nobody else to ask. The disabled count, or that could be staged.
    inviters = accounts_sql.inviters(tx, owner) if len(everyone) > 1 else frozenset()
    independent = [each for each in able if each.name not in inviters]
    why = (
        f"A passkey lets its holder sign approvals as {owner.name}. Ask {owner.name}, in person or"
        " by phone, to read out its fingerprint, and approve only if it is the same."
    )
    if owner.inviters and (not independent or (holders and not signers)):
        return f"An administrator must first have the account of {owner.name} confirmed."
    if not independent:
        return (
            f"Nobody can confirm a passkey for {owner.name}. That takes another person who has a"
            f" role, and who did not invite {owner.name}."
        )
    if fit := [each for each in signers if each in independent]:
        return Deciders(_seat(fit, owner), why, inviters, signed=True)
    if signers:  # only the inviter can sign, so somebody else must agree as well
        return Deciders(_seat(signers, owner), why, signed=True, then=_seat(independent, owner))
    if holders:
        return (
            f"A passkey for {owner.name} must be confirmed with another person's passkey, and no"
            " other active person has one. Have a colleague add one first. If the only passkeys"
            f" are lost, remove them, and try again after {_FRESH_START_HOURS} hours."
        )
    removals = [it.removed_at or 0.0 for it in keys if it.confirmed_at and it.operation_id]
    hours = math.ceil(_FRESH_START_HOURS - (tx.now - max(removals, default=0.0)) / 3_600)
    if hours > 0:
        return (
            "The last passkey that could confirm a new one was removed. For safety, none can be"
            f" added for {hours} more hour{'s' * (hours > 1)}."
        )
    return Deciders(_seat(independent, owner), why, inviters)


def are_in_use(tx: Tx, tenant: str) -> bool:
    """Whether anyone has a passkey, or had one lately. A change of address does not end that."""
    since = tx.now - _FRESH_START_HOURS * 3_600
    keys = passkeys_sql.of_tenant(tx, tenant)
    return any(it.confirmed_at and (it.removed_at or tx.now) > since for it in keys)


def _seat(candidates: Sequence[Principal], owner: Principal) -> dict[str, int]:
    """An administrator if there is one, or else a colleague, who is likely to know the owner."""
    roles = {role for each in candidates for role in each.roles}
    return {min(roles, key=lambda role: (role != ADMIN, role not in owner.roles, role)): 1}


def _deciders(tx: Tx, engine: Engine, op: Operation) -> Deciders:
    found = ask(tx, engine, people.existing(tx, op.tenant, op.initiator))
    assert isinstance(found, Deciders)  # or there would have been an obstacle
    return found


def _obstacle(tx: Tx, engine: Engine, op: Operation) -> str | None:
    owner = people.existing(tx, op.tenant, op.initiator)
    if owner.disabled:
        return f"{owner.name} is disabled."
    if _key(tx, op) is None:
        return "The passkey has been removed."
    return found if isinstance(found := ask(tx, engine, owner), str) else None


def _key(tx: Tx, op: Operation) -> Passkey | None:
    it = passkeys_sql.find(tx, path.arguments(op)["fingerprint"])
    return it.key if it and it.removed_at is None else None


def _apply(tx: Tx, engine: Engine, op: Operation, approvers: list[Principal]) -> None:
    key = _key(tx, op)
    assert key
    put_to_use(tx, engine, key, op.id, [each.name for each in approvers])


def put_to_use(
    tx: Tx, engine: Engine, key: Passkey, operation_id: str | None, confirmed_by: list[str]
) -> None:
    passkeys_sql.confirm(tx, key.fingerprint)
    detail = {"principal": key.person, "passkey": key.fingerprint, "confirmed_by": confirmed_by}
    audit_sql.record(tx, key.tenant, key.person, "passkey_added", operation_id, **detail)
    changes_sql.wake(tx)  # other new keys may now need this one's signature
    engine.announce_work(tx)
    tell(tx, engine, key, "added", "now works")


def tell(tx: Tx, engine: Engine, key: Passkey, event: str, what: str) -> None:
    news = Announcement(
        event=f"passkey.{event}",
        title=f"A passkey of {key.person} {what}",
        text=f"Its fingerprint is {key.fingerprint}. If {key.person} did not expect this, tell an"
        " administrator at once.",
        path="/inbox/account",
        roles=[] if event == "requested" else [ADMIN],
        people=[key.person],
    )
    announce(tx, engine, key.tenant, news)


KIND = ChangeKind(
    "sayso.add_passkey", "Let {person} use a new passkey", _deciders, _obstacle, _apply
)
