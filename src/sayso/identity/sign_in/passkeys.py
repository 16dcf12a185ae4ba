"""Add, list and remove passkeys, and sign in with one."""

import secrets

from sayso.audit import audit_sql
from sayso.changes import changes_sql, new_passkeys, path
from sayso.db.base import Tx
from sayso.identity import people, principals_sql, tokens_sql
from sayso.identity.sign_in import accounts_sql, challenges, passkeys_sql, sessions, throttle
from sayso.identity.sign_in.passkeys_sql import Stored
from sayso.identity.sign_in.sessions import Browser
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.views import shown
from sayso.values import documents, passkeys
from sayso.values.documents import Document
from sayso.values.errors import Conflict, Forbidden, InvalidInput, NotFound
from sayso.values.passkeys import Passkey
from sayso.values.reasons import INVESTIGATOR
from sayso.wire import proofs, replies, requests
from sayso.writes.sql import schedule_sql

LONGEST_LABEL = 60
_MOST_KEYS = 10  # of one person, that work or wait


async def begin_adding(engine: Engine, identity: Identity, label: str) -> Document:
    """All that could refuse the key is asked first, so that no device keeps one for nothing."""
    person = identity.caller

    def body(tx: Tx) -> Document:
        options = challenges.pose(tx, engine, "add", identity.token_id, secrets.token_bytes(32))
        held = _check_may_add(tx, engine, person, label)
        # A device replaces a key that has the same handle, so each key gets a new one.
        user = {"id": secrets.token_urlsafe(16), "name": person.name}
        return options | {
            "rp": {"id": options["rpId"], "name": "Sayso"},
            "user": user | {"displayName": f"{person.name} ({person.tenant})"},
            "pubKeyCredParams": [{"type": "public-key", "alg": it} for it in passkeys.ALGORITHMS],
            "authenticatorSelection": {"residentKey": "required", "userVerification": "required"},
            "excludeCredentials": challenges.descriptors(held),
        }

    return await engine.store.write(body, challenges.LOCKS)


def _check_may_add(tx: Tx, engine: Engine, person: Principal, label: str) -> list[Stored]:
    """Returns the keys that they have already."""
    if not 0 < len(label) <= LONGEST_LABEL or documents.storable(label) != label:
        raise InvalidInput(f"Give it a name of up to {LONGEST_LABEL} characters.", field="device")
    stored = passkeys_sql.of_person(tx, person.tenant, person.name)
    held = [it for it in stored if it.standing == "waits" or challenges.works(engine, it)]
    if len(held) >= _MOST_KEYS:
        raise Conflict(f"You have {len(held)} passkeys, which is the most. Remove one.")
    if not engine.development and isinstance(why := new_passkeys.ask(tx, engine, person), str):
        raise Conflict(why, code="nobody_to_confirm")
    return held


async def add(engine: Engine, identity: Identity, label: str, text: str) -> None:
    answer, gate = challenges.read(text), challenges.address(engine)

    def body(tx: Tx, person: Principal) -> None:
        challenges.spend(tx, "add", identity.token_id, answer)
        _check_may_add(tx, engine, person, label)
        challenge = passkeys.decode(answer.challenge)
        made = passkeys.made(answer.client_data, answer.attestation, challenge, gate)
        if made is None or len(made.credential_id) > 1_364:  # the standard's 1,023 bytes
            raise challenges.not_accepted()
        mark = passkeys.fingerprint(made.public_key)
        if passkeys_sql.find(tx, mark) or passkeys_sql.with_credential(tx, made.credential_id):
            raise Conflict("That passkey was added before. Make a new one.", code="exists")
        key = Passkey(mark, person.tenant, person.name, gate, made.public_key)
        passkeys_sql.add(tx, key, made, label)
        if engine.development:
            new_passkeys.put_to_use(tx, engine, key, None, [])
            return
        given = {"person": person.name, "device": label, "fingerprint": mark}
        op = path.propose(tx, engine, new_passkeys.KIND, person.tenant, given, identity)
        passkeys_sql.set_operation(tx, mark, op.id)
        new_passkeys.tell(tx, engine, key, "requested", "was asked for, and waits to be confirmed")

    await people.govern(engine, identity, body)


