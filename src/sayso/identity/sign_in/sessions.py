"""Sessions: tokens that work only as a browser's cookie."""

from contextlib import suppress
from dataclasses import dataclass, field

from sayso.audit import audit_sql
from sayso.db.base import Tx
from sayso.identity import areas, credentials, deputies, tokens, tokens_sql
from sayso.identity.sign_in import accounts_sql
from sayso.identity.tokens_sql import Token
from sayso.kernel.model.principals import Identity, Principal
from sayso.node.runtime import Engine
from sayso.queries.oversight import oversight_sql
from sayso.values.errors import Unauthenticated


@dataclass(frozen=True, slots=True)
class Browser:
    """Where someone is signing in from, and how long a session there may last."""

    cookie: str = field(repr=False)
    address: str
    label: str
    session_seconds: int


@dataclass(frozen=True, slots=True)
class Account:
    sessions: list[Token]
    tokens: list[Token]
    agents: list[str]  # that they own
    has_password: bool
    has_identity: bool
    may_issue: bool
    may_appoint: bool


def start(tx: Tx, person: Principal, browser: Browser, method: str) -> str:
    """Always a new secret, so that a cookie which someone planted or saw earlier gains nothing."""
    with suppress(Unauthenticated):
        tokens_sql.revoke_token(
            tx, credentials.authenticate(tx, browser.cookie, "session").token_id
        )
    token, text = credentials.issue(
        tx,
        person,
        person.name,
        purpose="session",
        label=browser.label,
        valid_seconds=browser.session_seconds,
    )
    audit_sql.record(tx, person.tenant, person.name, "signed_in", token=token.id, method=method)
    return text


async def find(engine: Engine, cookie: str) -> tuple[Identity | None, frozenset[str]]:
    """Who has this cookie, if anyone, and the areas that are open to them."""

    def read(tx: Tx) -> tuple[Identity, frozenset[str]]:
        identity = credentials.authenticate(tx, cookie, "session")
        return identity, areas.open_to(tx, engine, identity.caller)

    try:
        return await engine.store.read(read)
    except Unauthenticated:
        return None, frozenset()


async def end(engine: Engine, identity: Identity) -> None:
    def body(tx: Tx) -> None:
        person = identity.caller
        tokens_sql.revoke_token(tx, identity.token_id)
        audit_sql.record(tx, person.tenant, person.name, "signed_out", token=identity.token_id)

    await engine.store.write(body)


def account(tx: Tx, engine: Engine, identity: Identity) -> Account:
    person = identity.caller
    held = reversed(tokens_sql.tokens_of(tx, person.tenant, person.name))
    live = [token for token in held if token.is_live(tx.now)]
    return Account(
        sessions=[token for token in live if token.purpose == "session"],
        tokens=[token for token in live if token.purpose == "access"],
        agents=oversight_sql.agents(tx, person.tenant, person.name),
        has_password=bool(accounts_sql.password_hash(tx, person.tenant, person.name)),
        has_identity=accounts_sql.has_identity(tx, person),
        may_issue=any(t.id == identity.token_id and tokens.is_recent(t, tx.now) for t in live),
        may_appoint=deputies.may_appoint(engine, person),
    )
