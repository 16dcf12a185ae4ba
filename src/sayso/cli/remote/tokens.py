"""Issue, list, rotate and revoke tokens."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Argument, Option, Typer

from sayso.cli.options import Json, Tenant, connect
from sayso.cli.screen import Screen, print_json, text, value, when
from sayso.presentation.display import visible

if TYPE_CHECKING:
    from sayso.wire.replies import IssuedToken, Token

app = Typer()
group = Typer(help="Issue, list, rotate and revoke tokens.")
app.add_typer(group, name="tokens", rich_help_panel="Access")

Holder = Annotated[str | None, Argument(metavar="NAME", help="Whose. By default, your own.")]
TokenId = Annotated[str, Argument(metavar="ID", help="Its id, from `tokens list`.")]


@group.command("list")
def list_tokens(name: Holder = None, tenant: Tenant = None, as_json: Json = False) -> None:
    """List someone's tokens, without their secrets."""
    with connect() as gate:
        found = gate.tokens(gate.me().name if name is None else name, tenant=tenant)
    if as_json:
        print_json({"items": found, "next": None})
        return
    Screen().table(("Id", "Status", "Notes"), [(it.id, _status(it), _notes(it)) for it in found])


@group.command()
def issue(
    name: Holder = None,
    acts_for: Annotated[
        str | None, Option(metavar="NAME", help="The person who initiates an agent's calls.")
    ] = None,
    label: Annotated[str | None, Option(metavar="TEXT", help="Where it is used.")] = None,
    valid_for: Annotated[
        str | None, Option(metavar="LENGTH", help="Such as 12h or 90d. By default, until revoked.")
    ] = None,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Print a new token."""
    with connect() as gate:
        holder = gate.me().name if name is None else name
        token = gate.issue_token(
            holder, acts_for=acts_for, label=label, valid_for=valid_for, tenant=tenant
        )
    hand_over(token, f"Token {token.id} of {token.principal}. It is shown once.", as_json)


@group.command()
def rotate(
    token_id: TokenId,
    overlap: Annotated[
        str, Option(metavar="LENGTH", help="How long the old one goes on working.")
    ] = "1h",
    valid_for: Annotated[
        str | None, Option(metavar="LENGTH", help="By default, as long as the old one was.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a new token in place of one, which ends after an overlap."""
    with connect() as gate:
        token = gate.rotate_token(_id_in(token_id), overlap=overlap, valid_for=valid_for)
    until = f"until {when(token.expires_at)}" if token.expires_at else "until it is revoked"
    note = (
        f"Token {token.id} of {token.principal}, valid {until}. It is shown once."
        f" The old one ends within {overlap}."
    )
    hand_over(token, note, as_json)


@group.command()
def revoke(token_id: TokenId, as_json: Json = False) -> None:
    """End a token at once. What it asked for and is not yet sent then needs a person."""
    with connect() as gate:
        token = gate.revoke_token(_id_in(token_id))
    if as_json:
        print_json(token)
    else:
        Screen().say(
            f"Token {token.id} of {token.principal} is revoked."
            " What it asked for and is not yet sent now needs a person's approval."
        )


def _id_in(given: str) -> str:
    """Someone who holds a leaked token pastes all of it. Its secret must stay out of the URL."""
    return given.split("_")[1] if given.startswith("sayso_") else given


def hand_over(token: "IssuedToken | dict[str, str]", note: str, as_json: bool) -> None:
    """The token is alone on standard output, for `$(...)` and `>`."""
    if as_json:
        print_json(token)
    else:
        Screen(stderr=True).say(note)
        print(visible(token["token"] if isinstance(token, dict) else token.token))


def _status(it: "Token") -> str:
    if it.revoked_at:
        return "revoked"
    if it.expires_at and it.expires_at <= datetime.now(UTC):
        return "expired"
    return "invitation" if it.purpose == "invitation" else "live"


def _notes(it: "Token") -> Text:
    notes = (
        it.label and value(it.label),
        it.acts_for and f"acts for {it.acts_for}",
        it.expires_at and f"until {when(it.expires_at)}",
    )
    return Text(", ").join(text(each) for each in notes if each)
