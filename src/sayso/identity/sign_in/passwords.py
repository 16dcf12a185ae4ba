"""Local accounts: join, sign in, change the password. Each returns a new session's secret."""

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import credentials, principals_sql, tokens, tokens_sql
from sayso.identity.sign_in import accounts_sql, hashing, sessions, throttle
from sayso.identity.sign_in.sessions import Browser
from sayso.kernel.model.principals import Identity, Principal, name_of, principal_name
from sayso.node.runtime import Engine
from sayso.values.errors import Forbidden, InvalidInput, Unauthenticated

SHORTEST, LONGEST = 12, 256

_FEWEST_DIFFERENT = 5


async def sign_in(
    engine: Engine, browser: Browser, tenant: str | None, name: str, password: str
) -> str:
    wrong = InvalidInput("That name and password do not match.", code="wrong_password")
    try:
        who = name_of(tenant or engine.home), principal_name(name)
    except ValueError:
        raise wrong from None
    stored = await _proven(engine, browser, who, password)
    if stored is None:
        raise wrong

    def body(tx: Tx) -> str:
        person = principals_sql.principal(tx, *who)
        # Either may have changed while the password was being checked.
        if person is None or person.disabled or accounts_sql.password_hash(tx, *who) != stored:
            raise wrong
        throttle.forgive(tx, browser.address, who)
        return sessions.start(tx, person, browser, "password")

    return await engine.store.write(body, throttle.LOCKS)


async def join(engine: Engine, browser: Browser, code: str, password: str) -> str:
    """`code` is an invitation, or a token of the person's own."""
    _check(password, await engine.store.read(lambda tx: _joining(tx, code)[0]))
    hashed = await hashing.hashed(password)

    def body(tx: Tx) -> str:
        person, token = _joining(tx, code)
        if token.purpose == "invitation":
            tokens.spend_invitation(tx, person, token.id)
        return _set(tx, person, hashed, browser, token.id)

    return await engine.store.write(body, alone=True)


async def change(
    engine: Engine, identity: Identity, browser: Browser, current: str, password: str
) -> str:
    _check(password, identity.caller)
    if not await _proven(engine, browser, (identity.caller.tenant, identity.caller.name), current):
        raise InvalidInput("That is not your current password.", field="current")
    hashed = await hashing.hashed(password)

    def body(tx: Tx) -> str:
        # If the password was reset meanwhile, this session has ended.
        person = credentials.current(tx, identity).caller
        return _set(tx, person, hashed, browser, identity.token_id)

    return await engine.store.write(body, alone=True)


async def _proven(
    engine: Engine, browser: Browser, who: throttle.Name, password: str
) -> str | None:
    """The stored hash, if this is its password."""
    await throttle.count(engine, browser.address, who)
    stored = await engine.store.read(lambda tx: accounts_sql.password_hash(tx, *who))
    return stored if await hashing.matches(stored, password[: LONGEST * 4]) else None


def _joining(tx: Tx, code: str) -> tuple[Principal, tokens_sql.Token]:
    try:
        identity = credentials.authenticate(tx, code, "invitation", "access")
    except Unauthenticated:
        message = "This code is incomplete, used or out of date. Ask for a new invitation."
        raise InvalidInput(message, field="code") from None
    person, token = identity.caller, tokens_sql.token(tx, identity.token_id)
    assert token
    if person.kind != "person" or identity.run:
        raise Forbidden("This token is a program's. Only people sign in.", field="code")
    if token.purpose == "access" and token.expires_at:  # the password would outlive it
        raise Forbidden("A token that expires cannot set a password.", field="code")
    if accounts_sql.has_identity(tx, person):  # a password would outlast their leaving the company
        raise Forbidden("You use single sign-on, so you have no password here.", field="code")
    return person, token


def _check(password: str, person: Principal) -> None:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InvalidInput(f"Use {SHORTEST} to {LONGEST} characters.", field="password")
    if len(set(password.lower().replace(person.name, ""))) < _FEWEST_DIFFERENT:
        message = "That is too easy to guess. Try a few unrelated words."
        raise InvalidInput(message, field="password")


def _set(tx: Tx, person: Principal, hashed: str, browser: Browser, token_id: str) -> str:
    accounts_sql.save_password_hash(tx, person, hashed)
    principals_sql.end_sessions(tx, person)
    throttle.forgive(tx, browser.address, (person.tenant, person.name))
    audit_sql.record(tx, person.tenant, person.name, "password_set", token=token_id)
    return sessions.start(tx, person, browser, "password")