async def listing(
    engine: Engine, identity: Identity, request: proofs.PasskeysRequest
) -> replies.Page[proofs.Passkey]:
    """One's own, or for administrators and investigators the whole tenant's."""
    reader = identity.caller
    is_own = request.tenant in (None, reader.tenant)
    tenant = reader.tenant if is_own else people.managed_tenant(engine, reader, request.tenant)

    def read(tx: Tx) -> list[Stored]:
        if reader.is_admin or reader.acts_as(INVESTIGATOR):
            return passkeys_sql.of_tenant(tx, tenant)
        return passkeys_sql.of_person(tx, tenant, reader.name)

    items = [_shown(engine, each) for each in await engine.store.read(read)]
    return replies.Page[proofs.Passkey](items=items)


def _shown(engine: Engine, it: Stored) -> proofs.Passkey:
    own = {name: each for name, each in it._asdict().items() if name in proofs.Passkey.model_fields}
    more = {"state": it.standing, "works": challenges.works(engine, it)}
    return shown(proofs.Passkey, it.key, **own, **more)


async def remove(engine: Engine, identity: Identity, request: requests.One) -> proofs.Passkey:
    """It never waits. Whoever has the key may have used it, so its unspent approvals end too."""

    def body(tx: Tx, actor: Principal) -> Stored:
        it = passkeys_sql.find(tx, request.id)
        is_own = it and (it.key.tenant, it.key.person) == (actor.tenant, actor.name)
        if it is None or not (is_own or people.administers(engine, actor, it.key.tenant)):
            raise NotFound("There is no such passkey, or it is not yours to remove.")
        if it.removed_at is not None:
            return it
        key, name = it.key, actor.name_in(it.key.tenant)
        passkeys_sql.remove(tx, key.fingerprint)
        detail = {"principal": key.person, "passkey": key.fingerprint}
        audit_sql.record(tx, key.tenant, name, "passkey_removed", **detail)
        if it.confirmed_at is not None:
            _end_other_sessions(tx, key, identity)
            schedule_sql.wake_approved_by(tx, key.tenant, key.person)
            new_passkeys.tell(tx, engine, key, "removed", f"was removed by {name}")
        changes_sql.wake(tx)
        engine.announce_work(tx)
        return it._replace(removed_at=tx.now)

    return _shown(engine, await people.govern(engine, identity, body))


def _end_other_sessions(tx: Tx, key: Passkey, remover: Identity) -> None:
    for token in tokens_sql.tokens_of(tx, key.tenant, key.person):
        if token.purpose == "session" and token.is_live(tx.now) and token.id != remover.token_id:
            tokens_sql.revoke_token(tx, token.id)


async def begin_signing_in(engine: Engine, browser: Browser) -> Document:
    """It names no key, so it tells a stranger nothing about who has one."""
    await throttle.count(engine, browser.address)
    return await engine.store.write(
        lambda tx: challenges.pose(tx, engine, "sign_in", browser.cookie, secrets.token_bytes(32)),
        challenges.LOCKS,
    )


async def sign_in(engine: Engine, browser: Browser, text: str) -> str:
    """Returns a new session's secret."""
    answer = challenges.read(text)
    await engine.store.write(
        lambda tx: challenges.spend(tx, "sign_in", browser.cookie, answer), challenges.LOCKS
    )

    def body(tx: Tx) -> str:
        key = challenges.answering_key(tx, engine, answer).key
        person = principals_sql.principal(tx, key.tenant, key.person)
        if person is None or person.disabled:
            raise Forbidden("Your account has no access to Sayso. Ask your administrator.")
        if accounts_sql.has_identity(tx, person):  # the key would outlast their leaving the company
            raise Forbidden("You sign in with single sign-on. Your passkey only signs approvals.")
        throttle.forgive(tx, browser.address, (person.tenant, person.name))
        return sessions.start(tx, person, browser, "passkey")

    return await engine.store.write(body, throttle.LOCKS)


def notices(engine: Engine) -> list[str]:
    """For the log, when the gate starts or reads its policy again."""
    names = ", ".join(name for name, it in engine.policy.tools.items() if it.asks_for_signatures)
    if engine.address or not names:
        return []
    asks = f"Policy asks for signed approvals of {names}, and nobody can give one."
    return [f"{asks} {challenges.unavailable(engine)}"]
