"""Issue, list and revoke tokens."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli.options import Json, Tenant, connect
from sayso.cli.screen import Screen, print_json, value, when
from sayso.core.display import visible

if TYPE_CHECKING:
    from sayso.wire.replies import IssuedToken, Token

app = Typer()
group = Typer(help="Issue, list and revoke tokens.")
app.add_typer(group, name="tokens", rich_help_panel="Access")

Holder = Annotated[str | None, Argument(metavar="NAME", help="Whose. By default, your own.")]


@group.command("list")
def list_tokens(name: Holder = None, tenant: Tenant = None, as_json: Json = False) -> None:
    """List someone's tokens, without their secrets."""
    with connect() as gate:
        found = gate.tokens(gate.me().name if name is None else name, tenant=tenant)
    if as_json:
        print_json({"items": found, "next": None})
        return
    rows = [
        (it.id, _status(it), it.acts_for or "", value(it.label) if it.label else "") for it in found
    ]
    Screen().table(("Id", "Status", "Acts for", "Label"), rows)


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
def revoke(
    token_id: Annotated[str, Argument(metavar="ID", help="Its id, from `tokens list`.")],
    as_json: Json = False,
) -> None:
    """End a token at once."""
    # Someone who holds a leaked token pastes all of it. Its secret must stay out of the URL.
    if token_id.startswith("sayso_"):
        token_id = token_id.split("_")[1]
    with connect() as gate:
        token = gate.revoke_token(token_id)
    if as_json:
        print_json(token)
    else:
        Screen().say(f"Token {token.id} of {token.principal} is revoked.")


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
    kind = "invitation" if it.purpose == "invitation" else "live"
    return f"{kind} until {when(it.expires_at)}" if it.expires_at else kind
