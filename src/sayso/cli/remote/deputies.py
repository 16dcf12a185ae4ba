"""Deputies, who decide in a reviewer's place."""

from typing import Annotated

from sayso.cli.commands import Commands, Output, as_page
from sayso.cli.options import argument, option
from sayso.client.blocking import Client
from sayso.presentation.vocabulary import when

commands = Commands("Access")
group = commands.group("deputies", "Name someone to decide in your place.")


@group.add()
def add(
    out: Output,
    gate: Client,
    name: Annotated[str, argument("NAME", "The person who stands in for you.")],
    starts: Annotated[
        str | None, option("DATE", "The first day. By default, now.", "--from")
    ] = None,
    until: Annotated[str | None, option("DATE", "The last day, as in 2031-07-14.")] = None,
    valid_for: Annotated[str | None, option("LENGTH", "Instead of --until, as in 14d.")] = None,
) -> object:
    """Let a person approve and reject in your place, for a period."""
    it = gate.add_deputy(name, starts=starts, until=until, valid_for=valid_for)
    out.say(f"{it.deputy} decides for you from {when(it.starts_at)} until {when(it.ends_at)}.")
    out.say(f"To end it sooner: sayso deputies revoke {it.id}")
    return it


@group.add("list")
def list_deputies(out: Output, gate: Client) -> object:
    """List your deputies, and whose deputy you are.

    Administrators see everyone's.
    """
    found = gate.deputies()
    rows = [(it.id, it.deputy, it.reviewer, when(it.starts_at), when(it.ends_at)) for it in found]
    if rows:
        out.table(("Id", "Deputy", "For", "From", "Until"), rows)
    else:
        out.say("No deputies.")
    return as_page(found)


@group.add()
def revoke(
    out: Output,
    gate: Client,
    appointment_id: Annotated[str, argument("ID", "Its id, from `deputies list`.")],
) -> object:
    """End a deputy's appointment.

    Their approvals of writes that are not sent yet stop counting.
    """
    it = gate.revoke_deputy(appointment_id)
    out.say(f"{it.deputy} no longer decides for {it.reviewer}.")
    return it
