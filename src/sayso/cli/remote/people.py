"""People, agents and services, and their roles."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from sayso.cli.options import Cursor, Json, Limit, Tenant, connect
from sayso.cli.remote import tokens, views
from sayso.cli.screen import Screen, print_json, when
from sayso.kernel.principals import Kind

if TYPE_CHECKING:
    from sayso.wire.replies import Principal

app = Typer()
group = Typer(help="Manage people, agents and services.")
app.add_typer(group, name="people", rich_help_panel="Access")

Name = Annotated[str, Argument(metavar="NAME")]
Role = Annotated[str, Argument(metavar="ROLE")]


@app.command(rich_help_panel="Access")
def whoami(as_json: Json = False) -> None:
    """Show whom the gate takes you for."""
    with connect() as gate:
        me = gate.me()
    _show(me, as_json)
    if not as_json:
        acting = f", acting for {me.initiator}" if me.initiator != me.name else ""
        Screen().say(f"In tenant {me.tenant} of a {me.environment} gate{acting}.")


@app.command(rich_help_panel="Access")
def join(as_json: Json = False) -> None:
    """Trade the invitation in SAYSO_TOKEN for a token of your own."""
    with connect() as gate:
        token = gate.join()
    note = f"Welcome, {token.principal}. This token is shown once; put it in SAYSO_TOKEN."
    tokens.hand_over(token, note, as_json)


@group.command("list")
def list_people(
    tenant: Tenant = None, limit: Limit = 50, cursor: Cursor = None, as_json: Json = False
) -> None:
    """List everyone in a tenant."""
    with connect() as gate:
        page = gate.principals(tenant=tenant, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
    else:
        rows = [(each.name, _kind(each), _roles(each)) for each in page.items]
        Screen().table(("Name", "Kind", "Roles"), rows)
        views.more(page.next)


@group.command()
def add(
    name: Name,
    kind: Annotated[Kind, Option(help="Only people vote.")] = "person",
    role: Annotated[
        list[str] | None, Option("--role", metavar="ROLE", help="Repeat it for several.")
    ] = None,
    owner: Annotated[
        str | None, Option(metavar="NAME", help="The person who answers for an agent.")
    ] = None,
    tenant: Tenant = None,
    as_json: Json = False,
) -> None:
    """Add a person, an agent or a service."""
    with connect() as gate:
        added = gate.add_principal(name, kind, roles=role or (), owner=owner, tenant=tenant)
    _show(added, as_json)
    if not as_json:
        step = "people invite" if kind == "person" else "tokens issue"
        Screen().say(f"Next: sayso {step} {name}", f" --tenant {tenant}" if tenant else "")


@group.command()
def add_role(name: Name, role: Role, tenant: Tenant = None, as_json: Json = False) -> None:
    """Give someone a role."""
    with connect() as gate:
        _show(gate.add_role(name, role, tenant=tenant), as_json)


@group.command()
def remove_role(name: Name, role: Role, tenant: Tenant = None, as_json: Json = False) -> None:
    """Take a role away. It stops counting at once, also for unsent work."""
    with connect() as gate:
        _show(gate.remove_role(name, role, tenant=tenant), as_json)


@group.command()
def disable(name: Name, tenant: Tenant = None, as_json: Json = False) -> None:
    """Stop someone's tokens, roles and approvals from counting."""
    with connect() as gate:
        _show(gate.disable(name, tenant=tenant), as_json)


@group.command()
def enable(name: Name, tenant: Tenant = None, as_json: Json = False) -> None:
    """Undo `disable`."""
    with connect() as gate:
        _show(gate.enable(name, tenant=tenant), as_json)


@group.command()
def invite(name: Name, tenant: Tenant = None, as_json: Json = False) -> None:
    """Print a one-time invitation for a person who has never had a token."""
    with connect() as gate:
        token = gate.invite(name, tenant=tenant)
    until = f" before {when(token.expires_at)}" if token.expires_at else ""
    note = (
        f"Give this to {name}, to use{until or ' once'}. They paste it at /inbox/join, or put it"
        " in SAYSO_TOKEN and run `sayso join`."
    )
    tokens.hand_over(token, note, as_json)


def _show(it: "Principal", as_json: bool) -> None:
    if as_json:
        print_json(it)
    else:
        Screen().say(f"{it.name} ({_kind(it)}). Roles: {_roles(it)}.")


def _kind(it: "Principal") -> str:
    return "disabled " * it.disabled + it.kind + (f" of {it.owner}" if it.owner else "")


def _roles(it: "Principal") -> str:
    return ", ".join(it.roles) or "none"
