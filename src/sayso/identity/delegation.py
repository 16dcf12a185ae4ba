"""An OAuth access token stands for an enrolled agent, and for whom it acts.

The caller is never the person who signed in, so nothing that only a person may do can be done
with one. The gate stores nothing of it: every request is mapped afresh.
"""

from dataclasses import dataclass

from sayso.db.base import Tx
from sayso.identity import credentials, principals_sql
from sayso.identity.sign_in import accounts_sql
from sayso.kernel.model.principals import Credential, Identity, Principal
from sayso.node.runtime import Engine
from sayso.values.errors import Forbidden, Unauthenticated


@dataclass(frozen=True, slots=True)
class Delegated:
    """What a checked access token says, in the gate's terms."""

    issuer: str
    subject: str | None
    expires_at: float
    agent: str
    acts_for: str | None  # where the settings say so; otherwise whoever signed in as `subject`
    tenant: str | None
    directory_id: str | None = None
    parent_issuer: str | None = None  # which knows people by the same subjects


# An identity only where the same request's credential was checked a moment ago.
Bearer = str | Delegated | Identity


async def arrive(
    engine: Engine,
    credential: Bearer,
    purpose: credentials.Purpose = "access",
    channel: str = "api",
) -> Identity:
    """Identify a request's caller, in a transaction of its own."""
    if isinstance(credential, Identity):
        return credential
    return await engine.store.read_briefly(
        lambda tx: identify(tx, engine, credential, purpose, channel),
        lambda tx: isinstance(credential, str) and credentials.look_up(tx, credential),
    )


def identify(
    tx: Tx,
    engine: Engine,
    credential: str | Delegated,
    purpose: credentials.Purpose = "access",
    channel: str = "api",
) -> Identity:
    if isinstance(credential, str):
        return credentials.authenticate(tx, credential, purpose, channel=channel)
    if purpose != "access" or tx.now >= credential.expires_at:
        raise Unauthenticated("This token has expired, or is not for this.")
    tenant, name = _initiator(tx, engine, credential)
    agent = _enrolled(tx, tenant, credential.agent)
    if agent.kind != "agent":
        raise Forbidden(f"An OAuth client must stand for an agent, and {agent.name} is not one.")
    if name != agent.name and _enrolled(tx, tenant, name).kind != "person":
        raise Forbidden(f"An agent acts for a person or for itself, and {name} is neither.")
    used = Credential(credential.subject or "", "OAuth token", credential.issuer, channel)
    return Identity("", agent, name, tx.now, vouched_until=credential.expires_at, credential=used)


def _initiator(tx: Tx, engine: Engine, it: Delegated) -> tuple[str, str]:
    if it.acts_for:
        return it.tenant or engine.home, it.acts_for
    for issuer in filter(None, (it.issuer, it.parent_issuer)):
        if known := accounts_sql.identified(tx, issuer, it.subject or "", it.directory_id):
            return known
    raise Forbidden(
        f"The gate knows nobody as {it.subject!r}. Sign in to its inbox once with single sign-on,"
        " or ask its administrator to list you in mcp.oauth.subjects.",
        code="unknown_subject",
    )


def _enrolled(tx: Tx, tenant: str, name: str) -> Principal:
    principal = principals_sql.principal(tx, tenant, name)
    if principal is None:
        raise Forbidden(f"Nobody named {name} is enrolled in {tenant}.", code="not_enrolled")
    if principal.disabled:
        raise Unauthenticated(f"{name} is disabled.")
    return principal
