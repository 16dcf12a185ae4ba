"""People, agents and services, and their roles."""

from typing import Annotated

from sayso.cli.commands import Commands, Output
from sayso.cli.options import Cursor, Limit, Tenant, Who, argument, choice, flag, option
from sayso.cli.remote import tokens
from sayso.cli.screen import Screen, named
from sayso.client.blocking import Client
from sayso.kernel.model.principals import Kind
from sayso.presentation.vocabulary import when
from sayso.values.errors import did_you_mean
from sayso.wire.replies import Principal

commands = Commands("Access")
group = commands.group("people", "Manage people, agents and services.")

Role = Annotated[str, argument("ROLE", "Such as finance or admin.")]


@commands.add()
def whoami(out: Output, gate: Client) -> object:
    """Show whom the gate takes you for."""
    me = gate.me()
    _show(out, me)
    acting = f", acting for {me.initiator}" if me.initiator != me.name else ""
    out.say(f"In the organisation {me.tenant} of a {me.environment} gate{acting}.")
    return me


@commands.add()
def join(out: Output, gate: Client) -> object:
    """Trade the invitation in SAYSO_TOKEN for a token of your own."""
    token = gate.join()
    note = f"Welcome, {token.principal}. This token is shown once; put it in SAYSO_TOKEN."
    out.secret(token.token, note)
    return token


@group.add("list")
def list_people(
    out: Output, gate: Client, tenant: Tenant = None, limit: Limit = 50, cursor: Cursor = None
) -> object:
    """List everyone in a tenant."""
    page = gate.principals(tenant=tenant, limit=limit, cursor=cursor)
    rows = [(named(it.name), _kind(it), _roles(it)) for it in page.items]
    out.table(("Name", "Kind", "Roles"), rows)
    if unconfirmed := ", ".join(it.name for it in page.items if it.unconfirmed):
        out.say(f"Only an inviter has vouched for: {unconfirmed}. See: sayso people confirm")
    out.more(page.next)
    return page


@group.add()
def add(
    out: Output,
    gate: Client,
    name: Who,
    kind: Annotated[Kind, choice("Only a person can approve.")] = "person",
    role: Annotated[list[str] | None, option("ROLE", "A role to give them.", "--role")] = None,
    owner: Annotated[str | None, option("NAME", "The person who answers for an agent.")] = None,
    tenant: Tenant = None,
    token: Annotated[
        bool, flag("--token", "Also print its token, or for a person an invitation.")
    ] = False,
) -> object:
    """Add a person, an agent or a service.

    In production, a role with authority waits for a second person, and the exit code is then 10.
    The same goes for `add-role`, `enable` and `invite`.
    """
    added = gate.add_principal(name, kind, roles=role or (), owner=owner, tenant=tenant)
    if token:
        _show(out.notes, added)  # so that standard output is the token alone
        first = invite if kind == "person" else tokens.issue
        return first(out, gate, name, tenant=tenant)
    _show(out, added)
    step = "people invite" if kind == "person" else "tokens issue"
    out.say(f"Next: sayso {step} {name}", f" --tenant {tenant}" if tenant else "")
    return added


@group.add()
def add_role(out: Output, gate: Client, name: Who, role: Role, tenant: Tenant = None) -> object:
    """Give someone a role.

    In production, a role with authority waits for a second person, and the exit code is then 10.
    """
    return _show(out, gate.add_role(name, role, tenant=tenant))


@group.add()
def remove_role(out: Output, gate: Client, name: Who, role: Role, tenant: Tenant = None) -> object:
    """Take a role away.

    It stops counting at once, also for work that is not sent yet.
    """
    left = _show(out, gate.remove_role(name, role, tenant=tenant))
    # To remove a role that they lack is no error, so a slip would leave the real one in place.
    if hint := did_you_mean(role, left.roles):
        out.warnings.say(f"They still have a role that is spelt much like {role!r}.{hint}")
    return left


@group.add()
def disable(out: Output, gate: Client, name: Who, tenant: Tenant = None) -> object:
    """Stop someone's tokens, roles and approvals from counting."""
    return _show(out, gate.disable(name, tenant=tenant))


@group.add()
def enable(out: Output, gate: Client, name: Who, tenant: Tenant = None) -> object:
    """Let someone who was disabled back in."""
    return _show(out, gate.enable(name, tenant=tenant))


@group.add()
def confirm(out: Output, gate: Client, name: Who, tenant: Tenant = None) -> object:
    """Have a second person confirm that an invited account is not its inviter's."""
    return _show(out, gate.confirm(name, tenant=tenant))


@group.add()
def invite(out: Output, gate: Client, name: Who, tenant: Tenant = None) -> object:
    """Print a one-time invitation for a person who has never had a token."""
    token = gate.invite(name, tenant=tenant)
    until = f" before {when(token.expires_at)}" if token.expires_at else ""
    note = (
        f"Give this to {name}, to use{until or ' once'}. They paste it at /inbox/join, or put it"
        " in SAYSO_TOKEN and run `sayso join`."
    )
    out.secret(token.token, note)
    return token


def _show(out: Screen, it: Principal) -> Principal:
    out.say(named(it.name), f" ({_kind(it)}). Roles: {_roles(it)}.")
    return it


def _kind(it: Principal) -> str:
    return "disabled " * it.disabled + it.kind + (f" of {it.owner}" if it.owner else "")


def _roles(it: Principal) -> str:
    return ", ".join(it.roles) or "none"
