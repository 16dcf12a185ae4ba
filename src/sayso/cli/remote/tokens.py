"""Issue, list, rotate and revoke tokens."""

from datetime import UTC, datetime
from typing import Annotated

from rich.text import Text

from sayso.cli.commands import Commands, Output, as_page
from sayso.cli.options import Tenant, argument, option
from sayso.cli.screen import quoted, text
from sayso.client.blocking import Client
from sayso.presentation.vocabulary import when
from sayso.wire.replies import Token

commands = Commands("Access")
group = commands.group("tokens", "Issue, list, rotate and revoke tokens.")

Holder = Annotated[str | None, argument("NAME", "Whose. By default, your own.")]
TokenId = Annotated[str, argument("ID", "Its id, from `tokens list`.")]


@group.add("list")
def list_tokens(out: Output, gate: Client, name: Holder = None, tenant: Tenant = None) -> object:
    """List someone's tokens, without their secrets."""
    found = gate.tokens(gate.me().name if name is None else name, tenant=tenant)
    out.table(("Id", "Status", "Notes"), [(it.id, _status(it), _notes(it)) for it in found])
    return as_page(found)


@group.add()
def issue(
    out: Output,
    gate: Client,
    name: Holder = None,
    acts_for: Annotated[
        str | None, option("NAME", "The person who initiates an agent's calls.")
    ] = None,
    label: Annotated[str | None, option("TEXT", "Where it is used.")] = None,
    valid_for: Annotated[
        str | None,
        option("LENGTH", "How long it lasts, such as 12h or 90d. By default, until revoked."),
    ] = None,
    tenant: Tenant = None,
) -> object:
    """Print a new token.

    The token is alone on standard output, and is shown only this once.
    """
    holder = gate.me().name if name is None else name
    token = gate.issue_token(
        holder, acts_for=acts_for, label=label, valid_for=valid_for, tenant=tenant
    )
    out.secret(token.token, f"Token {token.id} of {token.principal}. It is shown once.")
    return token


@group.add()
def rotate(
    out: Output,
    gate: Client,
    token_id: TokenId,
    overlap: Annotated[str, option("LENGTH", "How long the old one goes on working.")] = "1h",
    valid_for: Annotated[
        str | None,
        option("LENGTH", "How long it lasts. By default, as long as the old one did."),
    ] = None,
) -> object:
    """Print a new token in place of one, which ends after an overlap."""
    token = gate.rotate_token(_id_in(token_id), overlap=overlap, valid_for=valid_for)
    until = f"until {when(token.expires_at)}" if token.expires_at else "until it is revoked"
    note = (
        f"Token {token.id} of {token.principal}, valid {until}. It is shown once."
        f" The old one ends within {overlap}."
    )
    out.secret(token.token, note)
    return token


@group.add()
def revoke(out: Output, gate: Client, token_id: TokenId) -> object:
    """End a token at once.

    What it asked for and is not yet sent then needs a person's approval.
    """
    token = gate.revoke_token(_id_in(token_id))
    out.say(
        f"Token {token.id} of {token.principal} is revoked."
        " What it asked for and is not yet sent now needs a person's approval."
    )
    return token


def _id_in(given: str) -> str:
    """Someone who holds a leaked token pastes all of it. Its secret must stay out of the URL."""
    return given.partition("sayso_")[2].partition("_")[0] or given


def _status(it: Token) -> str:
    if it.revoked_at:
        return "used" if (it.purpose, it.label) == ("invitation", "used") else "revoked"
    if it.expires_at and it.expires_at <= datetime.now(UTC):
        return "expired"
    return "invitation" if it.purpose == "invitation" else "live"


def _notes(it: Token) -> Text:
    notes = (
        it.purpose != "invitation" and it.label and quoted(it.label),
        it.acts_for and f"acts for {it.acts_for}",
        it.expires_at and f"until {when(it.expires_at)}",
        it.issued_by and f"issued by {it.issued_by}",
    )
    return Text(", ").join(text(each) for each in notes if each)
